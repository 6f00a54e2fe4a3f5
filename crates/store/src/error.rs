//! How storage fails. No message has a password in it.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the disk is full (No space left on device)")]
    Full,
    /// The database itself said no, so what was asked for has not happened.
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    /// Nothing has been written.
    #[error("cannot reach {place}: {cause}")]
    Unreachable { place: String, cause: String },
    /// The write may have happened, or may yet. It is settled once another transaction has begun under a later lease.
    #[error("lost {place} during a commit, whose outcome is unknown: {cause}")]
    Uncertain { place: String, cause: String },
    /// Nothing has been written, and nothing more will be under this lease.
    #[error("the lease has lapsed, or another daemon has taken it")]
    Deposed,
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("{} is in use by another daemon", .0.display())]
    InUse(PathBuf),
    #[error("{place} has format {found}, and this release knows formats up to {known}; install a later one")]
    TooNew { place: String, found: i64, known: i64 },
    #[error("{place} has version {version}; use MySQL 8.0.17 or later, or MariaDB")]
    OldServer { place: String, version: String },
    #[error("{bytes} bytes are too many for the server's max_allowed_packet of {limit}; raise that to 64M")]
    TooLarge { bytes: usize, limit: usize },
    #[error("a restore or migration into {0} did not finish; run it again")]
    Unfinished(String),
    #[error(
        "{} was migrated to a server, and the settings name none; to begin anew, move that file away", .0.display()
    )]
    Migrated(PathBuf),
    #[error("{0}")]
    Backup(String),
    /// What was read back is not what was written.
    #[error("the journal is damaged: {0}")]
    Corrupt(String),
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] proto::DecodeError),
    #[error("the database's answer is not as expected: {0}")]
    Unexpected(String),
}

impl Error {
    /// Whether SQLite has found its file to be damaged.
    pub fn is_malformed(&self) -> bool {
        let Self::Database(sqlx::Error::Database(error)) = self else { return false };
        let code = error.try_downcast_ref::<sqlx::sqlite::SqliteError>().and(error.code());
        // SQLITE_CORRUPT and SQLITE_NOTADB, in the low byte of an extended code.
        code.and_then(|code| code.parse::<u32>().ok()).is_some_and(|code| matches!(code & 0xff, 11 | 26))
    }

    /// Whether it may pass with no change to this daemon or its settings.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Full | Self::Unreachable { .. } | Self::Uncertain { .. } | Self::Deposed)
    }
}
