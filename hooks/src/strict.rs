//! The strict snap: its folders and certificates, and which of its services run.
//!
//! Root has no CAP_DAC_OVERRIDE here, and so could not enter a folder that `_daemon_` owned. So root owns each folder
//! and certificate, and `_daemon_` gets in as their group.

use std::fs::{self, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::path::Path;

use config::snap::{HOST_SECRET, JOINED, Layout, ServiceStatus, TABLE};
use config::{Layers, Origin, Service, Settings};
use nix::unistd::{Gid, User};
use wire::daemon::{Authority, Identity, Role};

use crate::{Doing, Error, file, leaving, snap_folder, snapctl};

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
    pub settings: Settings,
    /// Whom it must become. Compute stays root, since the helper serves nobody else.
    pub account: Option<User>,
    pub warnings: Vec<String>,
}

impl Snap {
    pub fn find() -> Result<Self, Error> {
        let layout = Layout(snap_folder("SNAP_COMMON")?);
        Ok(Self { layout, account: User::from_name(ACCOUNT).ok().flatten().ok_or(Error::NoAccount(ACCOUNT))? })
    }

    fn group(&self, service: Service) -> Option<Gid> {
        (service != Service::Compute).then_some(self.account.gid)
    }

    /// The sticky bit keeps `_daemon_` from replacing root's files: the certificates, and compute's socket.
    fn lay_out(&self) -> Result<(), Error> {
        let (layout, group) = (&self.layout, Some(self.account.gid));
        let mut folders = vec![
            (layout.files(), None, 0o700),
            (layout.private(), None, 0o700),
            (layout.run(), group, 0o1775),
            (layout.states(), group, 0o710),
        ];
        folders.extend(Service::ALL.map(|service| (layout.state(service), self.group(service), 0o1770)));
        for (path, group, mode) in folders {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&path).doing("make", &path)?;
            share(&path, group, mode)?;
        }
        let secret = layout.states().join(HOST_SECRET);
        if !secret.exists() {
            file::replace(&secret, 0o600, &wire::random::bytes::<32>().doing("make", &secret)?[..])?;
        }
        share(&secret, group, 0o640)?;
        let controller = layout.state(Service::Controller);
        Authority::open_or_create(&controller)?;
        share(&controller.join(Authority::FILE), group, 0o640)
    }

    /// The install hook may not have run yet, if the Store has granted an automatic connection.
    fn note_connection(&self, connected: bool) -> Result<(), Error> {
        let permit = self.layout.helper_permit();
        match (connected, permit.exists()) {
            (true, false) => self.lay_out().and_then(|()| file::replace(&permit, 0o600, std::io::empty())),
            (false, true) => fs::remove_file(&permit).doing("remove", &permit),
            _ => Ok(()),
        }
    }

    fn configure(&self) -> Result<(), Error> {
        // A restored snapshot brings the note of another time.
        self.note_connection(snapctl::is_connected("helper"))?;
        let (values, mut layers) = (snapctl::values()?, Layers::default());
        layers.add_folder(&self.layout.files())?;
        layers.add_document(&values, &Origin::Snap)?;
        let (settings, services) = (layers.settings()?, snapctl::services()?);
        if settings.mode.runs(Service::Controller) && !settings.keeps_own_cluster() {
            settings.check_standby()?;
        }
        let has_own = ServiceStatus::find(&services, "stokehold.controller").active
            && !self.layout.state(Service::Controller).join(JOINED).exists();
        if has_own && !settings.tokens(Service::Compute).is_empty() {
            leaving::check(&self.layout.run().join("gateway.sock"))?;
        }
        let (mut stop, mut start, mut restart) = (Vec::new(), Vec::new(), Vec::new());
        for service in Service::ALL {
            let (name, record) = (format!("stokehold.{service}"), self.layout.started_with(service));
            let current =
                fs::read_to_string(&record).is_ok_and(|then| then == self.record(&layers, &settings, service));
            match change(settings.mode.runs(service), ServiceStatus::find(&services, &name), current) {
                None => continue,
                Some(Change::Stop) => stop.push(name),
                Some(Change::Start) => start.push(name),
                Some(Change::Restart) => restart.push(name),
            }
            if settings.mode.runs(service) {
                snapctl::pace_restart(&record);
            }
        }
        snapctl::order(&["stop", "--disable"], &stop)?;
        snapctl::order(&["restart"], &restart)?;
        snapctl::order(&["start", "--enable"], &start)?;
        // Last, because snapd goes back to the old values if the hook fails.
        self.publish(&layers)?;
        file::replace(&self.layout.snap_values(), 0o600, &values[..])
    }

    /// Which cluster a service belongs to, and as what, follows from the whole mode once the host has joined one.
    fn record(&self, layers: &Layers, settings: &Settings, service: Service) -> String {
        if settings.join.is_empty() && !self.layout.state(service).join(JOINED).exists() {
            return concerning(layers, settings, service);
        }
        let name = settings.compute.name.as_ref().filter(|_| service != Service::Compute);
        let name = name.map(|name| format!("compute.name: '{name}'\n")).unwrap_or_default();
        let cluster = (service != Service::Controller).then(|| format!("cluster-name: '{}'\n", settings.cluster_name));
        let cluster = cluster.unwrap_or_default();
        format!("{}snap.mode: '{}'\n{name}{cluster}", layers.document(Some(service)), settings.mode.roles())
    }

    fn publish(&self, layers: &Layers) -> Result<(), Error> {
        file::replace(&self.layout.run().join(TABLE), 0o644, config::table::render(layers).as_bytes())
    }

    /// None if `snap.mode` does not run this service.
    pub fn prepare(&self, service: Service) -> Result<Option<Start>, Error> {
        let (record, mut warnings) = (self.layout.started_with(service), Vec::new());
        let settings = match self.layout.layers().and_then(|layers| Ok((layers.settings()?, layers))) {
            Ok((settings, _)) if !settings.mode.runs(service) => return Ok(None),
            Ok((settings, layers)) => {
                let recorded = file::replace(&record, 0o600, self.record(&layers, &settings, service).as_bytes());
                // A full disk must not keep the controller from saying that it is full.
                warnings.extend(recorded.and_then(|()| self.publish(&layers)).err().map(|error| error.to_string()));
                settings
            }
            // A slip in a file must not take the cluster down at the next reboot.
            Err(error) if record.exists() => {
                warnings.push(format!("{error}; keeping the settings of the last start"));
                let mut layers = Layers::default();
                layers.add_file(&record, &Origin::File(record.clone()))?;
                layers.settings()?
            }
            Err(error) => return Err(error.into()),
        };
        self.certify(service, &settings)?;
        Ok(Some(Start { settings, account: self.group(service).map(|_| self.account.clone()), warnings }))
    }

    /// Makes this the CA of the host's own cluster. Each service gets a new certificate at its next start.
    pub fn adopt_authority(&self, authority: &Authority) -> Result<(), Error> {
        // Written where `_daemon_` cannot have left a link.
        let staged = self.layout.private().join(Authority::FILE);
        file::replace(&staged, 0o600, authority.share().as_bytes())?;
        share(&staged, Some(self.account.gid), 0o640)?;
        let folder = self.layout.state(Service::Controller);
        fs::rename(&staged, folder.join(Authority::FILE)).doing("put the CA in", &folder)?;
        fs::File::open(&folder).and_then(|folder| folder.sync_all()).doing("sync", &folder)
    }

    /// Issues the service's certificate for the host's own cluster, unless it has one in the right name from its CA.
    fn certify(&self, service: Service, settings: &Settings) -> Result<(), Error> {
        let host = nix::unistd::gethostname().doing("read", Path::new("the host's name"))?;
        let name = settings.compute.node_name(&host.to_string_lossy());
        let (state, role) = (self.layout.state(service), role_of(service));
        let authority = Authority::open(&self.layout.state(Service::Controller))?;
        let is_right = |identity: Identity| {
            identity.me().role == role && identity.me().name == name && identity.authority() == authority.public_key()
        };
        if Identity::open(&state).is_ok_and(is_right) {
            return Ok(());
        }
        // Written where `_daemon_` cannot have left a link.
        let staging = self.layout.private().join(service.name());
        fs::create_dir_all(&staging).doing("make", &staging)?;
        authority.issue(&staging, role, &name)?;
        share(&staging.join(Identity::FILE), self.group(service), 0o640)?;
        fs::rename(staging.join(Identity::FILE), state.join(Identity::FILE)).doing("put a certificate in", &state)
    }
}

/// What a service is on the controller's own host.
pub fn role_of(service: Service) -> Role {
    match service {
        Service::Controller => Role::Controller,
        Service::Dbd => Role::Dbd,
        Service::Gateway => Role::Login,
        Service::Compute => Role::Compute,
    }
}

/// With no group, it is root's alone.
fn share(path: &Path, group: Option<Gid>, mode: u32) -> Result<(), Error> {
    let mode = if group.is_some() { mode } else { mode & 0o700 };
    // A chmod of another group's file asks for CAP_FSETID. It works without, but AppArmor logs a denial.
    if fs::metadata(path).doing("read", path)?.permissions().mode() & 0o7777 != mode {
        fs::set_permissions(path, Permissions::from_mode(mode)).doing("set the mode of", path)?;
    }
    group.map_or(Ok(()), |group| chown(path, None, Some(group.as_raw()))).doing("set the group of", path)
}

/// All that a running service depends on, as a document of settings.
fn concerning(layers: &Layers, settings: &Settings, service: Service) -> String {
    let offered = service == Service::Compute && settings.mode.offers_node();
    layers.document(Some(service)) + if offered { "snap.mode: compute\n" } else { "" }
}

#[derive(Debug, PartialEq, Eq)]
enum Change {
    Stop,
    Start,
    Restart,
}

/// `current`: it started with the settings that it would get now.
fn change(wanted: bool, status: ServiceStatus, current: bool) -> Option<Change> {
    match (wanted, status.enabled, status.active) {
        (false, false, false) => None,
        (false, ..) => Some(Change::Stop),
        (true, _, true) if !current => Some(Change::Restart),
        (true, true, true) => None,
        (true, ..) => Some(Change::Start),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_touched_only_if_its_mode_or_its_settings_ask_for_it() {
        let (on, off) = (ServiceStatus { enabled: true, active: true }, ServiceStatus::default());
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
    fn a_change_of_mode_concerns_only_compute_and_only_if_the_node_comes_or_goes() {
        let under = |mode| {
            let mut layers = Layers::default();
            layers.set("snap.mode", mode, &Origin::Snap).unwrap();
            Service::ALL.map(|service| concerning(&layers, &layers.settings().unwrap(), service))
        };
        assert_eq!(under("all"), under("compute"));
        assert_eq!(under("all")[..3], under("login")[..3]);
        assert_ne!(under("all")[3], under("login")[3]);
    }
}
