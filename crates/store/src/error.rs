//! How storage fails.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the disk is full (No space left on device)")]
    Full,
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("{} is in use by another daemon", .0.display())]
    InUse(PathBuf),
    #[error("{} has format {found}, and this release knows formats up to {known}; install a later one", path.display())]
    TooNew { path: PathBuf, found: i64, known: i64 },
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] prost::DecodeError),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // SQLITE_FULL, and SQLITE_IOERR_SHMSIZE, which is what growing the log's index gives.
        let code = error.as_database_error().and_then(|error| error.code());
        if matches!(code.as_deref(), Some("13" | "4874")) { Self::Full } else { Self::Database(error) }
    }
}
