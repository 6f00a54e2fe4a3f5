//! The controller's journal: commits of facts, the snapshot that bounds their replay, scripts and environments stored
//! once each, and the outcomes of jobs that have left memory.

use std::path::Path;
use std::sync::Arc;

use futures_util::TryStreamExt;
use model::{BlobId, JobId, Outcome, Token, Uid};
use prost::Message;
use sqlx::{Connection, SqliteConnection};

use crate::Error;
use crate::database::Database;

const MIGRATIONS: &[&str] = &["
    CREATE TABLE journal (position INTEGER PRIMARY KEY, facts BLOB NOT NULL);
    CREATE TABLE snapshot (part INTEGER PRIMARY KEY, position BIGINT NOT NULL, bytes BLOB NOT NULL);
    CREATE TABLE blobs (id BLOB PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE outcomes (id INTEGER PRIMARY KEY, uid BIGINT NOT NULL, token BLOB, record BLOB NOT NULL);
    CREATE INDEX outcomes_by_token ON outcomes (token) WHERE token IS NOT NULL;
    CREATE TABLE identity (id TEXT NOT NULL);
    INSERT INTO identity VALUES (lower(hex(randomblob(16))));
    CREATE TABLE probe (filler BLOB NOT NULL);
"];

/// How much must fit on the disk before the journal counts as having room again.
const PROBE_BYTES: usize = 256 << 10;

pub struct Journal {
    database: Database,
    connection: SqliteConnection,
    id: String,
    position: u64,
}

/// What becomes durable together, or not at all.
#[derive(Debug, Default)]
pub struct Commit {
    /// Encoded `Facts`, each of which takes one position.
    pub rows: Vec<Vec<u8>>,
    pub blobs: Vec<(BlobId, Arc<[u8]>)>,
    pub outcomes: Vec<Outcome>,
}

/// The state after the commit at `position`, in parts of a size that any database takes.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub position: u64,
    pub parts: Vec<Vec<u8>>,
}

/// Reads commits without getting in the writer's way.
pub struct Follower(SqliteConnection);

impl Journal {
    pub const FILE: &str = "journal.db";

    pub async fn open(folder: &Path) -> Result<Self, Error> {
        let (database, mut connection) = Database::open(&folder.join(Self::FILE), MIGRATIONS).await?;
        let id = sqlx::query_scalar("SELECT id FROM identity").fetch_one(&mut connection).await?;
        let mut journal = Self { database, connection, id, position: 0 };
        journal.find_end().await?;
        Ok(journal)
    }

    /// Tells this journal from any other of the same cluster.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Of the last commit.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// After a failure: asks the database what it really holds. The last row is never pruned.
    pub async fn find_end(&mut self) -> Result<u64, Error> {
        let last: Option<i64> =
            sqlx::query_scalar("SELECT MAX(position) FROM journal").fetch_one(&mut self.connection).await?;
        self.position = last.unwrap_or(0) as u64;
        Ok(self.position)
    }

    /// Returns once the commit would survive a power cut.
    pub async fn commit(&mut self, commit: &Commit) -> Result<(), Error> {
        if commit.rows.len() == 1 && commit.blobs.is_empty() && commit.outcomes.is_empty() {
            // One statement is a transaction of its own, and saves two trips to the database's thread.
            write(&mut self.connection, self.position, commit).await?;
        } else {
            let written = async {
                let mut transaction = self.connection.begin().await?;
                write(&mut transaction, self.position, commit).await?;
                Ok(transaction.commit().await?)
            };
            let result = written.await;
            self.settle(result).await?;
        }
        self.position += commit.rows.len() as u64;
        Ok(())
    }

    /// SQLite rolls back by itself when the disk is full, after which sqlx's own rollback fails and leaves it
    /// believing that a transaction is open. A new connection has no such belief.
    async fn settle(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        if result.is_err() {
            let fresh = self.database.connect().await?;
            let _ = std::mem::replace(&mut self.connection, fresh).close().await;
        }
        result
    }

    /// Succeeds if the journal can be written and has some room.
    pub async fn probe(&mut self) -> Result<(), Error> {
        // The log's own room is used again from its start once its contents have moved to the database.
        let _ = sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut self.connection).await;
        let filler = sqlx::query("INSERT INTO probe VALUES (randomblob(?))").bind(PROBE_BYTES as i64);
        filler.execute(&mut self.connection).await?;
        sqlx::query("DELETE FROM probe").execute(&mut self.connection).await?;
        Ok(())
    }

    pub async fn snapshot(&mut self) -> Result<Snapshot, Error> {
        let rows: Vec<(i64, Vec<u8>)> = sqlx::query_as("SELECT position, bytes FROM snapshot ORDER BY part")
            .fetch_all(&mut self.connection)
            .await?;
        let position = rows.first().map_or(0, |(position, _)| *position as u64);
        Ok(Snapshot { position, parts: rows.into_iter().map(|(_, bytes)| bytes).collect() })
    }

    /// Replaces the snapshot, and lets go of `unused` blobs and of the commits that neither it nor the accounts need.
    pub async fn save_snapshot(&mut self, snapshot: &Snapshot, accounted: u64, unused: &[BlobId]) -> Result<(), Error> {
        let written = async {
            let mut transaction = self.connection.begin().await?;
            let needless = snapshot.position.min(accounted) as i64;
            sqlx::query("DELETE FROM journal WHERE position < ?").bind(needless).execute(&mut *transaction).await?;
            sqlx::query("DELETE FROM snapshot").execute(&mut *transaction).await?;
            for id in unused {
                sqlx::query("DELETE FROM blobs WHERE id = ?").bind(&id.0).execute(&mut *transaction).await?;
            }
            for (part, bytes) in (0_i64..).zip(&snapshot.parts) {
                let insert = sqlx::query("INSERT INTO snapshot VALUES (?, ?, ?)");
                insert.bind(part).bind(snapshot.position as i64).bind(bytes).execute(&mut *transaction).await?;
            }
            Ok(transaction.commit().await?)
        };
        let result = written.await;
        self.settle(result).await
    }

    /// The commits after `position`, up to a few megabytes of them.
    pub async fn after(&mut self, position: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        after(&mut self.connection, position).await
    }

    pub async fn follower(&self) -> Result<Follower, Error> {
        Ok(Follower(self.database.connect().await?))
    }

    pub async fn blob_ids(&mut self) -> Result<Vec<BlobId>, Error> {
        let ids: Vec<Vec<u8>> = sqlx::query_scalar("SELECT id FROM blobs").fetch_all(&mut self.connection).await?;
        Ok(ids.into_iter().map(BlobId).collect())
    }

    pub async fn blob(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        Ok(sqlx::query_scalar("SELECT bytes FROM blobs WHERE id = ?")
            .bind(&id.0)
            .fetch_one(&mut self.connection)
            .await?)
    }

    pub async fn outcome(&mut self, id: JobId) -> Result<Option<Outcome>, Error> {
        let query = sqlx::query_scalar("SELECT record FROM outcomes WHERE id = ?").bind(id.0 as i64);
        let record: Option<Vec<u8>> = query.fetch_optional(&mut self.connection).await?;
        Ok(record.map(|record| Outcome::decode(&record[..])).transpose()?)
    }

    /// The job that this token submitted, if it has left memory.
    pub async fn submitted_by(&mut self, uid: Uid, token: Token) -> Result<Option<JobId>, Error> {
        let query = sqlx::query_scalar("SELECT id FROM outcomes WHERE token = ? AND uid = ?");
        let id: Option<i64> =
            query.bind(token.to_bytes().to_vec()).bind(i64::from(uid.0)).fetch_optional(&mut self.connection).await?;
        Ok(id.map(|id| JobId(id as u64)))
    }
}

impl Follower {
    /// As [`Journal::after`].
    pub async fn after(&mut self, position: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        after(&mut self.0, position).await
    }
}

async fn write(connection: &mut SqliteConnection, last: u64, commit: &Commit) -> Result<(), Error> {
    for (id, bytes) in &commit.blobs {
        sqlx::query("REPLACE INTO blobs VALUES (?, ?)").bind(&id.0).bind(&bytes[..]).execute(&mut *connection).await?;
    }
    for outcome in &commit.outcomes {
        let insert = sqlx::query("REPLACE INTO outcomes VALUES (?, ?, ?, ?)").bind(outcome.id.0 as i64);
        let insert = insert.bind(i64::from(outcome.uid.0)).bind(outcome.token.map(|token| token.to_bytes().to_vec()));
        insert.bind(outcome.encode_to_vec()).execute(&mut *connection).await?;
    }
    for (position, facts) in (last as i64 + 1..).zip(&commit.rows) {
        sqlx::query("INSERT INTO journal VALUES (?, ?)").bind(position).bind(facts).execute(&mut *connection).await?;
    }
    Ok(())
}

async fn after(connection: &mut SqliteConnection, position: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
    let query = sqlx::query_as::<_, (i64, Vec<u8>)>(
        "SELECT position, facts FROM journal WHERE position > ? ORDER BY position LIMIT 512",
    );
    let mut rows = query.bind(position as i64).fetch(connection);
    let (mut commits, mut bytes) = (Vec::new(), 0);
    while bytes < 4 << 20
        && let Some((position, facts)) = rows.try_next().await?
    {
        bytes += facts.len();
        commits.push((position as u64, facts));
    }
    Ok(commits)
}
