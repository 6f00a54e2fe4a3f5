//! Keeps a large description once for all the rows that have it, so that one `sbatch` cannot fill the accounts.

use std::collections::{BTreeMap, BTreeSet};

use model::{Job, JobId, JobIdentity, SharedSpec};
use proto::Message;

use super::{Attempt, list, signed};
use crate::checksum::checksum;
use crate::sql::{Connection, Insert, Row};
use crate::{Error, values};

/// A description of up to this size stays in each row, where it is read with no second query.
const SMALL_BYTES: usize = 1024;

static DESCRIPTIONS: Insert = Insert::new("descriptions", "journal family digest record");

/// Those of one journal that have been read or written for one batch of rows.
pub(super) struct Descriptions {
    journal: i64,
    read: BTreeMap<(JobId, i64), SharedSpec>,
    /// Digests, by the description's address. It is held, so that no other can get that address.
    written: BTreeMap<(JobId, usize), (i64, SharedSpec)>,
}

impl Descriptions {
    pub fn of(journal: i64) -> Self {
        Self { journal, read: BTreeMap::new(), written: BTreeMap::new() }
    }

    /// The digest under which the job's description is now stored, unless it belongs in the job's own row.
    pub async fn store(&mut self, connection: &mut Connection, job: &Job) -> Result<Option<i64>, Error> {
        if job.spec.encoded_len() <= SMALL_BYTES || !(job.has_siblings() || job.attempt > 0) {
            return Ok(None);
        }
        let key = (job.family(), job.spec.address());
        if let Some((digest, _)) = self.written.get(&key) {
            return Ok(Some(*digest));
        }
        let family = signed(job.family().0);
        let record = job.spec.encode_to_vec();
        let digest = checksum(&[], &record);
        let sql = "SELECT 1 FROM descriptions WHERE journal = ? AND family = ? AND digest = ?";
        if connection.row(sql, &values![self.journal, family, digest]).await?.is_none() {
            DESCRIPTIONS.run(connection, &values![self.journal, family, digest, record]).await?;
        }
        self.written.insert(key, (digest, job.spec.clone()));
        Ok(Some(digest))
    }

    /// As [`Attempt::read`], with the description wherever it is kept.
    pub async fn attempt(&mut self, connection: &mut Connection, row: &Row) -> Result<Attempt, Error> {
        let mut attempt = Attempt::read(row)?;
        let Some(digest) = Attempt::description(row)? else { return Ok(attempt) };
        let family = attempt.job.family();
        if let Some(spec) = self.read.get(&(family, digest)) {
            attempt.job.spec = spec.clone();
            return Ok(attempt);
        }
        let sql = "SELECT record FROM descriptions WHERE journal = ? AND family = ? AND digest = ?";
        let found = connection.row(sql, &values![self.journal, signed(family.0), digest]).await?;
        let found = found.ok_or(Error::MissingDescription(family))?;
        attempt.job.spec = SharedSpec::decode(found.get::<&[u8]>(0)?)?;
        self.read.insert((family, digest), attempt.job.spec.clone());
        Ok(attempt)
    }
}

/// Removes the descriptions of those of these jobs and arrays that have no row left.
pub(super) async fn remove_unused(
    connection: &mut Connection,
    journal: i64,
    families: BTreeSet<i64>,
) -> Result<(), Error> {
    let families = list(families);
    let sql = format!(
        "DELETE FROM descriptions WHERE journal = {journal} AND family IN ({families}) AND NOT EXISTS \
         (SELECT 1 FROM jobs WHERE jobs.journal = {journal} AND jobs.family = descriptions.family)"
    );
    connection.execute(&sql, &[]).await.map(drop)
}
