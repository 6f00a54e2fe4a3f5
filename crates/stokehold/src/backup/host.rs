//! Finds this host's databases as its daemons would, and becomes the account that owns them.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use cli::backup::{Host, Part};
use config::snap::JOINED;
use config::{Layers, Origin, Service, Settings};
use hooks::strict::Snap;
use nix::unistd::{Gid, Uid, seteuid};
use store::{Location, Schema};

use super::error::BackupError;
use crate::error::Doing;
use crate::sys;

/// The accounts, the journal or the spool, and where this host keeps it.
pub struct Dataset {
    pub part: Part,
    pub service: Service,
    pub schema: &'static Schema,
    pub location: Location,
    pub folder: PathBuf,
    /// Whether that daemon belongs on this host, or the settings name its server.
    pub is_here: bool,
}

impl Dataset {
    pub fn file(&self) -> PathBuf {
        self.schema.file(&self.folder)
    }

    pub fn is_journal(&self) -> bool {
        self.schema.name == store::journal::SCHEMA.name
    }

    pub fn is_spool(&self) -> bool {
        self.schema.name == store::spool::SCHEMA.name
    }

    pub fn make_folder(&self) -> Result<(), BackupError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        Ok(made.doing(format_args!("make {}", self.folder.display()))?)
    }
}

pub struct Installation {
    /// The accounts, the journal and the spool. A copy in that order never has dbd's cursor past the journal's end, or
    /// a job without its files.
    pub datasets: [Dataset; 3],
    /// The folder of the daemons' folders.
    pub state: PathBuf,
    pub layers: Layers,
    pub kind: Kind,
}

pub enum Kind {
    Snap(Box<Snap>),
    Dev,
    /// With the daemons' file or folder of settings, if one was named.
    Unpackaged(Option<PathBuf>),
}

impl Installation {
    pub fn accounts(&self) -> &Dataset {
        &self.datasets[0]
    }

    pub fn journal(&self) -> &Dataset {
        &self.datasets[1]
    }
}

/// With `may_be_new`, a host that has no role yet is taken to have the controller and dbd.
pub fn find(host: &Host, may_be_new: bool) -> Result<Installation, BackupError> {
    let (state, mut layers, kind) = match &host.state {
        Some(state) => unpackaged(state, host.config.as_deref(), may_be_new)?,
        None => packaged()?,
    };
    for assignment in &host.set {
        layers.assign(assignment, &Origin::Option("--set"))?;
    }
    let settings = layers.settings()?;
    become_owner(&state, &kind)?;
    rustix::process::umask(0o077.into());
    let runs = |service: Service| match host.state {
        Some(_) => may_be_new || state.join(service.name()).exists(),
        None => settings.mode.runs(service) || (may_be_new && settings.mode.is_none()),
    };
    let mut datasets = datasets(&state, &settings, runs);
    if let Some(only) = host.only {
        for dataset in &mut datasets {
            dataset.is_here = dataset.part == only;
        }
    }
    Ok(Installation { datasets, state, layers, kind })
}

/// For a daemon, which has the host's settings already, and is the account that owns the databases.
pub fn of_daemon(state: &Path, layers: Layers) -> Result<Installation, BackupError> {
    let settings = layers.settings()?;
    let datasets = datasets(state, &settings, |service| settings.mode.runs(service));
    let kind = if is_dev(state) { Kind::Dev } else { Kind::Unpackaged(None) };
    Ok(Installation { datasets, state: state.to_owned(), layers, kind })
}

fn is_dev(state: &Path) -> bool {
    state.join("dev.lock").exists()
}

fn datasets(state: &Path, settings: &Settings, runs: impl Fn(Service) -> bool) -> [Dataset; 3] {
    let parts = [
        (Part::Accounts, Service::Dbd, &store::accounts::SCHEMA, &settings.dbd.database),
        (Part::Journal, Service::Controller, &store::journal::SCHEMA, &settings.controller.database),
        (Part::Journal, Service::Controller, &store::spool::SCHEMA, &settings.controller.database),
    ];
    parts.map(|(part, service, schema, database)| {
        let folder = folder(state, service, settings);
        let is_here = runs(service) || database.url.is_some();
        Dataset { part, service, schema, location: schema.location(database, &folder), folder, is_here }
    })
}

/// For the files that the daemons may not change: as whoever ran the command.
pub fn as_caller<T>(work: impl FnOnce() -> Result<T, BackupError>) -> Result<T, BackupError> {
    let daemons = Uid::effective();
    seteuid(Uid::current()).doing("become root again")?;
    let outcome = work();
    seteuid(daemons).doing("become the daemons' account")?;
    outcome
}

/// Files of root's would shut the daemons out.
fn become_owner(state: &Path, kind: &Kind) -> Result<(), BackupError> {
    if let Some((uid, gid)) = owner(state, kind)
        && !uid.is_root()
        && Uid::effective().is_root()
    {
        let action = "become the daemons' account";
        sys::leave_groups().doing(action)?;
        nix::unistd::setgid(gid).doing(action)?;
        seteuid(uid).doing(action)?;
    }
    Ok(())
}

fn owner(state: &Path, kind: &Kind) -> Option<(Uid, Gid)> {
    if let Kind::Snap(snap) = kind {
        return Some((snap.account.uid, snap.account.gid));
    }
    let folders = [state.join("controller"), state.join("dbd"), state.to_owned()];
    let found = folders.iter().find_map(|folder| folder.metadata().ok())?;
    Some((found.uid().into(), found.gid().into()))
}

fn packaged() -> Result<(PathBuf, Layers, Kind), BackupError> {
    if !Uid::effective().is_root() {
        return Err(BackupError::NotRoot);
    }
    let snap = Snap::find()?;
    Ok((snap.layout.states(), snap.layout.layers()?, Kind::Snap(snap.into())))
}

fn unpackaged(state: &Path, config: Option<&Path>, may_be_new: bool) -> Result<(PathBuf, Layers, Kind), BackupError> {
    check_level(state)?;
    let mut layers = Layers::default();
    match config {
        Some(folder) if folder.is_dir() => layers.add_folder(folder)?,
        // The restore writes it.
        Some(file) if may_be_new && !file.exists() => {}
        Some(file) => layers.add_file(file, &Origin::File(file.to_owned()))?,
        // Where dev mode leaves those of its last run.
        None => layers.add_folder(&state.join("settings"))?,
    }
    let kind = if config.is_none() && is_dev(state) { Kind::Dev } else { Kind::Unpackaged(config.map(Path::to_owned)) };
    Ok((state.to_owned(), layers, kind))
}

/// One folder too high or too low, a restore would succeed where no daemon looks.
fn check_level(state: &Path) -> Result<(), BackupError> {
    let has_daemons = |folder: &Path| ["controller", "dbd"].iter().any(|name| folder.join(name).is_dir());
    let is_a_daemons = [&store::journal::SCHEMA, &store::accounts::SCHEMA].iter().any(|it| it.file(state).exists());
    let meant = if is_a_daemons { state.join("..") } else { state.join("state") };
    if !has_daemons(state) && has_daemons(&meant) {
        let meant = meant.canonicalize().unwrap_or(meant);
        return Err(BackupError::WrongLevel { given: state.to_owned(), meant });
    }
    Ok(())
}

/// A daemon that has joined another host's cluster keeps its tables apart from those of the host's own.
fn folder(state: &Path, service: Service, settings: &Settings) -> PathBuf {
    let own = state.join(service.name());
    let joined = fs::read_to_string(own.join(JOINED)).unwrap_or_default();
    let keeps_own = settings.keeps_own_cluster() && !state.join("controller").join(JOINED).exists();
    match (joined.get(..16), service) {
        (Some(cluster), Service::Controller) => own.join("clusters").join(cluster),
        (Some(_), _) if !keeps_own => own.join("clusters"),
        _ => own,
    }
}
