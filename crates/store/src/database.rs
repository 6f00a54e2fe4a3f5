//! One daemon's claim on its tables.

use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::sql::Connection;
use crate::{Contents, Error, Lease, Location, migrate};

/// The tables of one kind of daemon. Two schemas may share a server's database, so no two tables have one name.
#[derive(Debug)]
pub struct Schema {
    /// Also names its file, and its lease.
    pub name: &'static str,
    /// `migrations[n]` takes format `n` to format `n + 1`. What a released migration does never changes.
    ///
    /// The types are `BIGINT`, `REAL`, `TEXT` and `BLOB`; in a key or an index, `VARCHAR(n)` and `VARBINARY(n)`; and
    /// `INTEGER PRIMARY KEY` for SQLite's row id. A statement that starts with `@sqlite`, `@mariadb` or `@postgres`,
    /// or with several of them, is for those alone; `@mariadb` takes in MySQL. `;` and `--` appear in no string.
    pub migrations: &'static [&'static str],
}

#[derive(Clone, Debug)]
pub struct Database {
    location: Location,
    pub(crate) schema: &'static Schema,
    /// Where SQLite would keep it.
    file: PathBuf,
    lock: Arc<File>,
    is_for_filling: bool,
}

impl Schema {
    /// Where SQLite keeps it, for a daemon whose folder this is.
    pub fn file(&self, folder: &Path) -> PathBuf {
        folder.join(self.name).with_extension("db")
    }

    /// What that file is called once it has been migrated to a server.
    pub fn migrated_file(&self, folder: &Path) -> PathBuf {
        self.file(folder).with_extension("db.migrated")
    }

    /// Where the settings say that it is kept.
    pub fn location(&self, settings: &model::database::Database, folder: &Path) -> Location {
        Location::new(settings, &self.file(folder))
    }
}

impl Database {
    /// Locks the daemon's `folder`, or the SQLite file, against others on this host. It asks no server anything.
    pub fn new(schema: &'static Schema, location: Location, folder: &Path) -> Result<Self, Error> {
        let migrated = schema.migrated_file(folder);
        // An empty journal would give every job id out again.
        if matches!(&location, Location::File(path) if !path.exists() && migrated.exists()) {
            return Err(Error::Migrated(migrated));
        }
        Self::claim(schema, location, folder, false)
    }

    /// For [`crate::backup::Backup::fill`]. It does not keep out a daemon that stands by for a server.
    pub fn for_filling(schema: &'static Schema, location: Location, folder: &Path) -> Result<Self, Error> {
        Self::claim(schema, location, folder, true)
    }

    fn claim(schema: &'static Schema, location: Location, folder: &Path, is_for_filling: bool) -> Result<Self, Error> {
        let seat = folder.join(format!("{}-{}.lock", schema.name, if is_for_filling { "filler" } else { "seat" }));
        let lock = match &location {
            Location::File(path) => lock(path).and_then(|lock| private(path).map(|_| lock))?,
            Location::Server { .. } => lock(&seat)?,
        };
        Ok(Self { location, schema, file: schema.file(folder), lock: Arc::new(lock), is_for_filling })
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Stands by until the lease can be had, however long that takes and whatever the server does meanwhile. It logs
    /// why it waits. `name` is what others will say that they wait for.
    pub async fn lead(&self, name: &str) -> Lease {
        let (mut connection, mut said) = (self.reader(), None);
        connection.set_patience(crate::lease::PATIENCE);
        while let Some(reason) = self.hindrance(&mut connection).await {
            if said.replace(reason.clone()).as_ref() != Some(&reason) {
                tracing::warn!("standing by: {reason}");
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        drop(connection);
        Lease::await_turn(&self.location, self.schema.name, name, &self.seat()).await
    }

    /// Why a server's database is not to be used yet.
    async fn hindrance(&self, connection: &mut Connection) -> Option<String> {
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
        let mut connection = Connection::under(self.location.clone(), lease);
        migrate::finish(&mut connection, self.schema).await?;
        connection.close().await;
        Ok(())
    }

    /// As [`Database::lead`], but tries once. The inner error names who has the lease.
    pub async fn try_lead(&self, name: &str) -> Result<Result<Lease, String>, Error> {
        Lease::try_take(&mut Connection::new(self.location.clone()), self.schema.name, name, &self.seat()).await
    }

    /// Brings the tables up to date. Every write on this connection checks the lease's epoch.
    pub async fn open(&self, lease: &Lease) -> Result<Connection, Error> {
        let mut connection = Connection::under(self.location.clone(), lease);
        if !self.is_for_filling && migrate::contents(&mut connection, self.schema).await? == Contents::Unfinished {
            return Err(Error::Unfinished(self.location.to_string()));
        }
        migrate::up_to(&mut connection, self.schema, self.schema.migrations.len() as i64).await?;
        Ok(connection)
    }

    /// Another connection, for reading.
    pub fn reader(&self) -> Connection {
        Connection::new(self.location.clone())
    }

    /// Names the lock that we hold, on this run of this kernel. Whoever had the lease from this seat is gone.
    fn seat(&self) -> String {
        match (std::fs::read_to_string("/proc/sys/kernel/random/boot_id"), self.lock.metadata()) {
            (Ok(boot), Ok(lock)) => format!("{}/{}/{}", boot.trim(), lock.dev(), lock.ino()),
            _ => format!("{}/{:?}", std::process::id(), std::time::SystemTime::now()),
        }
    }
}

/// SQLite gives its other files the mode of the first.
fn private(path: &Path) -> Result<File, Error> {
    let opened = File::options().create(true).append(true).mode(0o600).open(path);
    opened.map_err(|source| Error::Open { path: path.to_owned(), source })
}

fn lock(path: &Path) -> Result<File, Error> {
    let file = private(&path.with_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::InUse(path.to_owned())),
        Err(TryLockError::Error(source)) => Err(Error::Open { path: path.to_owned(), source }),
    }
}
