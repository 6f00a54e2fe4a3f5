//! The settings of every host: its roles, and how it finds the others.

use model::ParseError;

use super::{AUTO, Kind, LOG_LEVELS, Row, log_level, row};
use crate::Mode;
use crate::Service::{self, Controller};
use crate::value::{self, address, unless};

const CONTROLLER_PORT: u16 = 7817;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("snap.mode", Kind::SomeOf(Mode::WORDS) => "none", [],
        "This host's roles, which decide the services that run. Only `compute` and `all` make it a node.",
        Once |text| mode = text.parse()?),
    row!("cluster-name", Kind::Name => "stokehold", [Controller],
        "The name that `sbatch --parsable`, `sacct` and `SLURM_CLUSTER_NAME` give.",
        Once |text| cluster_name = value::name(text)?),
    row!("log-level", Kind::OneOf(LOG_LEVELS) => "info", Service::ALL,
        "How much the daemons log.",
        Once |text| log_level = log_level(text)?),
    Row { secret: true, ..row!("join", Kind::List => "none", Service::ALL,
        "A token from `stokehold token`, which makes this host one of that cluster. dbd takes one for each cluster.",
        Once |text| join = value::list(text, proto::invitation::from_word)?) },

    row!("controller.address", Kind::List => AUTO, Service::ALL,
        "Where the controllers are dialled, besides the addresses that a host learns. On a controller's host, they go \
         into tokens too. `auto` is the token's, or else this host, at `controller.listen`.",
        Once |text| controller.address = unless(AUTO, text, addresses)?),
    row!("controller.listen", Kind::Address => "0.0.0.0:7817", Service::ALL,
        "Where the controller listens.",
        Once |text| controller.listen = address(text, CONTROLLER_PORT)?),
];

pub fn controller_address(text: &str) -> Result<String, ParseError> {
    address(text, CONTROLLER_PORT)
}

/// Each as `HOST:PORT`, between commas.
fn addresses(text: &str) -> Result<String, ParseError> {
    let all = value::list(text, controller_address)?;
    if all.is_empty() { Err(ParseError::malformed(text, "one address or more, or `auto`")) } else { Ok(all.join(",")) }
}
