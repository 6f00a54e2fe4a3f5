//! The files that travel with jobs, as chunks named by their SHA-256. It is on the journal's server, so that a standby
//! has it, or else in an SQLite file of its own, so that no upload holds up a commit.
//!
//! A bundle is a job's inputs, or an attempt's outputs, and links to its chunks. A user's equal chunks are stored once.
//! Nothing is shared between users, so nobody can learn what another has stored.

use std::collections::BTreeMap;
use std::path::PathBuf;

use model::{BlobId, JobId, Time, Token, Uid};

use crate::sql::{Connection, Dialect, Insert};
use crate::{Contents, Database, Error, Lease, Location, Schema, values};

const FORMAT_1: &str = "
    CREATE TABLE spool_bundles (
        uid BIGINT NOT NULL, name VARCHAR(64) NOT NULL, touched BIGINT NOT NULL, over_quota BIGINT NOT NULL, record BLOB,
        PRIMARY KEY (uid, name));
    CREATE TABLE spool_chunks (
        uid BIGINT NOT NULL, id VARBINARY(32) NOT NULL, size BIGINT NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (uid, id));
    CREATE TABLE spool_links (
        uid BIGINT NOT NULL, bundle VARCHAR(64) NOT NULL, id VARBINARY(32) NOT NULL, PRIMARY KEY (uid, bundle, id));
    CREATE INDEX spool_links_by_chunk ON spool_links (uid, id);
";

pub static SCHEMA: Schema = Schema { name: "spool", migrations: &[FORMAT_1] };

static BUNDLES: Insert = Insert::new("spool_bundles", "uid name touched over_quota");
static CHUNKS: Insert = Insert::new("spool_chunks", "uid id size bytes");
static LINKS: Insert = Insert::new("spool_links", "uid bundle id");

/// What a bundle, a chunk beside its bytes, and a link count for.
const ROW_BYTES: u64 = 256;
/// How far outputs may pass the quota where nothing watches the disk, which the journal is on too.
const PAST_QUOTA_ON_A_SERVER: u64 = 100 << 30;
/// The chunks that are removed in one transaction.
const REMOVED_AT_ONCE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bundle {
    Inputs(Token),
    Outputs(JobId, u32),
}

impl Bundle {
    fn name(self) -> String {
        match self {
            Self::Inputs(token) => format!("in-{:032x}", u128::from_be_bytes(token.to_bytes())),
            Self::Outputs(job, attempt) => format!("out-{job}-{attempt}"),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Some(match name.split('-').collect::<Vec<_>>()[..] {
            ["in", token] => Self::Inputs(Token::from_bytes(u128::from_str_radix(token, 16).ok()?.to_be_bytes())),
            ["out", job, attempt] => Self::Outputs(JobId(job.parse().ok()?), attempt.parse().ok()?),
            _ => return None,
        })
    }
}

/// A chunk that is to be part of a bundle.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub uid: Uid,
    pub bundle: Bundle,
    pub id: &'a BlobId,
    /// Nothing to ask whether the user has it in the spool already.
    pub content: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Put {
    Stored,
    /// Offer it again with its content.
    Unknown,
    OverQuota,
}

/// What the spool has already of an offer.
struct Presence {
    is_linked: bool,
    has_chunk: bool,
    /// None if the bundle is new.
    was_over_quota: Option<bool>,
}

pub struct Spool {
    connection: Connection,
    /// The bytes that each user has, once they have been counted. A user is left out while a write is in doubt.
    used: BTreeMap<Uid, u64>,
}

/// Before the tables are made: SQLite is to give back the room of what is removed.
pub async fn prepare(database: &Database) -> Result<(), Error> {
    if database.location().dialect() == Dialect::Sqlite && database.contents().await? == Contents::Nothing {
        let mut connection = database.reader();
        connection.execute("PRAGMA auto_vacuum = FULL; VACUUM", &[]).await?;
        connection.close().await;
    }
    Ok(())
}

impl Spool {
    /// `lease` may be the journal's.
    pub async fn under(database: &Database, lease: &Lease) -> Result<Self, Error> {
        prepare(database).await?;
        Ok(Self { connection: database.open(lease).await?, used: BTreeMap::new() })
    }

    pub async fn close(self) {
        self.connection.close().await;
    }

    /// Unless a server has it.
    pub fn file(&self) -> Option<PathBuf> {
        match self.connection.location() {
            Location::File(path) => Some(path.clone()),
            Location::Server { .. } => None,
        }
    }

    pub async fn users(&mut self) -> Result<Vec<Uid>, Error> {
        let rows = self.connection.rows("SELECT DISTINCT uid FROM spool_bundles", &[]).await?;
        rows.iter().map(|row| Ok(Uid(row.get::<i64>(0)? as u32))).collect()
    }

    /// In order, each with when it was last added to.
    pub async fn bundles(&mut self, uid: Uid) -> Result<Vec<(Bundle, Time)>, Error> {
        let mut bundles = Vec::new();
        for row in
            self.connection.rows("SELECT name, touched FROM spool_bundles WHERE uid = ?", &values![uid.0]).await?
        {
            if let Some(bundle) = Bundle::named(row.get(0)?) {
                bundles.push((bundle, Time(row.get(1)?)));
            }
        }
        bundles.sort();
        Ok(bundles)
    }

    /// After a restore, so that nothing expires for the time that it lay in a backup.
    pub async fn touch_all(&mut self, now: Time) -> Result<(), Error> {
        self.connection.execute("UPDATE spool_bundles SET touched = ?", &values![now.0]).await.map(drop)
    }

    /// Its reader checks it against `id`.
    pub async fn get(&mut self, uid: Uid, bundle: Bundle, id: &BlobId) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT c.bytes FROM spool_links l JOIN spool_chunks c ON c.uid = l.uid AND c.id = l.id \
                   WHERE l.uid = ? AND l.bundle = ? AND l.id = ?";
        self.connection.row(sql, &values![uid.0, bundle.name(), &id.0]).await?.map(|row| row.get(0)).transpose()
    }

    /// For one that is damaged. The next upload of it mends every bundle that has it.
    pub async fn remove_chunk(&mut self, uid: Uid, id: &BlobId) -> Result<(), Error> {
        self.used.remove(&uid);
        let sql = "DELETE FROM spool_chunks WHERE uid = ? AND id = ?";
        self.connection.execute(sql, &values![uid.0, &id.0]).await.map(drop)
    }

    /// What [`Spool::seal`] was given.
    pub async fn record(&mut self, uid: Uid, bundle: Bundle) -> Result<Option<Vec<u8>>, Error> {
        let sql = "SELECT record FROM spool_bundles WHERE uid = ? AND name = ?";
        match self.connection.row(sql, &values![uid.0, bundle.name()]).await? {
            Some(row) => row.get(0),
            None => Ok(None),
        }
    }

    /// Marks outputs as whole. The first record stands.
    pub async fn seal(&mut self, uid: Uid, bundle: Bundle, record: &[u8]) -> Result<(), Error> {
        let sql = "UPDATE spool_bundles SET record = ? WHERE uid = ? AND name = ? AND record IS NULL";
        self.connection.execute(sql, &values![record, uid.0, bundle.name()]).await.map(drop)
    }

    pub async fn used(&mut self, uid: Uid) -> Result<u64, Error> {
        if let Some(used) = self.used.get(&uid) {
            return Ok(*used);
        }
        let mut used = 0;
        for (table, bytes) in [("spool_bundles", "0"), ("spool_chunks", "size"), ("spool_links", "0")] {
            let sql = format!("SELECT SUM({bytes} + {ROW_BYTES}) FROM {table} WHERE uid = ?");
            used += self.connection.integer(&sql, &values![uid.0]).await?.unwrap_or(0) as u64;
        }
        self.used.insert(uid, used);
        Ok(used)
    }

    /// Returns once it would survive a power cut. Outputs are work that is done, so one bundle of them at a time may
    /// take its user past the quota.
    pub async fn put(&mut self, offer: Offer<'_>, quota_bytes: u64, now: Time) -> Result<Put, Error> {
        let Offer { uid, bundle, id, content } = offer;
        let name = bundle.name();
        let Presence { is_linked, has_chunk, was_over_quota } = self.presence(uid, &name, id).await?;
        if is_linked {
            return Ok(Put::Stored);
        }
        if !has_chunk && content.is_none() {
            return Ok(Put::Unknown);
        }
        let new_content = content.filter(|_| !has_chunk);
        let is_new_bundle = was_over_quota.is_none();
        let rows = 1 + u64::from(is_new_bundle) + u64::from(new_content.is_some());
        let used = self.used(uid).await? + rows * ROW_BYTES + new_content.map_or(0, |content| content.len() as u64);
        if self.file().is_none() && used > quota_bytes.saturating_add(PAST_QUOTA_ON_A_SERVER) {
            return Ok(Put::OverQuota);
        }
        let is_over_quota = was_over_quota == Some(true) || used > quota_bytes;
        if is_over_quota && was_over_quota != Some(true) && !self.may_pass_quota(uid, bundle).await? {
            return Ok(Put::OverQuota);
        }

        self.used.remove(&uid);
        let mut transaction = self.connection.begin().await?;
        if is_new_bundle {
            BUNDLES.run(&mut transaction, &values![uid.0, &name, now.0, is_over_quota]).await?;
        } else {
            let sql = "UPDATE spool_bundles SET touched = ?, over_quota = ? WHERE uid = ? AND name = ?";
            transaction.execute(sql, &values![now.0, is_over_quota, uid.0, &name]).await?;
        }
        if let Some(content) = new_content {
            CHUNKS.run(&mut transaction, &values![uid.0, &id.0, content.len() as i64, content]).await?;
        }
        LINKS.run(&mut transaction, &values![uid.0, &name, &id.0]).await?;
        transaction.commit().await?;
        self.used.insert(uid, used);
        Ok(Put::Stored)
    }

    async fn presence(&mut self, uid: Uid, bundle: &str, id: &BlobId) -> Result<Presence, Error> {
        let sql = "SELECT (SELECT COUNT(*) FROM spool_links WHERE uid = ? AND bundle = ? AND id = ?), \
                   (SELECT COUNT(*) FROM spool_chunks WHERE uid = ? AND id = ?), \
                   (SELECT over_quota FROM spool_bundles WHERE uid = ? AND name = ?)";
        let row = self.connection.row(sql, &values![uid.0, bundle, &id.0, uid.0, &id.0, uid.0, bundle]).await?;
        let row = row.ok_or(Error::NoCount)?;
        Ok(Presence { is_linked: row.get(0)?, has_chunk: row.get(1)?, was_over_quota: row.get(2)? })
    }

    async fn may_pass_quota(&mut self, uid: Uid, bundle: Bundle) -> Result<bool, Error> {
        let sql = "SELECT COUNT(*) FROM spool_bundles WHERE uid = ? AND over_quota = 1";
        Ok(matches!(bundle, Bundle::Outputs(..)) && self.connection.integer(sql, &values![uid.0]).await? == Some(0))
    }

    /// Removes a part of the bundle, so that nobody waits long for the spool. Says whether all of it is gone.
    pub async fn remove_some(&mut self, uid: Uid, bundle: Bundle) -> Result<bool, Error> {
        let name = bundle.name();
        let used = self.used.remove(&uid);
        let mut freed = 0;
        let mut transaction = self.connection.begin().await?;
        let sql = "SELECT l.id, c.size, (SELECT o.bundle FROM spool_links o WHERE o.uid = l.uid AND o.id = l.id \
                   AND o.bundle <> l.bundle LIMIT 1) \
                   FROM spool_links l LEFT JOIN spool_chunks c ON c.uid = l.uid AND c.id = l.id \
                   WHERE l.uid = ? AND l.bundle = ? LIMIT ?";
        let links = transaction.rows(sql, &values![uid.0, &name, REMOVED_AT_ONCE as i64]).await?;
        for link in &links {
            let id: &[u8] = link.get(0)?;
            let sql = "DELETE FROM spool_links WHERE uid = ? AND bundle = ? AND id = ?";
            transaction.execute(sql, &values![uid.0, &name, id]).await?;
            freed += ROW_BYTES;
            if link.get::<Option<&str>>(2)?.is_none() {
                transaction.execute("DELETE FROM spool_chunks WHERE uid = ? AND id = ?", &values![uid.0, id]).await?;
                freed += ROW_BYTES + link.get::<Option<i64>>(1)?.unwrap_or(0) as u64;
            }
        }
        let is_gone = links.len() < REMOVED_AT_ONCE;
        if is_gone {
            let sql = "DELETE FROM spool_bundles WHERE uid = ? AND name = ?";
            freed += ROW_BYTES * transaction.execute(sql, &values![uid.0, &name]).await?;
        } else {
            // What is half removed must not be taken for outputs that were kept.
            let sql = "UPDATE spool_bundles SET record = NULL WHERE uid = ? AND name = ?";
            transaction.execute(sql, &values![uid.0, &name]).await?;
        }
        transaction.commit().await?;
        if let Some(used) = used {
            self.used.insert(uid, used.saturating_sub(freed));
        }
        Ok(is_gone)
    }
}
