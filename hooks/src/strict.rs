//! The strict snap: its folders, and which of its services run.
//!
//! Root has no CAP_DAC_OVERRIDE here, and so could not enter a folder that `_daemon_` owned. So root owns each
//! folder, and `_daemon_` gets in as their group. The daemons make and renew their own certificates.

use std::fs::{self, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown, lchown};
use std::path::Path;

use config::snap::{HOST_SECRET, JOINED, Layout, ServiceStatus, TABLE};
use config::{Layers, Origin, Service, Settings};
use model::Roles;
use nix::unistd::{Gid, User};
use transport::{Authority, Identity};

use crate::environment::snap_folder;
use crate::error::{Context, Error};
use crate::{file, leaving, snapctl};

const ACCOUNT: &str = "_daemon_";

/// None if there is no such hook.
pub fn hook(name: &str) -> Option<Result<(), Error>> {
    let run = match name {
        "install" | "post-refresh" => Snap::lay_out,
        "configure" => Snap::configure,
        "connect-plug-helper" => |snap: &Snap| snap.note_connection(true),
        "disconnect-plug-helper" => |snap: &Snap| snap.note_connection(false),
        _ => return None,
    };
    Some(Snap::find().and_then(|snap| run(&snap)))
}

pub struct Snap {
    pub layout: Layout,
    pub account: User,
}

/// What a service starts with.
pub struct Start {
    pub layers: Layers,
    pub warnings: Vec<String>,
}

impl Snap {
    pub fn find() -> Result<Self, Error> {
        let layout = Layout(snap_folder("SNAP_COMMON")?);
        let Ok(Some(account)) = User::from_name(ACCOUNT) else { return Err(Error::NoAccount(ACCOUNT)) };
        Ok(Self { layout, account })
    }

    fn group(&self, service: Service) -> Option<Gid> {
        (service != Service::Compute).then_some(self.account.gid)
    }

    /// The sticky bit keeps `_daemon_` from replacing root's files, such as compute's socket.
    fn lay_out(&self) -> Result<(), Error> {
        let layout = &self.layout;
        let group = Some(self.account.gid);
        let mut folders = vec![
            (layout.files(), None, 0o700),
            (layout.private(), None, 0o700),
            (layout.run(), group, 0o1775),
            (layout.states(), group, 0o710),
        ];
        folders.extend(Service::ALL.map(|service| (layout.state(service), self.group(service), 0o1770)));
        for (path, group, mode) in folders {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&path).doing("make", &path)?;
            set_access(&path, group, mode)?;
        }
        let secret = layout.states().join(HOST_SECRET);
        if !secret.exists() {
            let random = ipc::random::bytes::<32>().doing("make", &secret)?;
            file::replace(&secret, 0o600, &random[..])?;
        }
        set_access(&secret, group, 0o640)?;
        self.hand_over(&layout.state(Service::Controller).join(Authority::FILE))?;
        for service in Service::ALL.into_iter().filter(|service| self.group(*service).is_some()) {
            self.hand_over(&layout.state(service).join(Identity::FILE))?;
        }
        Ok(())
    }

    /// Release 0.1.0 left it as root's, which a daemon could not replace. Nor can one swap it for a link meanwhile.
    fn hand_over(&self, path: &Path) -> Result<(), Error> {
        if path.symlink_metadata().is_ok_and(|found| found.is_file() && found.uid() == 0) {
            lchown(path, Some(self.account.uid.as_raw()), Some(self.account.gid.as_raw())).doing("give away", path)?;
        }
        Ok(())
    }

    /// The install hook may not have run yet, if the Store has granted an automatic connection.
    fn note_connection(&self, connected: bool) -> Result<(), Error> {
        let permit = self.layout.helper_permit();
        if connected && !permit.exists() {
            self.lay_out()?;
            file::replace(&permit, 0o600, std::io::empty())?;
        } else if !connected && permit.exists() {
            fs::remove_file(&permit).doing("remove", &permit)?;
        }
        Ok(())
    }

    fn configure(&self) -> Result<(), Error> {
        // A restored snapshot brings the note of another time.
        self.note_connection(snapctl::is_connected("helper"))?;
        let values = snapctl::values()?;
        let mut layers = Layers::default();
        layers.add_folder(&self.layout.files())?;
        layers.add_document(&values, &Origin::Snap)?;
        let settings = layers.settings()?;
        if settings.compute.hardware_root.is_some() {
            return Err(Error::MadeUpMachine);
        }
        let services = snapctl::services()?;
        self.check_joining(&settings, &services)?;
        self.update_services(&layers, &settings, &services)?;
        // Last, because snapd goes back to the old values if the hook fails.
        self.publish(&layers)?;
        file::replace(&self.layout.snap_values(), 0o600, &values[..])
    }

    fn has_joined(&self, service: Service) -> bool {
        self.layout.state(service).join(JOINED).exists()
    }

    /// `services` is snapd's table of them.
    fn check_joining(&self, settings: &Settings, services: &str) -> Result<(), Error> {
        if settings.mode.runs(Service::Controller) && !settings.keeps_own_cluster() {
            settings.check_standby()?;
        }
        let runs_own_cluster =
            ServiceStatus::find(services, "stokehold.controller").active && !self.has_joined(Service::Controller);
        let joins_another = !settings.tokens(Service::Compute).is_empty();
        if runs_own_cluster && joins_another {
            leaving::check(&self.layout.run().join("gateway.sock"))?;
        }
        Ok(())
    }

    /// Stops, starts and restarts only the services that the new settings call for.
    fn update_services(&self, layers: &Layers, settings: &Settings, services: &str) -> Result<(), Error> {
        let mut to_stop = Vec::new();
        let mut to_start = Vec::new();
        let mut to_restart = Vec::new();
        for service in Service::ALL {
            let name = format!("stokehold.{service}");
            let started_with = self.layout.started_with(service);
            let would_get = self.settings_of(layers, settings, service);
            let is_current = fs::read_to_string(&started_with).is_ok_and(|got| got == would_get);
            match change(settings.mode.runs(service), ServiceStatus::find(services, &name), is_current) {
                None => continue,
                Some(Change::Stop) => to_stop.push(name),
                Some(Change::Start) => to_start.push(name),
                Some(Change::Restart) => to_restart.push(name),
            }
            if settings.mode.runs(service) {
                snapctl::pace_restart(&started_with);
            }
        }
        snapctl::control(&["stop", "--disable"], &to_stop)?;
        snapctl::control(&["restart"], &to_restart)?;
        snapctl::control(&["start", "--enable"], &to_start)
    }

    /// All that a running service depends on, as a document of settings.
    fn settings_of(&self, layers: &Layers, settings: &Settings, service: Service) -> String {
        if settings.join.is_empty() && !self.has_joined(service) {
            standalone_settings(layers, settings, service)
        } else {
            member_settings(layers, settings, service)
        }
    }

    /// Writes the table that `stokehold config` shows.
    fn publish(&self, layers: &Layers) -> Result<(), Error> {
        file::replace(&self.layout.run().join(TABLE), 0o644, config::table::render(layers).as_bytes())
    }

    /// None if `snap.mode` does not run this service.
    pub fn prepare(&self, service: Service) -> Result<Option<Start>, Error> {
        let started_with = self.layout.started_with(service);
        let mut warnings = Vec::new();
        let layers = match self.read_settings() {
            Ok((_, settings)) if !settings.mode.runs(service) => return Ok(None),
            Ok((layers, settings)) => {
                // A full disk must not keep the controller from saying that it is full.
                if let Err(error) = self.record_start(&layers, &settings, service) {
                    warnings.push(error.to_string());
                }
                layers
            }
            // A mistake in a file must not take the cluster down at the next reboot.
            Err(error) if started_with.exists() => {
                warnings.push(format!("{error}; keeping the settings of the last start"));
                let mut layers = Layers::default();
                layers.add_file(&started_with, &Origin::File(started_with.clone()))?;
                layers
            }
            Err(error) => return Err(error.into()),
        };
        Ok(Some(Start { layers, warnings }))
    }

    fn read_settings(&self) -> Result<(Layers, Settings), config::Error> {
        let layers = self.layout.layers()?;
        let settings = layers.settings()?;
        Ok((layers, settings))
    }

    fn record_start(&self, layers: &Layers, settings: &Settings, service: Service) -> Result<(), Error> {
        let document = self.settings_of(layers, settings, service);
        file::replace(&self.layout.started_with(service), 0o600, document.as_bytes())?;
        self.publish(layers)
    }
}

/// With no group, it is root's alone.
fn set_access(path: &Path, group: Option<Gid>, mode: u32) -> Result<(), Error> {
    let mode = if group.is_some() { mode } else { mode & 0o700 };
    // A chmod of another group's file asks for CAP_FSETID. It works without, but AppArmor logs a denial.
    if fs::metadata(path).doing("read", path)?.permissions().mode() & 0o7777 != mode {
        fs::set_permissions(path, Permissions::from_mode(mode)).doing("set the mode of", path)?;
    }
    if let Some(group) = group {
        chown(path, None, Some(group.as_raw())).doing("set the group of", path)?;
    }
    Ok(())
}

/// On a host that has joined no cluster, the mode matters to a running service only in whether the host is a node, and
/// whether it has a controller.
fn standalone_settings(layers: &Layers, settings: &Settings, service: Service) -> String {
    let roles = settings.mode.roles();
    let roles = match service {
        Service::Compute => Roles { compute: roles.compute, controller: roles.controller, ..Roles::default() },
        Service::Gateway => Roles { controller: roles.controller, ..Roles::default() },
        // For the backups.
        Service::Controller | Service::Dbd => {
            Roles { dbd: roles.dbd, controller: roles.controller, ..Roles::default() }
        }
    };
    layers.document(Some(service)) + &format!("snap.mode: '{roles}'\n")
}

/// Once the host has joined a cluster, the whole mode and both names decide which one a service belongs to, and as
/// what.
fn member_settings(layers: &Layers, settings: &Settings, service: Service) -> String {
    let mut document = layers.document(Some(service));
    document += &format!("snap.mode: '{}'\n", settings.mode.roles());
    if let Some(name) = &settings.compute.name
        && service != Service::Compute
    {
        document += &format!("compute.name: '{name}'\n");
    }
    if !layers.is_read_by("cluster-name", service) {
        document += &format!("cluster-name: '{}'\n", settings.cluster_name);
    }
    document
}

#[derive(Debug, PartialEq, Eq)]
enum Change {
    Stop,
    Start,
    Restart,
}

/// `is_current`: it started with the settings that it would get now.
fn change(is_wanted: bool, status: ServiceStatus, is_current: bool) -> Option<Change> {
    if !is_wanted {
        return (status.enabled || status.active).then_some(Change::Stop);
    }
    if status.active && !is_current {
        Some(Change::Restart)
    } else if status.active && status.enabled {
        None
    } else {
        Some(Change::Start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_touched_only_if_its_mode_or_its_settings_ask_for_it() {
        let on = ServiceStatus { enabled: true, active: true };
        let off = ServiceStatus::default();
        let failed = ServiceStatus { enabled: true, active: false };
        assert_eq!([change(true, on, true), change(false, off, false)], [None, None]);
        assert_eq!(change(true, on, false), Some(Change::Restart));
        for status in [off, failed] {
            assert_eq!(change(true, status, true), Some(Change::Start));
        }
        for status in [on, failed] {
            assert_eq!(change(false, status, true), Some(Change::Stop));
        }
    }

    #[test]
    fn a_change_of_mode_concerns_only_compute_if_only_the_node_comes_or_goes() {
        let under = |mode| {
            let mut layers = Layers::default();
            layers.set("snap.mode", mode, &Origin::Snap).unwrap();
            Service::ALL.map(|service| standalone_settings(&layers, &layers.settings().unwrap(), service))
        };
        assert_eq!(under("all"), under("controller,dbd,compute"));
        assert_eq!(under("all")[..3], under("controller,dbd")[..3]);
        assert_ne!(under("all")[3], under("controller,dbd")[3]);
    }
}
