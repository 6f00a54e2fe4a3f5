//! The controller's journal: commits of facts, the snapshot that bounds their replay, scripts and environments stored
//! once each, and the outcomes of jobs that have left memory.

use std::sync::Arc;
use std::time::Duration;

use model::{BlobId, JobId, Outcome, Time, Token, Uid};
use prost::Message;

use crate::sql::{Connection, Dialect, Insert, Row, Value};
use crate::{Database, Error, Lease, Schema, values};

const FORMAT_1: &str = "
    CREATE TABLE journal (position INTEGER PRIMARY KEY, facts BLOB NOT NULL);
    CREATE TABLE snapshot (part INTEGER PRIMARY KEY, position BIGINT NOT NULL, bytes BLOB NOT NULL);
    CREATE TABLE blobs (id VARBINARY(64) PRIMARY KEY, bytes BLOB NOT NULL);
    CREATE TABLE outcomes (id INTEGER PRIMARY KEY, uid BIGINT NOT NULL, token VARBINARY(64), record BLOB NOT NULL);
    @sqlite @postgres CREATE INDEX outcomes_by_token ON outcomes (token) WHERE token IS NOT NULL;
    @mariadb CREATE INDEX outcomes_by_token ON outcomes (token);
    @sqlite CREATE TABLE identity (id TEXT NOT NULL);
    @sqlite INSERT INTO identity VALUES (lower(hex(randomblob(16))));
    @mariadb @postgres CREATE TABLE identity (id VARCHAR(255) PRIMARY KEY);
    @mariadb INSERT INTO identity VALUES (MD5(CONCAT(UUID(), RAND())));
    @postgres INSERT INTO identity VALUES (replace(CAST(gen_random_uuid() AS text), '-', ''));
    CREATE TABLE probe (filler BLOB NOT NULL);
";

pub static SCHEMA: Schema = Schema { name: "journal", migrations: &[FORMAT_1] };

static COMMITS: Insert = Insert::new("journal", "position facts");
static BLOBS: Insert = Insert::replacing("blobs", "id", "bytes");
static OUTCOMES: Insert = Insert::replacing("outcomes", "id", "uid token record");
static PARTS: Insert = Insert::new("snapshot", "part position bytes");

/// The most that is read of the commits at once, but for the one that passes it.
const PAGE: (usize, usize) = (512, 4 << 20);
/// How much must fit on the disk before the journal counts as having room again.
const PROBE_BYTES: usize = 256 << 10;

/// How long a server may keep the whole controller waiting, other than for a snapshot.
const PATIENCE: Duration = Duration::from_secs(10);
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(120);
/// A journal that is restored goes on from a multiple of this.
pub const GENERATION: u64 = 1 << 32;
/// The start of 2026, from which generations count seconds.
const FIRST_GENERATION: Time = Time(1_767_225_600_000);

pub struct Journal {
    database: Database,
    connection: Connection,
    id: String,
    epoch: u64,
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

/// Of a snapshot that is being saved.
pub enum Piece {
    Part(Vec<u8>),
    /// Blobs that no job in it needs.
    Unused(Vec<BlobId>),
}

/// Reads commits without getting in the writer's way.
pub struct Follower(Connection);

impl Journal {
    pub const FILE: &str = "journal.db";

    pub async fn under(database: &Database, lease: &Lease) -> Result<Self, Error> {
        let (database, mut connection) = (database.clone(), database.open(lease).await?);
        let id = connection.row("SELECT id FROM identity", &[]).await?.ok_or_else(|| missing("its id"))?.get(0)?;
        let mut journal = Self { database, connection, id, epoch: 0, position: 0 };
        journal.epoch = journal.find_end().await? / GENERATION * GENERATION + lease.epoch();
        journal.connection.set_patience(PATIENCE);
        Ok(journal)
    }

    /// Tells this journal from any other of the same cluster.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Higher than that of any controller which led this journal before, in this database or before a restore.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// For a journal from a backup: puts its next commit past `position`, and past any that the original can have reached
    /// by `now`. So dbd's cursor is behind it again, and its epochs outrank those that the nodes have seen. A snapshot
    /// must follow that commit, as no replay crosses the gap.
    pub fn leap(&mut self, position: u64, now: Time) {
        let generation = (self.position.max(position) / GENERATION + 1).max(now.since(FIRST_GENERATION).as_secs());
        self.position = generation.min(i64::MAX as u64 / GENERATION) * GENERATION - 1;
    }

    pub async fn close(self) {
        self.connection.close().await;
    }

    /// Of the last commit.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// After a failure: asks the database what it really holds. The last row is never pruned.
    pub async fn find_end(&mut self) -> Result<u64, Error> {
        let last = self.connection.integer("SELECT MAX(position) FROM journal", &[]).await?;
        self.position = last.unwrap_or(0) as u64;
        Ok(self.position)
    }

    /// Returns once the commit would survive a power cut.
    pub async fn commit(&mut self, commit: &Commit) -> Result<(), Error> {
        write(&mut self.connection, self.position, commit).await?;
        self.position += commit.rows.len() as u64;
        Ok(())
    }

    /// Succeeds if the journal can be written and has some room.
    pub async fn probe(&mut self) -> Result<(), Error> {
        if self.connection.dialect() == Dialect::Sqlite {
            // The log's own room is used again from its start once its contents have moved to the database.
            let _ = self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await;
        }
        // Bytes that a server or a file system cannot compress.
        let noise = std::iter::successors(Some(1_u32), |last| Some(last.wrapping_mul(1_664_525).wrapping_add(1)));
        let filler: Vec<u8> = noise.map(|number| (number >> 24) as u8).take(PROBE_BYTES).collect();
        self.connection.execute("INSERT INTO probe VALUES (?)", &values![filler]).await?;
        self.connection.execute("DELETE FROM probe", &[]).await.map(drop)
    }

    pub async fn snapshot(&mut self) -> Result<Snapshot, Error> {
        let mut snapshot = Snapshot::default();
        let mut take = |row: Row| {
            snapshot.position = row.get::<i64>(0)? as u64;
            snapshot.parts.push(row.get(1)?);
            Ok(true)
        };
        let sql = "SELECT position, bytes FROM snapshot WHERE part >= ? ORDER BY part";
        self.connection.each(sql, &values![0], &mut take).await?;
        Ok(snapshot)
    }

    /// Replaces the snapshot with one at `position`, and lets go of the commits that neither it nor the accounts need.
    /// Returns its size.
    pub async fn save_snapshot(
        &mut self,
        position: u64,
        accounted: u64,
        pieces: impl Iterator<Item = Piece>,
    ) -> Result<usize, Error> {
        self.connection.set_patience(SNAPSHOT_PATIENCE);
        let replaced = self.replace_snapshot(position, accounted, pieces).await;
        self.connection.set_patience(PATIENCE);
        replaced
    }

    async fn replace_snapshot(
        &mut self,
        position: u64,
        accounted: u64,
        pieces: impl Iterator<Item = Piece>,
    ) -> Result<usize, Error> {
        let (mut transaction, mut size) = (self.connection.begin().await?, 0);
        let needless = position.min(accounted) as i64;
        transaction.execute("DELETE FROM journal WHERE position < ?", &values![needless]).await?;
        transaction.execute("DELETE FROM snapshot", &[]).await?;
        for (part, piece) in (0_i64..).zip(pieces) {
            match piece {
                Piece::Part(bytes) => {
                    size += bytes.len();
                    PARTS.run(&mut transaction, &values![part, position as i64, bytes]).await?;
                }
                Piece::Unused(blobs) => {
                    for ids in blobs.chunks(256) {
                        let sql = format!("DELETE FROM blobs WHERE id IN ({})", vec!["?"; ids.len()].join(","));
                        transaction.execute(&sql, &ids.iter().map(|id| Value::from(&id.0)).collect::<Vec<_>>()).await?;
                    }
                }
            }
        }
        transaction.commit().await.map(|()| size)
    }

    /// The commits after `position`, up to a few megabytes of them.
    pub async fn after(&mut self, position: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        after(&mut self.connection, position).await
    }

    pub async fn follower(&self) -> Result<Follower, Error> {
        Ok(Follower(self.database.reader()))
    }

    pub async fn blob_ids(&mut self) -> Result<Vec<BlobId>, Error> {
        self.connection.rows("SELECT id FROM blobs", &[]).await?.iter().map(|row| row.get(0).map(BlobId)).collect()
    }

    pub async fn blob(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        let row = self.connection.row("SELECT bytes FROM blobs WHERE id = ?", &values![&id.0]).await?;
        row.ok_or_else(|| missing("a job's script or environment"))?.get(0)
    }

    pub async fn outcome(&mut self, id: JobId) -> Result<Option<Outcome>, Error> {
        let row = self.connection.row("SELECT record FROM outcomes WHERE id = ?", &values![id.0 as i64]).await?;
        row.map(|row| Ok(Outcome::decode(row.get::<&[u8]>(0)?)?)).transpose()
    }

    /// The job that this token submitted, if it has left memory.
    pub async fn submitted_by(&mut self, uid: Uid, token: Token) -> Result<Option<JobId>, Error> {
        let sql = "SELECT id FROM outcomes WHERE token = ? AND uid = ?";
        let id = self.connection.integer(sql, &values![token.to_bytes().to_vec(), uid.0]).await?;
        Ok(id.map(|id| JobId(id as u64)))
    }
}

impl Follower {
    /// As [`Journal::after`].
    pub async fn after(&mut self, position: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
        after(&mut self.0, position).await
    }
}

fn missing(what: &str) -> Error {
    Error::Unexpected(format!("the journal lacks {what}"))
}

async fn write(connection: &mut Connection, last: u64, commit: &Commit) -> Result<(), Error> {
    let blobs: Vec<Value> = commit.blobs.iter().flat_map(|(id, bytes)| values![&id.0, &bytes[..]]).collect();
    let mut outcomes = Vec::new();
    for outcome in &commit.outcomes {
        let token = outcome.token.map(|token| token.to_bytes().to_vec());
        outcomes.extend(values![outcome.id.0 as i64, outcome.uid.0, token, outcome.encode_to_vec()]);
    }
    let rows: Vec<Value> = (last as i64 + 1..).zip(&commit.rows).flat_map(|(at, facts)| values![at, facts]).collect();
    let mut statements = Vec::new();
    for (insert, values) in [(&BLOBS, &blobs), (&OUTCOMES, &outcomes), (&COMMITS, &rows)] {
        statements.extend(insert.statements(connection.dialect(), values)?);
    }
    connection.execute_together(&statements).await
}

async fn after(connection: &mut Connection, position: u64) -> Result<Vec<(u64, Vec<u8>)>, Error> {
    let (mut count, most) = PAGE;
    if connection.dialect() != Dialect::Sqlite {
        // A server sends all that was asked for, whether or not it is read.
        let sql = "SELECT LENGTH(facts) FROM journal WHERE position > ? ORDER BY position LIMIT ?";
        let (sizes, mut bytes) = (connection.rows(sql, &values![position as i64, count as i64]).await?, 0);
        count = 0;
        while let Some(size) = sizes.get(count).filter(|_| bytes < most) {
            (count, bytes) = (count + 1, bytes + size.get::<i64>(0)? as usize);
        }
    }
    let (mut commits, mut bytes) = (Vec::new(), 0);
    let mut take = |row: Row| {
        let facts: Vec<u8> = row.get(1)?;
        bytes += facts.len();
        commits.push((row.get::<i64>(0)? as u64, facts));
        Ok(bytes < most)
    };
    let sql = "SELECT position, facts FROM journal WHERE position > ? ORDER BY position LIMIT ?";
    connection.each(sql, &values![position as i64, count as i64], &mut take).await?;
    Ok(commits)
}
