//! One daemon's claim on its tables.

use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::sql::Connection;
use crate::{Contents, Error, Lease, Location, Schema, migrate};

#[derive(Clone, Debug)]
pub struct Database {
    location: Location,
    pub(crate) schema: &'static Schema,
    /// Where SQLite would keep it.
    file: PathBuf,
    lock: Arc<File>,
    purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Daemon,
    /// A restore or a migration fills it.
    Filling,
}

impl Database {
    /// Locks the daemon's `folder`, or the SQLite file, against others on this host. It asks no server anything.
    pub fn new(schema: &'static Schema, location: Location, folder: &Path) -> Result<Self, Error> {
        let migrated = schema.migrated_file(folder);
        // An empty journal would give every job id out again.
        if matches!(&location, Location::File(path) if !path.exists() && migrated.exists()) {
            return Err(Error::Migrated(migrated));
        }
        Self::claim(schema, location, folder, Purpose::Daemon)
    }

    /// For [`crate::backup::Backup::fill`]. It does not keep out a daemon that stands by for a server.
    pub fn for_filling(schema: &'static Schema, location: Location, folder: &Path) -> Result<Self, Error> {
        Self::claim(schema, location, folder, Purpose::Filling)
    }

    fn claim(schema: &'static Schema, location: Location, folder: &Path, purpose: Purpose) -> Result<Self, Error> {
        let lock = match (&location, purpose) {
            (Location::File(path), _) => {
                let lock = lock(path)?;
                open_private(path)?;
                lock
            }
            (Location::Server { .. }, Purpose::Daemon) => lock(&folder.join(format!("{}-seat.lock", schema.name)))?,
            (Location::Server { .. }, Purpose::Filling) => lock(&folder.join(format!("{}-filler.lock", schema.name)))?,
        };
        Ok(Self { location, schema, file: schema.file(folder), lock: Arc::new(lock), purpose })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Stands by until the lease can be had, however long that takes and whatever the server does meanwhile. It logs
    /// why it waits. `name` is what others will say that they wait for.
    pub async fn lead(&self, name: &str) -> Lease {
        let mut connection = crate::lease::short_timeout_connection(&self.location);
        let mut logged = String::new();
        while let Some(reason) = self.reason_to_wait(&mut connection).await {
            if reason != logged {
                tracing::warn!("standing by: {reason}");
                logged = reason;
            }
            tokio::time::sleep(crate::lease::POLL_INTERVAL).await;
        }
        drop(connection);
        Lease::await_turn(&self.location, self.schema.name, name, &self.lock_id()).await
    }

    /// Why a server's database is not to be used yet.
    async fn reason_to_wait(&self, connection: &mut Connection) -> Option<String> {
        let Self { location: location @ Location::Server { .. }, file, .. } = self else { return None };
        match migrate::contents(connection, self.schema).await {
            Err(error) => Some(error.to_string()),
            Ok(Contents::Unfinished) => Some(format!("a restore or migration into {location} has not finished")),
            Ok(Contents::Nothing) if file.exists() => Some(format!(
                "{location} is empty, and {} is not; run `stokehold migrate`, or move that file away",
                file.display()
            )),
            Ok(_) => None,
        }
    }

    pub async fn contents(&self) -> Result<Contents, Error> {
        let mut connection = self.reader();
        let contents = migrate::contents(&mut connection, self.schema).await;
        connection.close().await;
        contents
    }

    /// Lets daemons use what [`crate::backup::Backup::fill`] wrote.
    pub async fn finish_filling(&self, lease: &Lease) -> Result<(), Error> {
        let mut connection = lease.connection(&self.location);
        migrate::finish(&mut connection, self.schema).await?;
        connection.close().await;
        Ok(())
    }

    /// As [`Database::lead`], but tries once. The inner error names who has the lease.
    pub async fn try_lead(&self, name: &str) -> Result<Result<Lease, String>, Error> {
        Lease::try_take(&mut Connection::new(self.location.clone()), self.schema.name, name, &self.lock_id()).await
    }

    /// Brings the tables up to date. Every write on this connection checks the lease's epoch.
    pub async fn open(&self, lease: &Lease) -> Result<Connection, Error> {
        let mut connection = lease.connection(&self.location);
        if self.purpose == Purpose::Daemon
            && migrate::contents(&mut connection, self.schema).await? == Contents::Unfinished
        {
            return Err(Error::Unfinished { location: self.location.to_string() });
        }
        migrate::up_to(&mut connection, self.schema, self.schema.migrations.len() as i64).await?;
        Ok(connection)
    }

    /// Another connection, for reading.
    pub fn reader(&self) -> Connection {
        Connection::new(self.location.clone())
    }

    /// Names the lock that we hold, on this run of this kernel. Whoever had the lease under this lock is gone.
    fn lock_id(&self) -> String {
        match (std::fs::read_to_string("/proc/sys/kernel/random/boot_id"), self.lock.metadata()) {
            (Ok(boot), Ok(lock)) => format!("{}/{}/{}", boot.trim(), lock.dev(), lock.ino()),
            _ => format!("{}/{:?}", std::process::id(), std::time::SystemTime::now()),
        }
    }
}

/// SQLite gives its other files the mode of the first.
fn open_private(path: &Path) -> Result<File, Error> {
    let opened = File::options().create(true).append(true).mode(0o600).open(path);
    opened.map_err(|source| Error::Open { path: path.to_owned(), source })
}

fn lock(path: &Path) -> Result<File, Error> {
    let file = open_private(&path.with_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(path.to_owned())),
        Err(TryLockError::Error(source)) => Err(Error::Open { path: path.to_owned(), source }),
    }
}
