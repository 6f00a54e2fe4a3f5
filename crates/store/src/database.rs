//! Opens an embedded database, and brings its tables up to date.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};

use crate::Error;

/// A database that this process alone writes.
#[derive(Debug)]
pub struct Database {
    path: PathBuf,
    _lock: File,
}

impl Database {
    /// `migrations[n]` takes format `n` to format `n + 1`. A released migration never changes.
    pub async fn open(path: &Path, migrations: &[&'static str]) -> Result<(Self, SqliteConnection), Error> {
        let database = Self { path: path.to_owned(), _lock: lock(path)? };
        let mut connection = database.connect().await?;
        sqlx::raw_sql("CREATE TABLE IF NOT EXISTS formats (format BIGINT PRIMARY KEY)")
            .execute(&mut connection)
            .await?;
        let found: Option<i64> =
            sqlx::query_scalar("SELECT MAX(format) FROM formats").fetch_one(&mut connection).await?;
        let (found, known) = (found.unwrap_or(0), migrations.len() as i64);
        if found > known {
            return Err(Error::TooNew { path: path.to_owned(), found, known });
        }
        for (format, migration) in (1..).zip(migrations).filter(|(format, _)| *format > found) {
            let mut transaction = connection.begin().await?;
            sqlx::raw_sql(*migration).execute(&mut *transaction).await?;
            sqlx::query("INSERT INTO formats VALUES (?)").bind(format).execute(&mut *transaction).await?;
            transaction.commit().await?;
        }
        Ok((database, connection))
    }

    /// A commit on this connection returns only once it would survive a power cut.
    pub async fn connect(&self) -> Result<SqliteConnection, Error> {
        let options = SqliteConnectOptions::new()
            .filename(&self.path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(Duration::from_secs(30))
            // A log that one large transaction blew up gives its room back.
            .pragma("journal_size_limit", "16777216")
            .disable_statement_logging();
        Ok(options.connect().await?)
    }
}

fn lock(path: &Path) -> Result<File, Error> {
    // SQLite gives its other files the mode of this one.
    let private = |path: &Path| {
        let opened = File::options().create(true).append(true).mode(0o600).open(path);
        opened.map_err(|source| Error::Open { path: path.to_owned(), source })
    };
    let file = private(&path.with_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => private(path).map(|_| file),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(path.to_owned())),
        Err(TryLockError::Error(source)) => Err(Error::Open { path: path.to_owned(), source }),
    }
}
