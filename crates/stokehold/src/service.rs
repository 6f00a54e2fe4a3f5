//! A daemon as one of the strict snap's services. It starts as root, and keeps that only if it must.

use config::Service;
use hooks::strict::Snap;

use crate::daemon::{Base, Daemon};
use crate::error::{Doing, Error, say};
use crate::sys;

pub fn named(name: &str) -> Result<Service, &'static str> {
    Service::ALL
        .into_iter()
        .find(|service| service.name() == name)
        .ok_or("it is not controller, dbd, gateway or compute")
}

pub fn run(service: Service) -> Result<(), Error> {
    let snap = Snap::find()?;
    let Some(start) = snap.prepare(service)? else {
        say(service.name(), "snap.mode does not run this service");
        return Ok(());
    };
    start.warnings.iter().for_each(|warning| say(service.name(), format_args!("warning: {warning}")));
    if let Some(account) = start.account {
        let drop = || {
            sys::leave_groups()?;
            nix::unistd::setgid(account.gid)?;
            nix::unistd::setuid(account.uid)
        };
        drop().doing(format_args!("become {}", account.name))?;
    }
    rustix::process::umask(0o077.into());
    let base = Base { state: snap.layout.state(service), config: None, set: Vec::new(), run: Some(snap.layout.run()) };
    let gateway_socket = snap.layout.run().join("gateway.sock");
    let daemon = match service {
        Service::Controller => Daemon::Controller(base),
        Service::Dbd => Daemon::Dbd(base),
        Service::Gateway => Daemon::Gateway { base, socket: gateway_socket },
        Service::Compute => Daemon::Compute {
            base,
            socket: snap.layout.run().join("compute.sock"),
            gateway_socket,
            helper: None,
            helper_permit: Some(snap.layout.helper_permit()),
        },
    };
    daemon.run_with(start.settings)
}
