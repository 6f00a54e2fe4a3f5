//! `metrics.*`: where each daemon answers Prometheus.

use std::net::{IpAddr, SocketAddr};

use model::ParseError;

use super::{Kind, Row, row};
use crate::Service;
use crate::value::{ip_address, number, unless};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    listen: Option<IpAddr>,
    controller: u16,
    dbd: u16,
    gateway: u16,
    compute: u16,
}

impl Metrics {
    /// None while metrics are off.
    pub fn address(&self, service: Service) -> Option<SocketAddr> {
        let port = match service {
            Service::Controller => self.controller,
            Service::Dbd => self.dbd,
            Service::Gateway => self.gateway,
            Service::Compute => self.compute,
        };
        Some(SocketAddr::new(self.listen?, port))
    }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("metrics.listen", Kind::Text => "none", Service::ALL,
        "The IP address where daemons serve [metrics](admin/monitoring.md#metrics), such as `127.0.0.1` or `0.0.0.0`.",
        Once |text| metrics.listen = unless("none", text, ip)?),
    row!("metrics.controller-port", Kind::Number => "7820", [Service::Controller],
        "The port of the controller's metrics.",
        Once |text| metrics.controller = port(text)?),
    row!("metrics.dbd-port", Kind::Number => "7821", [Service::Dbd],
        "The port of dbd's metrics.",
        Once |text| metrics.dbd = port(text)?),
    row!("metrics.gateway-port", Kind::Number => "7822", [Service::Gateway],
        "The port of the gateway's metrics.",
        Once |text| metrics.gateway = port(text)?),
    row!("metrics.compute-port", Kind::Number => "7823", [Service::Compute],
        "The port of the compute daemon's metrics. In dev mode it is the first node's, and the others follow.",
        Once |text| metrics.compute = port(text)?),
];

fn ip(text: &str) -> Result<IpAddr, ParseError> {
    let expected = "`none`, or an IP address with no port, such as 127.0.0.1";
    ip_address(text).ok_or_else(|| ParseError::malformed(text, expected))
}

fn port(text: &str) -> Result<u16, ParseError> {
    number(text, 1..=u16::MAX.into(), "for a port")
}
