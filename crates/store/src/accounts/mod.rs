//! The accounts: every attempt of every job, and its steps, followed from the journals of one or more clusters.
//!
//! `format-1.sql` describes the tables.

mod find;
mod follow;
mod read;
mod row;
#[cfg(test)]
mod tests;
mod write;

use std::path::Path;

use model::Time;

pub use find::{Found, Place, Tasks, Window};
pub use follow::Follower;
pub use row::{Attempt, step_rank};

use crate::sql::Connection;
use crate::{Database, Error, Lease, Location, Schema};

pub static SCHEMA: Schema = Schema { name: "accounts", migrations: &[include_str!("format-1.sql")] };

#[derive(Debug)]
pub struct Accounts {
    _database: Database,
    connection: Connection,
}

/// One journal of one cluster. Job ids mean something only within it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Journal {
    /// What the other tables know it by.
    pub number: i64,
    pub cluster: String,
    pub id: String,
    /// Every commit up to this position is in the accounts.
    pub followed: u64,
    /// When another journal took its place.
    pub replaced: Option<Time>,
}

impl Accounts {
    /// In an SQLite file.
    pub async fn open(path: &Path) -> Result<Self, Error> {
        let database = Database::new(&SCHEMA, Location::File(path.to_owned()), path)?;
        Self::under(&database, &database.lead("").await).await
    }

    pub async fn under(database: &Database, lease: &Lease) -> Result<Self, Error> {
        Ok(Self { connection: database.open(lease).await?, _database: database.clone() })
    }

    /// By cluster, and the one in use last.
    pub async fn journals(&mut self) -> Result<Vec<Journal>, Error> {
        let mut journals = Vec::new();
        for row in self.connection.rows("SELECT number, cluster, id, followed, replaced FROM journals", &[]).await? {
            journals.push(Journal {
                number: row.get(0)?,
                cluster: row.get(1)?,
                id: row.get(2)?,
                followed: row.get::<i64>(3)?.cast_unsigned(),
                replaced: row.get::<Option<i64>>(4)?.map(Time),
            });
        }
        journals.sort_by_key(|journal| (journal.cluster.clone(), journal.replaced.unwrap_or(Time::NEVER)));
        Ok(journals)
    }
}

/// For `IN (...)`. It must not be empty.
fn list(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

/// SQL has no unsigned numbers.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
