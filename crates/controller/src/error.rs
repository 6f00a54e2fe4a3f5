//! Why a controller stops leading.

use std::path::PathBuf;

const RESTORE: &str = "use `stokehold restore BACKUP --replace`";
const RECOVER: &str = "or, to go on without what is lost, `stokehold recover`";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(store::Error),
    #[error(transparent)]
    Wire(#[from] transport::Error),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: std::io::Error },
    #[error(
        "the journal is damaged at position {position}: {cause}. Stop the controllers and dbd, and {RESTORE} {RECOVER}"
    )]
    Damaged { position: u64, cause: String },
    #[error(
        "{0}. Stop the controllers and dbd, and {RESTORE}. With no backup, move the journal away and use \
         `stokehold recover`, which then starts anew: with no job, account, limit, reservation or joined host"
    )]
    Unreadable(store::Error),
    #[error(
        "the journal has lost commits: it ends at position {has}, and later ones were seen by {by}. Acknowledged jobs \
         may be missing, and their ids would be given out again. Check controller.database. If that is right, stop the \
         controllers and dbd, and {RESTORE} {RECOVER}"
    )]
    Behind { has: u64, by: String },
    #[error("a later release wrote position {position} of the journal, and only such a release can read it")]
    Unknown { position: u64 },
    #[error("cannot move {} into the database: {source}", path.display())]
    SpoolFolder { path: PathBuf, source: std::io::Error },
    #[error(
        "the spool cannot be used: {0}. If it is damaged, {RESTORE}, or move spool.db away; jobs that need its files then fail"
    )]
    Spool(store::Error),
    #[error("most of the nodes cannot reach this controller")]
    CutOff { doubt: std::time::Duration },
    #[error("the journal's settings cannot be used: {0}")]
    Settings(Box<config::Error>),
    #[error("the cluster's CA was replaced while this controller was away, and it has yet to get the new one")]
    OutdatedAuthority,
    #[error("the system failed the controller: {0}")]
    Runtime(std::io::Error),
}

impl From<config::Error> for Error {
    fn from(error: config::Error) -> Self {
        Self::Settings(error.into())
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Corrupt(_) => Self::Unreadable(error),
            error if error.is_malformed() => Self::Unreadable(error),
            error => Self::Store(error),
        }
    }
}
