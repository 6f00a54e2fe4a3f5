//! A database that is about to be filled, and that no daemon can use meanwhile.

use std::path::{Path, PathBuf};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use store::backup::Backup;
use store::{Contents, Database, Lease, Location};

use super::error::BackupError;
use super::host::Dataset;
use crate::error::{Doing, say};

/// Long enough for the lease of a daemon that was killed to run out.
const LEASE_RETRIES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_millis(250)).with_max_times(28);

pub struct Target<'h> {
    pub dataset: &'h Dataset,
    pub database: Database,
    pub lease: Lease,
    pub is_occupied: bool,
}

pub fn lock(dataset: &Dataset, location: Location) -> Result<Database, BackupError> {
    dataset.make_folder()?;
    match Database::for_filling(dataset.schema, location, &dataset.folder) {
        Err(cause @ store::Error::InUse(_)) => Err(BackupError::Locked { cause, service: dataset.service }),
        database => Ok(database?),
    }
}

/// Fails if it is, and may not be replaced.
async fn is_occupied(dataset: &Dataset, database: &Database, may_replace: bool) -> Result<bool, BackupError> {
    match database.contents().await {
        Ok(Contents::Tables) if !may_replace => {
            Err(BackupError::Occupied { location: dataset.location.to_string(), schema: dataset.schema.name })
        }
        // A damaged file is the usual reason for a restore.
        Err(_) if may_replace && matches!(dataset.location, Location::File(_)) => Ok(true),
        contents => Ok(contents? != Contents::Nothing),
    }
}

async fn take_lease(dataset: &Dataset, database: &Database) -> Result<Lease, BackupError> {
    let taken = database.try_lead("a restore or migration").await?;
    taken.map_err(|leader| BackupError::Leased {
        location: dataset.location.to_string(),
        leader,
        service: dataset.service,
    })
}

impl<'h> Target<'h> {
    /// Changes none of its tables.
    pub async fn claim(dataset: &'h Dataset, may_replace: bool) -> Result<Self, BackupError> {
        let database = lock(dataset, dataset.location.clone())?;
        is_occupied(dataset, &database, may_replace).await?;
        let lease = (|| take_lease(dataset, &database))
            .retry(LEASE_RETRIES)
            .when(|error| matches!(error, BackupError::Leased { .. }))
            .await?;
        // Again, now that nobody else can be writing.
        let is_occupied = is_occupied(dataset, &database, may_replace).await?;
        Ok(Self { dataset, database, lease, is_occupied })
    }

    pub async fn fill(&self, backup: &Backup, verb: &str) -> Result<(), BackupError> {
        if let Location::File(path) = &self.dataset.location
            && self.is_occupied
        {
            let now = transport::now().0;
            set_aside(path, &path.with_added_extension(format!("replaced-{now}")), verb)?;
            std::fs::File::create_new(path).doing(format_args!("make {}", path.display()))?;
        }
        if self.dataset.is_spool() {
            store::spool::prepare(&self.database).await?;
        }
        let rows = backup.fill(&self.database, &self.lease).await?;
        say(verb, format_args!("wrote {rows} rows of the {} to {}", self.dataset.schema.name, self.dataset.location));
        Ok(())
    }
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        self.lease.resign_now(self.database.location());
    }
}

/// Renames an SQLite file, with its log.
pub fn set_aside(from: &Path, to: &Path, verb: &str) -> Result<(), BackupError> {
    for ending in ["", "-wal", "-shm"] {
        let [from, to] = [from, to].map(|path| {
            let mut name = path.as_os_str().to_owned();
            name.push(ending);
            PathBuf::from(name)
        });
        if from.exists() {
            std::fs::rename(&from, &to).doing(format_args!("rename {}", from.display()))?;
        }
    }
    say(verb, format_args!("the old file is kept as {}", to.display()));
    Ok(())
}
