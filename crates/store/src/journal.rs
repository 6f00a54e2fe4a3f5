//! The controller's journal: commits of facts, the snapshot that bounds their replay, scripts and environments stored
//! once each, and the outcomes of jobs that have left memory.
//!
//! All that is read back is checked: a blob against the SHA-256 that names it, and any other row against its checksum.

use std::sync::Arc;
use std::time::Duration;

use model::{BlobId, JobId, Outcome, Time, Token, Uid};
use proto::Message;
use ring::digest::{SHA256, digest};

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

pub static SCHEMA: Schema = Schema { name: "journal", migrations: &[FORMAT_1, FORMAT_2] };

pub const FORMAT: u32 = SCHEMA.migrations.len() as u32;

static COMMITS: Insert = Insert::new("journal", "position facts checksum");
static BLOBS: Insert = Insert::replacing("blobs", "id", "bytes");
static OUTCOMES: Insert = Insert::replacing("outcomes", "id", "uid token record checksum");
static PARTS: Insert = Insert::new("snapshot", "part position bytes checksum");
static FILLER: Insert = Insert::replacing("probe", "id", "filler");

/// The row of a snapshot that holds the number of its parts, so that none can go missing unnoticed.
const COUNT_OF_PARTS: i64 = -1;

/// The most that is read of the commits at once, but for the one that passes it.
const PAGE_BYTES: usize = 4 << 20;
const PAGE_COMMITS: usize = 512;
/// How much must fit on the disk before the journal counts as having room again.
const PROBE_BYTES: usize = 256 << 10;

/// How long a server may keep the whole controller waiting, other than for a snapshot.
const TIMEOUT: Duration = Duration::from_secs(10);
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(120);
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

/// A commit as it is read back.
#[derive(Debug, PartialEq)]
pub struct StoredCommit {
    pub position: u64,
    /// Nothing if they do not match their checksum.
    pub facts: Option<Vec<u8>>,
}

/// Of a snapshot that is being saved.
pub enum SnapshotPiece {
    Part(Vec<u8>),
    /// Blobs that no job in it needs.
    Unused(Vec<BlobId>),
}

/// Reads commits without getting in the writer's way.
pub struct Follower(Connection);

impl Journal {
    pub const FILE: &str = "journal.db";

    pub async fn under(database: &Database, lease: &Lease) -> Result<Self, Error> {
        let mut connection = database.open(lease).await?;
        let id = connection.row("SELECT id FROM identity", &[]).await?.ok_or(Corruption::MissingId)?.get(0)?;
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

    /// After a failure: asks the database what it really holds. The last row is never pruned.
    pub async fn find_end(&mut self) -> Result<u64, Error> {
        let last = self.connection.integer("SELECT MAX(position) FROM journal", &[]).await?;
        self.position = last.unwrap_or(0) as u64;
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

    /// Whether its last commit is one of format 1.
    pub async fn lacks_checksums(&mut self) -> Result<bool, Error> {
        let sql = "SELECT position FROM journal WHERE position = ? AND checksum IS NULL";
        Ok(self.connection.integer(sql, &values![self.position as i64]).await?.is_some())
    }

    pub async fn snapshot(&mut self) -> Result<Snapshot, Error> {
        let mut snapshot = Snapshot::default();
        let mut count = None;
        let mut has_checksums = false;
        // One at a time, as the driver would read fifty ahead, and its thread would keep that memory.
        let sql = "SELECT part, position, bytes, checksum FROM snapshot WHERE part >= ? ORDER BY part LIMIT 1";
        let mut next = COUNT_OF_PARTS;
        while let Some(row) = self.connection.row(sql, &values![next]).await? {
            let part = row.get(0)?;
            let position = row.get::<i64>(1)?;
            let bytes = verified_bytes(&row, 2, &[part, position]).ok_or(Corruption::SnapshotPart(part))?;
            if next != COUNT_OF_PARTS && position as u64 != snapshot.position {
                // A later leader has replaced the snapshot meanwhile.
                return Err(Error::Deposed);
            }
            has_checksums |= row.get::<Option<i64>>(3)?.is_some();
            snapshot.position = position as u64;
            if part == COUNT_OF_PARTS {
                count = bytes.first_chunk().map(|count| u64::from_be_bytes(*count));
            } else {
                snapshot.parts.push(bytes.to_vec());
            }
            next = part + 1;
        }
        if has_checksums && count != Some(snapshot.parts.len() as u64) {
            return Err(Corruption::MissingSnapshotPart.into());
        }
        Ok(snapshot)
    }

    /// Replaces the snapshot with one at `position`, and lets go of the commits that neither it nor the accounts need.
    /// Returns its size.
    pub async fn save_snapshot(
        &mut self,
        position: u64,
        accounted: u64,
        pieces: impl Iterator<Item = SnapshotPiece>,
    ) -> Result<usize, Error> {
        self.connection.set_timeout(SNAPSHOT_TIMEOUT);
        let replaced = self.replace_snapshot(position, accounted, pieces).await;
        self.connection.set_timeout(TIMEOUT);
        replaced
    }

    async fn replace_snapshot(
        &mut self,
        position: u64,
        accounted: u64,
        pieces: impl Iterator<Item = SnapshotPiece>,
    ) -> Result<usize, Error> {
        let mut transaction = self.connection.begin().await?;
        let mut size = 0;
        let keep_from = position.min(accounted) as i64;
        transaction.execute("DELETE FROM journal WHERE position < ?", &values![keep_from]).await?;
        transaction.execute("DELETE FROM snapshot", &[]).await?;
        let mut parts = 0;
        for piece in pieces {
            match piece {
                SnapshotPiece::Part(bytes) => {
                    size += bytes.len();
                    write_part(&mut transaction, parts, position, &bytes).await?;
                    parts += 1;
                }
                SnapshotPiece::Unused(blobs) => remove_blobs(&mut transaction, &blobs).await?,
            }
        }
        write_part(&mut transaction, COUNT_OF_PARTS, position, &parts.to_be_bytes()).await?;
        transaction.commit().await?;
        Ok(size)
    }

    /// The commits after `position`, up to a few megabytes of them.
    pub async fn after(&mut self, position: u64) -> Result<Vec<StoredCommit>, Error> {
        read_commits(&mut self.connection, position).await
    }

    pub async fn follower(&self) -> Result<Follower, Error> {
        Ok(Follower(self.database.reader()))
    }

    pub async fn blob_sizes(&mut self) -> Result<Vec<(BlobId, u64)>, Error> {
        let rows = self.connection.rows("SELECT id, LENGTH(bytes) FROM blobs", &[]).await?;
        rows.iter().map(|row| Ok((BlobId(row.get(0)?), row.get::<i64>(1)? as u64))).collect()
    }

    pub async fn blob(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        let row = self.connection.row("SELECT bytes FROM blobs WHERE id = ?", &values![&id.0]).await?;
        match row.ok_or(Corruption::MissingBlob)?.get::<Vec<u8>>(0) {
            Ok(bytes) if digest(&SHA256, &bytes).as_ref() == id.0 => Ok(bytes),
            _ => Err(Corruption::Blob.into()),
        }
    }

    pub async fn outcome(&mut self, id: JobId) -> Result<Option<Outcome>, Error> {
        let key = id.0 as i64;
        let sql = "SELECT record, checksum FROM outcomes WHERE id = ?";
        let Some(row) = self.connection.row(sql, &values![key]).await? else { return Ok(None) };
        let record = verified_bytes(&row, 0, &[key]).ok_or(Corruption::Outcome(id))?;
        Ok(Some(Outcome { id, ..Outcome::decode(record)? }))
    }

    /// The job that this token submitted, if it has left memory.
    pub async fn submitted_by(&mut self, uid: Uid, token: Token) -> Result<Option<JobId>, Error> {
        let sql = "SELECT id FROM outcomes WHERE token = ? AND uid = ?";
        let found = self.connection.integer(sql, &values![token.to_bytes().to_vec(), uid.0]).await?;
        let Some(id) = found else { return Ok(None) };
        Ok(self.outcome(JobId(id as u64)).await?.map(|outcome| outcome.id))
    }
}

impl Follower {
    /// As [`Journal::after`].
    pub async fn after(&mut self, position: u64) -> Result<Vec<StoredCommit>, Error> {
        read_commits(&mut self.0, position).await
    }
}

/// Fails for a damaged commit or part of the snapshot. The row has all of its table's columns.
pub(crate) fn verify(table: &str, row: &Row) -> Result<(), Error> {
    let key: Vec<i64> = match (table, row.0.len()) {
        ("journal", 3) => vec![row.get(0)?],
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

async fn remove_blobs(connection: &mut Connection, blobs: &[BlobId]) -> Result<(), Error> {
    for ids in blobs.chunks(256) {
        let sql = format!("DELETE FROM blobs WHERE id IN ({})", vec!["?"; ids.len()].join(","));
        let ids: Vec<Value> = ids.iter().map(|id| Value::from(&id.0)).collect();
        connection.execute(&sql, &ids).await?;
    }
    Ok(())
}

async fn write_part(connection: &mut Connection, part: i64, position: u64, bytes: &[u8]) -> Result<(), Error> {
    let position = position as i64;
    PARTS.run(connection, &values![part, position, bytes, checksum(&[part, position], bytes)]).await
}

async fn write_commit(connection: &mut Connection, last: u64, commit: &Commit) -> Result<(), Error> {
    let blobs: Vec<Value> = commit.blobs.iter().flat_map(|(id, bytes)| values![&id.0, &bytes[..]]).collect();
    let mut outcomes = Vec::new();
    for outcome in &commit.outcomes {
        let token = outcome.token.map(|token| token.to_bytes().to_vec());
        let id = outcome.id.0 as i64;
        // These rows are kept for good, so the record does not repeat the key.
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

async fn read_commits(connection: &mut Connection, position: u64) -> Result<Vec<StoredCommit>, Error> {
    let count = match connection.dialect() {
        Dialect::Sqlite => PAGE_COMMITS,
        Dialect::MariaDb | Dialect::Postgres => commits_in_page(connection, position).await?,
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
    connection.each(sql, &values![position as i64, count as i64], &mut take).await?;
    Ok(commits)
}

/// A server sends all that was asked for, whether or not it is read, so it is asked for the sizes first.
async fn commits_in_page(connection: &mut Connection, after: u64) -> Result<usize, Error> {
    let sql = "SELECT LENGTH(facts) FROM journal WHERE position > ? ORDER BY position LIMIT ?";
    let sizes = connection.rows(sql, &values![after as i64, PAGE_COMMITS as i64]).await?;
    let mut bytes = 0;
    for (index, size) in sizes.iter().enumerate() {
        bytes += size.get::<i64>(0)? as usize;
        if bytes >= PAGE_BYTES {
            return Ok(index + 1);
        }
    }
    Ok(sizes.len())
}
