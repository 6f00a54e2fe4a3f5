//! The journals that the accounts have followed or loaded, and what they have said of their clusters.

use model::{Policy, Time};

use super::{Accounts, Attempt};
use crate::sql::Connection;
use crate::{Error, values};

/// How long a controller is taken to remember a job, while its journal has not said.
const DEFAULT_MIN_JOB_AGE_SECONDS: u64 = 86_400;

/// One journal of one cluster. Job ids mean something only within it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Journal {
    /// What the other tables know it by.
    pub number: i64,
    pub cluster: String,
    pub id: String,
    /// Every commit up to this position is in the accounts.
    pub followed: u64,
    /// When another journal took its place.
    pub replaced: Option<Time>,
    /// Whether the cluster's users see only their own jobs, if it has said.
    pub hides_jobs: Option<bool>,
    /// When an archive was last loaded into it.
    pub loaded: Option<Time>,
    /// For a cluster that is known only from archives, the one whose administrator loaded them.
    pub host: Option<String>,
    /// The CA of the controller that it was last followed from.
    pub authority: Option<Vec<u8>>,
    min_job_age_seconds: Option<u64>,
    last_fact_at: Option<Time>,
}

impl Journal {
    pub(super) fn new(number: i64, cluster: &str, id: &str) -> Self {
        Self { number, cluster: cluster.to_owned(), id: id.to_owned(), ..Self::default() }
    }

    /// When the attempt ended, if no fact can change it any more. A job that its controller still remembers may yet be
    /// requeued. That goes by the journal's time, as the accounts may be far behind the clock.
    pub fn final_end(&self, Attempt { job, superseded, .. }: &Attempt) -> Option<Time> {
        if self.replaced.is_some() {
            return job.ended().or(self.replaced);
        }
        let is_forgotten = |ended: &Time| {
            Some(ended.plus_seconds(self.min_job_age_seconds.unwrap_or(DEFAULT_MIN_JOB_AGE_SECONDS)))
                <= self.last_fact_at
        };
        job.ended().filter(|ended| (*superseded || job.is_over()) && is_forgotten(ended))
    }
}

impl Accounts {
    /// By cluster, and the one in use last.
    pub async fn journals(&mut self) -> Result<Vec<Journal>, Error> {
        let sql = "SELECT number, cluster, id, followed, replaced, hides_jobs, loaded, host, remembers, heard, \
                   authority FROM journals";
        let mut journals = Vec::new();
        for row in self.connection.rows(sql, &[]).await? {
            let time = |column| row.get::<Option<i64>>(column).map(|time| time.map(Time));
            journals.push(Journal {
                number: row.get(0)?,
                cluster: row.get(1)?,
                id: row.get(2)?,
                followed: row.get::<i64>(3)?.cast_unsigned(),
                replaced: time(4)?,
                hides_jobs: row.get(5)?,
                loaded: time(6)?,
                host: row.get(7)?,
                min_job_age_seconds: row.get::<Option<i64>>(8)?.map(i64::cast_unsigned),
                last_fact_at: time(9)?,
                authority: row.get(10)?,
            });
        }
        journals.sort_by_key(|each| (each.cluster.clone(), each.replaced.unwrap_or(Time::NEVER), each.number));
        Ok(journals)
    }
}

/// Held through each transaction that may [`enter`] a journal, so that two do not take the same number. The lease keeps
/// other processes out.
pub(super) static ENTERING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// The journal's number. One that is new gets a row, as replaced at `now`.
pub(super) async fn enter(connection: &mut Connection, cluster: &str, id: &str, now: Time) -> Result<i64, Error> {
    let known = "SELECT number FROM journals WHERE cluster = ? AND id = ?";
    if let Some(number) = connection.integer(known, &values![cluster, id]).await? {
        return Ok(number);
    }
    let number = connection.integer("SELECT MAX(number) FROM journals", &[]).await?.unwrap_or(0) + 1;
    let insert = "INSERT INTO journals (number, cluster, id, followed, replaced) VALUES (?, ?, ?, 0, ?)";
    connection.execute(insert, &values![number, cluster, id, now.0]).await?;
    Ok(number)
}

/// Makes it the cluster's journal, and returns its number.
pub(super) async fn register(connection: &mut Connection, journal: &Journal, now: Time) -> Result<i64, Error> {
    let Journal { cluster, id, authority, .. } = journal;
    let number = enter(connection, cluster, id, now).await?;
    let retire = "UPDATE journals SET replaced = ? WHERE cluster = ? AND replaced IS NULL AND number <> ?";
    if connection.execute(retire, &values![now.0, cluster, number]).await? > 0 {
        tracing::warn!(cluster, "the controller has a different journal; the jobs of the one before are kept");
    }
    let take = "UPDATE journals SET replaced = NULL, host = NULL, authority = ? WHERE number = ?";
    connection.execute(take, &values![authority.as_deref(), number]).await?;
    Ok(number)
}

/// What a cluster says now holds for its earlier journals too.
pub(super) async fn configure(connection: &mut Connection, cluster: &str, policy: &Policy) -> Result<(), Error> {
    let sql = "UPDATE journals SET hides_jobs = ?, remembers = ? WHERE cluster = ?";
    connection.execute(sql, &values![policy.has_private_history(), policy.min_job_age_seconds, cluster]).await.map(drop)
}
