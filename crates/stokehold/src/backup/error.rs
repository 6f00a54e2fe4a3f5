//! Why a backup, restore, recovery or migration is not done.

use std::path::PathBuf;

use config::Service;
use model::JobId;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("only root may do this; use sudo")]
    NotRoot,
    #[error("{} does not hold the daemons' folders; use --state {}", given.display(), meant.display())]
    WrongLevel { given: PathBuf, meant: PathBuf },
    #[error("{} has neither `controller` nor `dbd` in it", .0.display())]
    NoDaemonIn(PathBuf),
    #[error("this host has neither a controller nor a dbd")]
    NoDaemon,
    #[error("only `{}` is taken here; `stokehold {verb}` takes a file", cli::backup::STREAM)]
    NotAStream { verb: &'static str },
    #[error("only a controller's journal can be recovered")]
    NoJournal,
    #[error("no server is named; set controller.database or dbd.database first")]
    NoServer,
    #[error("there is no SQLite file to move")]
    NoFile,
    #[error("{location} holds no {schema}; move it away")]
    EmptySource { location: String, schema: &'static str },
    #[error("the backup has no {schema}")]
    NotInBackup { schema: &'static str },
    #[error("this host has joined another cluster than the backup's")]
    AnotherCluster,
    #[error("--first-job-id={first}, but ids below {next} have been given out")]
    JobIdUsed { first: u64, next: JobId },
    #[error("{location} holds the {schema} already; --replace overwrites that")]
    Occupied { location: String, schema: &'static str },
    #[error("{cause}; stop {service} first")]
    Locked { cause: store::Error, service: Service },
    #[error("{location} is in use by {leader}; stop every {service} first")]
    Leased { location: String, leader: String, service: Service },
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Controller(#[from] controller::Error),
    #[error(transparent)]
    Settings(#[from] config::Error),
    #[error(transparent)]
    Certificates(#[from] transport::Error),
    #[error(transparent)]
    Snap(#[from] hooks::Error),
    #[error(transparent)]
    System(Box<crate::error::Error>),
}

impl From<crate::error::Error> for BackupError {
    fn from(error: crate::error::Error) -> Self {
        Self::System(error.into())
    }
}
