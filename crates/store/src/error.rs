//! How storage fails. No message has a password in it.

use std::io;
use std::path::PathBuf;

use model::JobId;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the disk is full (No space left on device)")]
    Full,
    /// The database itself said no, so what was asked for has not happened.
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
    /// Nothing has been written.
    #[error("cannot reach {location}: {cause}")]
    Unreachable { location: String, cause: String },
    /// The write may have happened, or may yet. It is settled once another transaction has begun under a later lease.
    #[error("lost {location} during a commit, whose outcome is unknown: {cause}")]
    Uncertain { location: String, cause: String },
    /// Nothing has been written, and nothing more will be under this lease.
    #[error("the lease has lapsed, or another daemon has taken it")]
    Deposed,
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("{} is in use by another daemon", .0.display())]
    InUse(PathBuf),
    #[error("{location} has format {found}, and this release knows formats up to {known}; install a later one")]
    TooNew { location: String, found: i64, known: i64 },
    #[error("{location} has version {version}; use MySQL 8.0.17 or later, or MariaDB")]
    OldServer { location: String, version: String },
    #[error("{bytes} bytes are too many for the server's max_allowed_packet of {limit}; raise that to 64M")]
    TooLarge { bytes: usize, limit: usize },
    #[error("a restore or migration into {location} did not finish; run it again")]
    Unfinished { location: String },
    #[error(
        "{} was migrated to a server, and the settings name none; to begin anew, move that file away", .0.display()
    )]
    Migrated(PathBuf),
    #[error("{location} holds no {schema}")]
    NothingToBackUp { location: String, schema: &'static str },
    #[error("that is not a backup, or is one of a later release")]
    NotABackup,
    #[error("the backup is damaged")]
    BackupDamaged,
    #[error("the backup is cut short")]
    BackupTruncated,
    #[error("the backup cannot be read: {0}")]
    BackupRead(io::Error),
    #[error("the backup cannot be written: {0}")]
    BackupWrite(io::Error),
    #[error("{location} has a table `{table}` that Stokehold did not finish making")]
    ForeignTable { location: String, table: String },
    /// What was read back is not what was written.
    #[error("the journal is damaged: {0}")]
    Corrupt(#[from] Corruption),
    #[error("a stored record is damaged: {0}")]
    Damaged(#[from] proto::DecodeError),
    #[error("the description of job {0} is missing from the accounts")]
    MissingDescription(JobId),
    #[error("the journal's cursor has moved")]
    CursorMoved,
    #[error("the database's answer is not as expected: column {column} is not {expected}")]
    ColumnType { column: usize, expected: &'static str },
    #[error("the database's answer is not as expected: a count gave no row")]
    NoCount,
    #[error("a row of {table} has {columns} columns")]
    RowWidth { table: String, columns: usize },
    #[error("a transaction was begun within another")]
    NestedTransaction,
    #[error("the transaction has failed already")]
    FailedTransaction,
    #[error("cannot start the lease's thread: {0}")]
    LeaseThread(io::Error),
}

/// How a journal is damaged.
#[derive(Debug, thiserror::Error)]
pub enum Corruption {
    #[error("its id is missing")]
    MissingId,
    #[error("row {key} of the table {table} does not match its checksum")]
    Row { table: String, key: i64 },
    #[error("part {0} of the snapshot does not match its checksum")]
    SnapshotPart(i64),
    #[error("a part of the snapshot is missing")]
    MissingSnapshotPart,
    #[error("the snapshot cannot be read: {0}")]
    UnreadableSnapshot(Box<dyn std::error::Error + Send + Sync>),
    #[error("a job's script or environment does not match its SHA-256")]
    Blob,
    #[error("a job's script or environment is missing")]
    MissingBlob,
    #[error("the outcome of job {0} does not match its checksum")]
    Outcome(JobId),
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
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Full | Self::Unreachable { .. } | Self::Uncertain { .. } | Self::Deposed)
    }
}
