//! Finds this host's journal and accounts as its daemons would, and becomes the account that owns them.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use cli::backup::{Host, Part};
use config::snap::JOINED;
use config::{Layers, Origin, Service, Settings};
use nix::unistd::{Gid, Uid, User};
use store::{Location, Schema};

use super::{Failure, refuse};
use crate::error::Doing;
use crate::sys;

/// One daemon's tables.
pub struct Holding {
    pub part: Part,
    pub service: Service,
    pub schema: &'static Schema,
    pub location: Location,
    pub folder: PathBuf,
    /// Whether that daemon belongs on this host, or the settings name its server.
    pub is_here: bool,
}

impl Holding {
    pub fn file(&self) -> PathBuf {
        self.schema.file(&self.folder)
    }

    pub fn make_folder(&self) -> Result<(), Failure> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        Ok(made.doing(format_args!("make {}", self.folder.display()))?)
    }
}

/// The accounts, and then the journal: a copy of them in that order never has the cursor past the journal's end.
/// With `may_be_new`, a host without the snap is taken to have both.
pub fn find(host: &Host, may_be_new: bool) -> Result<[Holding; 2], Failure> {
    let (state, mut layers, owner) = match &host.state {
        Some(state) => unpackaged(state, host.config.as_deref())?,
        None => packaged()?,
    };
    host.set.iter().try_for_each(|assignment| layers.assign(assignment, &Origin::Option("--set")))?;
    let settings = layers.settings()?;
    if let Some((uid, gid)) = owner.filter(|(uid, _)| !uid.is_root() && Uid::effective().is_root()) {
        // Files of root's would shut the daemons out.
        let drop =
            || sys::leave_groups().and_then(|()| nix::unistd::setgid(gid)).and_then(|()| nix::unistd::setuid(uid));
        drop().doing("become the daemons' account")?;
    }
    rustix::process::umask(0o077.into());
    let parts = [
        (Part::Accounts, Service::Dbd, &store::accounts::SCHEMA, &settings.dbd.database),
        (Part::Journal, Service::Controller, &store::journal::SCHEMA, &settings.controller.database),
    ];
    Ok(parts.map(|(part, service, schema, database)| {
        let folder = folder(&state, service, &settings);
        let runs = match host.state {
            Some(_) => may_be_new || state.join(service.name()).exists(),
            None => settings.mode.runs(service),
        };
        let is_here = host.only.map_or(runs || database.url.is_some(), |only| only == part);
        Holding { part, service, schema, location: schema.location(database, &folder), folder, is_here }
    }))
}

/// The folder of the daemons' folders, their settings, and their account.
type Installation = (PathBuf, Layers, Option<(Uid, Gid)>);

fn packaged() -> Result<Installation, Failure> {
    if !Uid::effective().is_root() {
        return refuse("only root may do this; use sudo");
    }
    let hooks::strict::Snap { layout, account: User { uid, gid, .. } } = hooks::strict::Snap::find()?;
    Ok((layout.states(), layout.layers()?, Some((uid, gid))))
}

fn unpackaged(state: &Path, config: Option<&Path>) -> Result<Installation, Failure> {
    check_level(state)?;
    let mut layers = Layers::default();
    match config {
        Some(folder) if folder.is_dir() => layers.add_folder(folder)?,
        Some(file) => layers.add_file(file, &Origin::File(file.to_owned()))?,
        // Where dev mode leaves those of its last run.
        None => layers.add_folder(&state.join("settings"))?,
    }
    let folders = [state.join("controller"), state.join("dbd"), state.to_owned()];
    let owner = folders.iter().find_map(|folder| folder.metadata().ok());
    Ok((state.to_owned(), layers, owner.map(|found| (found.uid().into(), found.gid().into()))))
}

/// One folder too high or too low, a restore would succeed where no daemon looks.
fn check_level(state: &Path) -> Result<(), Failure> {
    let has_daemons = |folder: &Path| ["controller", "dbd"].iter().any(|name| folder.join(name).is_dir());
    let is_a_daemons = [&store::journal::SCHEMA, &store::accounts::SCHEMA].iter().any(|it| it.file(state).exists());
    let meant = if is_a_daemons { state.join("..") } else { state.join("state") };
    if !has_daemons(state) && has_daemons(&meant) {
        let meant = meant.canonicalize().unwrap_or(meant);
        return refuse(format!(
            "{} does not hold the daemons' folders; use --state {}",
            state.display(),
            meant.display()
        ));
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
