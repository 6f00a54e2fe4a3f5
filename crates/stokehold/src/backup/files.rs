//! What a backup has beside the databases: the cluster's CA, and the settings of the host that it was made on.

use std::fs;
use std::path::{Path, PathBuf};

use config::{Layers, Origin};
use store::backup::{Backup, TextFile};
use transport::{Authority, file};

use super::error::BackupError;
use super::host::{Installation, Kind, as_caller};
use crate::dev;
use crate::error::{Doing, say};

const SETTINGS: &str = "settings.yaml";
/// It sorts first in a folder of settings, so that whatever the host is told otherwise holds.
const RESTORED: &str = "00-restored.yaml";

/// The databases go wherever the restoring host's own settings say, and that host joins nobody.
fn is_backed_up(key: &str) -> bool {
    !(key == "join" || key.starts_with("controller.database") || key.starts_with("dbd.database"))
}

fn suits_dev_mode(key: &str) -> bool {
    let own = ["controller.listen", "controller.address", "power.node-program"];
    !dev::plan::RESERVED.contains(&key) && !own.contains(&key)
}

pub fn gather(host: &Installation) -> Result<Vec<TextFile>, BackupError> {
    let path = host.journal().folder.join(Authority::FILE);
    if !path.exists() {
        say(
            "backup",
            "warning: this host has no CA, so a backup that is to rebuild the cluster is made on a controller's",
        );
        return Ok(Vec::new());
    }
    let authority = TextFile { name: Authority::FILE.into(), text: Authority::open(&host.journal().folder)?.to_pem() };
    let chosen = host.state.join(dev::plan::CHOSEN);
    let settings = if matches!(host.kind, Kind::Dev) && chosen.exists() {
        let mut layers = Layers::default();
        layers.add_file(&chosen, &Origin::File(chosen.clone()))?;
        layers.chosen(is_backed_up)
    } else {
        host.layers.chosen(is_backed_up)
    };
    Ok(vec![authority, TextFile { name: SETTINGS.into(), text: settings }])
}

/// The backup's CA and settings, for a host that does not have that CA.
pub struct Rebuild {
    authority: Authority,
    settings: Layers,
}

impl Rebuild {
    /// Changes nothing. A host that has the backup's CA, or one that has replaced it, is the cluster's already, and keeps that
    /// and its own settings.
    pub fn plan(host: &Installation, backup: &Backup) -> Result<Option<Self>, BackupError> {
        let folder = &host.journal().folder;
        let Some(pem) = backup.text_of(Authority::FILE) else {
            say(
                "restore",
                format_args!(
                    "warning: the backup has neither the CA nor the settings. Unless {} is the cluster's own, put that \
                 there, or every host must join again",
                    folder.join(Authority::FILE).display()
                ),
            );
            return Ok(None);
        };
        let authority = Authority::parse(pem, Path::new("the backup"))?;
        if Authority::open(folder).is_ok_and(|own| own.cluster_id() == authority.cluster_id()) {
            return Ok(None);
        }
        if *folder != host.state.join("controller") {
            return Err(BackupError::AnotherCluster);
        }
        let mut settings = Layers::default();
        settings
            .add_document(backup.text_of(SETTINGS).unwrap_or_default().as_bytes(), &Origin::Option("the backup"))?;
        Ok(Some(Self { authority, settings }))
    }

    /// The CA comes last, so that a restore which was cut short does all of this again.
    pub fn carry_out(self, host: &Installation) -> Result<(), BackupError> {
        as_caller(|| self.write_settings(host))?;
        let path = host.journal().folder.join(Authority::FILE);
        if let Ok(old) = fs::read(&path) {
            let now = transport::now().0;
            file::save(&path.with_added_extension(format!("replaced-{now}")), old)?;
        }
        self.authority.save(&host.journal().folder)?;
        say("restore", "this host now has the backup's CA; restart each of its daemons that is running");
        Ok(())
    }

    fn write_settings(&self, host: &Installation) -> Result<(), BackupError> {
        let (path, is_read) = settings_file(host);
        let is_dev = matches!(host.kind, Kind::Dev);
        let document = self.settings.chosen(|key| !is_dev || suits_dev_mode(key));
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).doing(format_args!("make {}", folder.display()))?;
        }
        file::save(&path, document)?;
        if !matches!(host.kind, Kind::Snap(_)) {
            let daemons = fs::metadata(&host.journal().folder).doing("find the daemons' account")?;
            let owner = std::os::unix::fs::MetadataExt::uid(&daemons);
            std::os::unix::fs::chown(&path, Some(owner), None).doing(format_args!("give {} away", path.display()))?;
        }
        let advice = if is_read { "" } else { "; the daemons do not read that file, so add it to theirs" };
        say("restore", format_args!("the backup's settings are in {}{advice}", path.display()));
        if let Kind::Snap(_) = host.kind
            && host.layers.settings()?.mode.is_none()
        {
            let mode = self.settings.effective().into_iter().find(|each| each.key == "snap.mode");
            let mode = mode.as_ref().map_or("all", |mode| mode.shown());
            say("restore", format_args!("start the cluster with `snap set stokehold snap.mode={mode}`"));
        }
        Ok(())
    }
}

/// Where the settings go, and whether the daemons look there. No file of the administrator's is written over.
fn settings_file(host: &Installation) -> (PathBuf, bool) {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match &host.kind {
        Kind::Snap(snap) => (snap.layout.files().join(RESTORED), true),
        Kind::Dev => (absolute(&host.state).with_file_name(dev::folder::CONFIG).join(RESTORED), true),
        Kind::Unpackaged(Some(folder)) if folder.is_dir() => (folder.join(RESTORED), true),
        Kind::Unpackaged(Some(file)) if !file.exists() => (absolute(file), true),
        Kind::Unpackaged(_) => (host.state.join(RESTORED), false),
    }
}
