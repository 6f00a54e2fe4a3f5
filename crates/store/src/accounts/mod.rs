//! The accounts: every attempt of every job, and its steps, followed from the journals of one or more clusters.
//!
//! The files `*.sql` describe the tables.

mod archive;
mod audit;
pub mod costs;
mod descriptions;
mod find;
mod follow;
mod journals;
mod read;
mod row;
#[cfg(test)]
mod tests;
mod write;

use std::path::Path;

pub use archive::Archived;
pub use audit::{AuditSearch, Audited};
pub use find::{AttemptKey, Candidate, Tasks, Window};
pub use follow::{Batch, Follower};
pub use journals::Journal;
pub use row::{Attempt, step_rank};

use crate::sql::{Connection, Dialect};
use crate::{Database, Error, Lease, Location, Schema};

pub static SCHEMA: Schema = Schema {
    name: "accounts",
    migrations: &[
        include_str!("format-1.sql"),
        concat!(include_str!("format-2.sql"), include_str!("costs/format-2.sql")),
        include_str!("format-3.sql"),
        include_str!("format-4.sql"),
    ],
};

#[derive(Debug)]
pub struct Accounts {
    _database: Database,
    connection: Connection,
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

    /// Call it with the result of each transaction. SQLite's is rolled back only when its connection is next used, and
    /// until then no other cluster's could write.
    async fn roll_back_on_error<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        if result.is_err() && self.connection.dialect() == Dialect::Sqlite {
            let _ = self.connection.row("SELECT 1", &[]).await;
        }
        result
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
