//! A daemon as one of the strict snap's services. It starts as root, and keeps that only if it must.

use config::Service;
use hooks::strict::Snap;

use crate::daemon::{CommonOptions, Daemon};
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
    for warning in &start.warnings {
        say(service.name(), format_args!("warning: {warning}"));
    }
    let account = &snap.account;
    if service == Service::Compute {
        // It stays root, since the helper serves nobody else. The group lets it read the CA on a controller's host.
        nix::unistd::setgid(account.gid).doing(format_args!("join the group {}", account.name))?;
    } else {
        let drop_privileges = || {
            sys::leave_groups()?;
            nix::unistd::setgid(account.gid)?;
            nix::unistd::setuid(account.uid)
        };
        drop_privileges().doing(format_args!("become {}", account.name))?;
    }
    rustix::process::umask(0o077.into());
    let common = CommonOptions {
        state: snap.layout.state(service),
        config: None,
        set: Vec::new(),
        run: Some(snap.layout.run()),
        follows_host_name: true,
    };
    let gateway_socket = snap.layout.run().join("gateway.sock");
    let daemon = match service {
        Service::Controller => Daemon::Controller(common),
        Service::Dbd => Daemon::Dbd(common),
        Service::Gateway => Daemon::Gateway { common, socket: gateway_socket },
        Service::Compute => Daemon::Compute {
            common,
            socket: snap.layout.run().join("compute.sock"),
            gateway_socket,
            helper: None,
            helper_permit: Some(snap.layout.helper_permit()),
        },
    };
    daemon.run_with(start.layers)
}
