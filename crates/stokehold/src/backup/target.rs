//! A database that is about to be filled, and that no daemon can use meanwhile.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use store::backup::Backup;
use store::{Contents, Database, Lease, Location};

use super::host::Holding;
use super::{Failure, refuse};
use crate::error::{Doing, say};

/// Long enough for the lease of a daemon that was killed to run out.
const LEASE_PATIENCE: Duration = Duration::from_secs(7);

pub struct Target<'h> {
    pub holding: &'h Holding,
    pub database: Database,
    pub lease: Lease,
    pub is_occupied: bool,
}

pub fn lock(holding: &Holding, location: Location) -> Result<Database, Failure> {
    holding.make_folder()?;
    match Database::for_filling(holding.schema, location, &holding.folder) {
        Err(error @ store::Error::InUse(_)) => refuse(format!("{error}; stop {} first", holding.service)),
        database => Ok(database?),
    }
}

impl<'h> Target<'h> {
    /// Changes none of its tables.
    pub async fn claim(holding: &'h Holding, may_replace: bool) -> Result<Self, Failure> {
        let (location, began) = (&holding.location, Instant::now());
        let database = lock(holding, location.clone())?;
        let is_occupied = async || match database.contents().await {
            Ok(Contents::Tables) if !may_replace => {
                refuse(format!("{location} holds the {} already; --replace overwrites that", holding.schema.name))
            }
            // A damaged file is the usual reason for a restore.
            Err(_) if may_replace && matches!(location, Location::File(_)) => Ok(true),
            contents => Ok(contents? != Contents::Nothing),
        };
        is_occupied().await?;
        let lease = loop {
            match database.try_lead("a restore or migration").await? {
                Ok(lease) => break lease,
                Err(_) if began.elapsed() < LEASE_PATIENCE => tokio::time::sleep(Duration::from_millis(250)).await,
                Err(leader) => {
                    return refuse(format!("{location} is in use by {leader}; stop every {} first", holding.service));
                }
            }
        };
        // Again, now that nobody else can be writing.
        let is_occupied = is_occupied().await?;
        Ok(Self { holding, database, lease, is_occupied })
    }

    pub async fn fill(&self, backup: &Backup, verb: &str) -> Result<(), Failure> {
        if let Location::File(path) = &self.holding.location
            && self.is_occupied
        {
            let now = model::Time::from(SystemTime::now()).0;
            set_aside(path, &path.with_added_extension(format!("replaced-{now}")), verb)?;
            std::fs::File::create_new(path).doing(format_args!("make {}", path.display()))?;
        }
        if self.holding.is_spool() {
            store::spool::prepare(&self.database).await?;
        }
        let rows = backup.fill(&self.database, &self.lease).await?;
        say(verb, format_args!("wrote {rows} rows of the {} to {}", self.holding.schema.name, self.holding.location));
        Ok(())
    }
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        self.lease.resign_now(self.database.location());
    }
}

/// Renames an SQLite file, with its log.
pub fn set_aside(from: &Path, to: &Path, verb: &str) -> Result<(), Failure> {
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
