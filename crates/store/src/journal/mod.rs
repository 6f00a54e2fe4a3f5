//! The controller's journal: commits of facts, the snapshot that bounds their replay, scripts and environments stored
//! once each, and the outcomes of jobs that have left memory.
//!
//! All that is read back is checked: a blob against the SHA-256 that names it, and any other row against its checksum.

mod outcomes;
mod reader;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use model::{BlobId, JobId, Outcome, Time};
use proto::Message;
use ring::digest::{SHA256, digest};

pub use self::reader::{Follower, Reader, StoredCommit};
pub use self::snapshot::{Snapshot, SnapshotReader};
use crate::checksum::checksum;
use crate::sql::{Connection, Dialect, Insert, Row, Value};
use crate::{Corruption, Database, Error, Lease, Schema, values};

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
    @sqlite @postgres CREATE TABLE probe (filler BLOB NOT NULL);
    @mariadb CREATE TABLE probe (id INTEGER PRIMARY KEY, filler BLOB NOT NULL);
";

/// Rows of format 1 have no checksum. `probe`, which is empty, gets a key everywhere, as MySQL's group replication
/// wants one on every table.
const FORMAT_2: &str = "
    ALTER TABLE journal ADD COLUMN checksum BIGINT;
    ALTER TABLE snapshot ADD COLUMN checksum BIGINT;
    ALTER TABLE outcomes ADD COLUMN checksum BIGINT;
    DROP TABLE probe;
    CREATE TABLE probe (id INTEGER PRIMARY KEY, filler BLOB NOT NULL);
";

const FORMAT_3: &str = "
    CREATE TABLE pieces (number INTEGER PRIMARY KEY, bytes BLOB NOT NULL, checksum BIGINT NOT NULL);
    CREATE TABLE old_outcomes (block INTEGER PRIMARY KEY, record BLOB NOT NULL, checksum BIGINT NOT NULL);
";

pub static SCHEMA: Schema = Schema { name: "journal", migrations: &[FORMAT_1, FORMAT_2, FORMAT_3] };

pub const FORMAT: u32 = SCHEMA.migrations.len() as u32;

static COMMITS: Insert = Insert::new("journal", "position facts checksum");
static BLOBS: Insert = Insert::replacing("blobs", "id", "bytes");
static OUTCOMES: Insert = Insert::replacing("outcomes", "id", "uid token record checksum");
static FILLER: Insert = Insert::replacing("probe", "id", "filler");

/// The most commits that one statement prunes.
const PRUNED_AT_ONCE: i64 = 256;
/// How much must fit on the disk before the journal counts as having room again.
const PROBE_BYTES: usize = 256 << 10;

/// How long a server may keep the whole controller waiting.
const TIMEOUT: Duration = Duration::from_secs(10);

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
    pub blobs: BTreeMap<BlobId, Arc<[u8]>>,
    pub outcomes: Vec<Outcome>,
}

impl Journal {
    pub const FILE: &str = "journal.db";

    pub async fn under(database: &Database, lease: &Lease) -> Result<Self, Error> {
        let mut connection = database.open(lease).await?;
        let id = Reader(&mut connection).id().await?;
        let mut journal = Self { database: database.clone(), connection, id, epoch: 0, position: 0 };
        journal.epoch = journal.find_end().await? / GENERATION * GENERATION + lease.epoch();
        journal.connection.set_timeout(TIMEOUT);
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

    /// For a journal from a backup: puts its next commit past `position`, and past any that the original can have
    /// reached by `now`. So dbd's cursor is behind it again, and its epochs outrank those that the nodes have seen. A
    /// snapshot must follow that commit, as no replay crosses the gap.
    pub fn start_generation(&mut self, position: u64, now: Time) {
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

    /// After a failure: asks the database what it really holds.
    pub async fn find_end(&mut self) -> Result<u64, Error> {
        self.position = self.reader().end().await?;
        Ok(self.position)
    }

    /// Returns once the commit would survive a power cut.
    pub async fn commit(&mut self, commit: &Commit) -> Result<(), Error> {
        write_commit(&mut self.connection, self.position, commit).await?;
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
        FILLER.run(&mut self.connection, &values![0, filler]).await?;
        self.connection.execute("DELETE FROM probe", &[]).await.map(drop)
    }

    /// The bytes that SQLite has in its file and can use again.
    pub async fn spare_bytes(&mut self) -> Result<u64, Error> {
        if self.connection.dialect() != Dialect::Sqlite {
            return Ok(0);
        }
        let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        Ok(self.connection.integer(sql, &[]).await?.unwrap_or(0) as u64)
    }

    pub fn reader(&mut self) -> Reader<'_> {
        Reader(&mut self.connection)
    }

    pub fn follower(&self) -> Follower {
        Follower::new(&self.database)
    }

    /// Lets go of a few of the commits before that position. Says whether any may be left.
    pub async fn prune(&mut self, before: u64) -> Result<bool, Error> {
        let first = self.connection.integer("SELECT MIN(position) FROM journal", &[]).await?.unwrap_or(0);
        let end = (first + PRUNED_AT_ONCE).min(before as i64);
        if first < end {
            self.connection.execute("DELETE FROM journal WHERE position < ?", &values![end]).await?;
        }
        Ok(end < before as i64)
    }

    pub async fn remove_blobs(&mut self, blobs: &[BlobId]) -> Result<(), Error> {
        remove(&mut self.connection, "blobs", "id", &Vec::from_iter(blobs.iter().map(|id| Value::from(&id.0)))).await
    }

    pub async fn blob(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        let row = self.connection.row("SELECT bytes FROM blobs WHERE id = ?", &values![&id.0]).await?;
        match row.ok_or(Corruption::MissingBlob)?.get::<Vec<u8>>(0) {
            Ok(bytes) if digest(&SHA256, &bytes).as_ref() == id.0 => Ok(bytes),
            _ => Err(Corruption::Blob.into()),
        }
    }
}

/// Fails for a damaged commit or part of the snapshot. The row has all of its table's columns.
pub(crate) fn verify(table: &str, row: &Row) -> Result<(), Error> {
    let key: Vec<i64> = match (table, row.0.len()) {
        ("journal" | "pieces", 3) => vec![row.get(0)?],
        ("snapshot", 4) => vec![row.get(0)?, row.get(1)?],
        // Format 1 has no checksums.
        _ => return Ok(()),
    };
    if verified_bytes(row, key.len(), &key).is_none() {
        return Err(Corruption::Row { table: table.to_owned(), key: key[0] }.into());
    }
    Ok(())
}

/// The bytes in `column`, unless the checksum in the column after it says that they have changed.
fn verified_bytes<'r>(row: &'r Row, column: usize, key: &[i64]) -> Option<&'r [u8]> {
    let bytes = row.get(column).ok()?;
    let stored: Option<i64> = row.get(column + 1).ok()?;
    stored.is_none_or(|stored| stored == checksum(key, bytes)).then_some(bytes)
}

/// The rows that have one of these keys.
async fn remove(connection: &mut Connection, table: &str, column: &str, keys: &[Value<'_>]) -> Result<(), Error> {
    if !keys.is_empty() {
        let sql = format!("DELETE FROM {table} WHERE {column} IN ({})", vec!["?"; keys.len()].join(","));
        connection.execute(&sql, keys).await?;
    }
    Ok(())
}

async fn write_commit(connection: &mut Connection, last: u64, commit: &Commit) -> Result<(), Error> {
    let blobs: Vec<Value> = commit.blobs.iter().flat_map(|(id, bytes)| values![&id.0, &bytes[..]]).collect();
    let mut outcomes = Vec::new();
    for outcome in &commit.outcomes {
        let token = outcome.token.map(|token| token.to_bytes().to_vec());
        let id = outcome.id.0 as i64;
        // There are many of these rows, so the record does not repeat the key.
        let record = Outcome { id: JobId::default(), ..outcome.clone() }.encode_to_vec();
        let sum = checksum(&[id], &record);
        outcomes.extend(values![id, outcome.uid.0, token, record, sum]);
    }
    let mut rows = Vec::new();
    for (position, facts) in (last as i64 + 1..).zip(&commit.rows) {
        rows.extend(values![position, facts, checksum(&[position], facts)]);
    }
    let mut statements = Vec::new();
    for (insert, values) in [(&BLOBS, &blobs), (&OUTCOMES, &outcomes), (&COMMITS, &rows)] {
        statements.extend(insert.statements(connection.dialect(), values)?);
    }
    connection.execute_together(&statements).await
}
