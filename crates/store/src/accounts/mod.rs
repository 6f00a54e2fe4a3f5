//! The accounts: every attempt of every job, and its steps, followed from the journals of one or more clusters.
//!
//! `format-1.sql` describes the tables. The SQL is what SQLite, MariaDB and PostgreSQL share, but for the name of the
//! type `BLOB` and the two statements in `write`.

mod find;
mod follow;
mod read;
mod row;
#[cfg(test)]
mod tests;
mod write;

use std::path::Path;

use model::Time;
use sqlx::SqliteConnection;

pub use find::{Found, Place, Tasks, Window};
pub use follow::Follower;
pub use row::{Attempt, step_rank};

use crate::Error;
use crate::database::Database;

const MIGRATIONS: &[&str] = &[include_str!("format-1.sql")];

#[derive(Debug)]
pub struct Accounts {
    database: Database,
    connection: SqliteConnection,
    /// A transaction failed, and the driver may have lost count of whether one is open.
    broken: bool,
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
    pub async fn open(path: &Path) -> Result<Self, Error> {
        let (database, connection) = Database::open(path, MIGRATIONS).await?;
        Ok(Self { database, connection, broken: false })
    }

    /// By cluster, and the one in use last.
    pub async fn journals(&mut self) -> Result<Vec<Journal>, Error> {
        let rows: Vec<(i64, String, String, i64, Option<i64>)> =
            sqlx::query_as("SELECT number, cluster, id, followed, replaced FROM journals")
                .fetch_all(self.connection().await?)
                .await?;
        let journals = rows.into_iter().map(|(number, cluster, id, followed, replaced)| Journal {
            number,
            cluster,
            id,
            followed: followed.cast_unsigned(),
            replaced: replaced.map(Time),
        });
        let mut journals: Vec<Journal> = journals.collect();
        journals.sort_by_key(|journal| (journal.cluster.clone(), journal.replaced.unwrap_or(Time::NEVER)));
        Ok(journals)
    }

    async fn connection(&mut self) -> Result<&mut SqliteConnection, Error> {
        if self.broken {
            self.connection = self.database.connect().await?;
            self.broken = false;
        }
        Ok(&mut self.connection)
    }
}

/// A statement made of our own words and of numbers. Few of them come twice, so none is kept prepared.
fn statement<'q>(sql: String) -> sqlx::query::Query<'q, sqlx::Sqlite, sqlx::sqlite::SqliteArguments> {
    sqlx::query(sqlx::AssertSqlSafe(sql)).persistent(false)
}

/// For `IN (...)`. It must not be empty.
fn list(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

/// SQL has no unsigned numbers.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
