//! Reading the journal: for its leader, for a standby that follows it, and for the accounts.

use super::{SnapshotReader, verified_bytes};
use crate::sql::{Connection, Dialect, Row};
use crate::{Corruption, Database, Error, values};

/// The most that is read of the commits at once, but for the one that passes it.
const PAGE_BYTES: usize = 4 << 20;
const PAGE_COMMITS: usize = 512;

/// A commit as it is read back.
#[derive(Debug, PartialEq)]
pub struct StoredCommit {
    pub position: u64,
    /// Nothing if they do not match their checksum.
    pub facts: Option<Vec<u8>>,
}

/// Reads without getting in the writer's way.
pub struct Follower(Connection);

pub struct Reader<'c>(pub(super) &'c mut Connection);

impl Follower {
    pub fn new(database: &Database) -> Self {
        let mut connection = database.reader();
        connection.set_timeout(super::TIMEOUT);
        Self(connection)
    }

    pub fn reader(&mut self) -> Reader<'_> {
        Reader(&mut self.0)
    }
}

impl Reader<'_> {
    /// Tells this journal from any other of the same cluster.
    pub async fn id(&mut self) -> Result<String, Error> {
        self.0.row("SELECT id FROM identity", &[]).await?.ok_or(Corruption::MissingId)?.get(0)
    }

    /// False while a controller of another release leads.
    pub async fn has_this_releases_format(&mut self) -> Result<bool, Error> {
        Ok(crate::migrate::format(self.0, &super::SCHEMA).await? == super::SCHEMA.migrations.len() as i64)
    }

    /// The position of the last commit, whose row is never pruned.
    pub async fn end(&mut self) -> Result<u64, Error> {
        Ok(self.0.integer("SELECT MAX(position) FROM journal", &[]).await?.unwrap_or(0) as u64)
    }

    pub async fn snapshot_position(&mut self) -> Result<u64, Error> {
        Ok(self.0.integer("SELECT position FROM snapshot WHERE part = 0", &[]).await?.unwrap_or(0) as u64)
    }

    /// Nothing for a commit that is not there, or is of format 1.
    pub async fn checksum_at(&mut self, position: u64) -> Result<Option<i64>, Error> {
        self.0.integer("SELECT checksum FROM journal WHERE position = ?", &values![position as i64]).await
    }

    pub async fn snapshot(&mut self) -> Result<SnapshotReader<'_>, Error> {
        Ok(SnapshotReader(self.0.begin_reading().await?))
    }

    /// The commits after `position`, up to a few megabytes of them.
    pub async fn after(&mut self, position: u64) -> Result<Vec<StoredCommit>, Error> {
        let count = match self.0.dialect() {
            Dialect::Sqlite => PAGE_COMMITS,
            Dialect::MariaDb | Dialect::Postgres => self.commits_in_page(position).await?,
        };
        let mut commits = Vec::new();
        let mut bytes = 0;
        let mut take = |row: Row| {
            let position = row.get::<i64>(0)?;
            let facts = verified_bytes(&row, 1, &[position]).map(Vec::from);
            bytes += facts.as_ref().map_or(0, Vec::len);
            commits.push(StoredCommit { position: position as u64, facts });
            Ok(bytes < PAGE_BYTES)
        };
        let sql = "SELECT position, facts, checksum FROM journal WHERE position > ? ORDER BY position LIMIT ?";
        self.0.each(sql, &values![position as i64, count as i64], &mut take).await?;
        Ok(commits)
    }

    /// A server sends all that was asked for, whether or not it is read, so it is asked for the sizes first.
    async fn commits_in_page(&mut self, after: u64) -> Result<usize, Error> {
        let sql = "SELECT LENGTH(facts) FROM journal WHERE position > ? ORDER BY position LIMIT ?";
        let sizes = self.0.rows(sql, &values![after as i64, PAGE_COMMITS as i64]).await?;
        let mut bytes = 0;
        for (index, size) in sizes.iter().enumerate() {
            bytes += size.get::<i64>(0)? as usize;
            if bytes >= PAGE_BYTES {
                return Ok(index + 1);
            }
        }
        Ok(sizes.len())
    }
}
