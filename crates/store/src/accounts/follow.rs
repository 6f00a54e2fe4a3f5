//! Turns a journal's facts into rows. The cursor moves in the transaction that writes them, so none is applied twice.

use std::collections::{BTreeMap, BTreeSet};

use model::{ArrayPart, Ending, Event, Fact, Job, JobChange, JobFact, JobId, JobState, Split, Step, Time};
use proto::Message;

use super::costs::{self, Runs};
use super::descriptions::Descriptions;
use super::write::{self, EndedStep};
use super::{Accounts, Attempt, Journal, audit, journals, list, signed};
use crate::sql::Connection;
use crate::{Error, values};

/// Once this much has been taken into memory, it is written and let go.
const MAX_MEMORY_BYTES: usize = 16 << 20;
/// What a record takes in memory beyond its encoded size, roughly.
const RECORD_OVERHEAD_BYTES: usize = 1536;
/// With a job that is not in memory, those that this many following facts name are read too, if they are small.
const LOOK_AHEAD_FACTS: usize = 256;
const LOOK_AHEAD_JOB_BYTES: usize = 16 << 10;

/// Commits that follow one another, and are applied in one transaction.
#[derive(Debug, Default)]
pub struct Batch {
    pub facts: Vec<Fact>,
    /// The size of the facts as they were encoded, which bounds what they can add to the jobs that stay in memory.
    pub bytes: usize,
    /// Of the last commit.
    pub position: u64,
}

/// Follows one journal into the accounts.
#[derive(Debug)]
pub struct Follower {
    journal: Journal,
    /// The tables have this as its cluster's journal.
    registered: bool,
    is_stale: bool,
    warned: bool,
    /// The last attempts of the jobs that more facts are expected about.
    open: BTreeMap<JobId, Attempt>,
    changed: BTreeSet<JobId>,
    superseded: Vec<Attempt>,
    /// The rows of waiting tasks whose last has taken another id.
    renumbered: Vec<(JobId, u32)>,
    steps: Vec<EndedStep>,
    runs: Runs,
    /// An upper bound on the bytes that all of these take.
    memory_bytes: usize,
}

impl Accounts {
    /// Writes nothing. A journal that is new to the accounts is followed from its beginning.
    pub async fn follow(&mut self, cluster: &str, id: &str) -> Result<Follower, Error> {
        let journals = self.journals().await?;
        let known = journals.iter().find(|journal| journal.cluster == cluster && journal.id == id);
        let number = journals.iter().map(|journal| journal.number).max().unwrap_or(0) + 1;
        let new = || Journal::new(number, cluster, id);
        Ok(Follower {
            journal: known.cloned().unwrap_or_else(new),
            registered: known.is_some_and(|journal| journal.replaced.is_none()),
            is_stale: false,
            warned: false,
            open: BTreeMap::new(),
            changed: BTreeSet::new(),
            superseded: Vec::new(),
            renumbered: Vec::new(),
            steps: Vec::new(),
            runs: Runs::default(),
            memory_bytes: 0,
        })
    }

    /// Applies the commits after the cursor: all of them, or on failure none.
    pub async fn apply(&mut self, follower: &mut Follower, batch: &Batch, now: Time) -> Result<(), Error> {
        if follower.registered && batch.position == follower.position() {
            return Ok(());
        }
        let _turn = if follower.registered { None } else { Some(journals::ENTERING.lock().await) };
        let result = follower.transact(&mut self.connection, batch, now).await;
        if result.is_ok() {
            follower.journal.followed = batch.position;
            follower.registered = true;
            follower.memory_bytes += batch.bytes;
        } else {
            follower.clear_memory();
        }
        self.roll_back_on_error(result).await
    }
}

fn job_of(fact: &Fact) -> Option<JobId> {
    match &fact.event {
        Event::Split(split) => Some(split.from),
        Event::Job(fact) => Some(fact.id),
        _ => None,
    }
}

impl Follower {
    /// Every commit up to this one is in the accounts.
    pub fn position(&self) -> u64 {
        self.journal.followed
    }

    /// Has the next transaction record the id of the cluster, which is the key of its first CA.
    pub fn with_authority(mut self, authority: &[u8]) -> Self {
        if self.journal.authority.as_deref() != Some(authority) {
            self.journal.authority = Some(authority.to_vec());
            self.registered = false;
        }
        self
    }

    /// The cursor is not where this follower left it, as after a commit that seemed to fail or a restore from a backup.
    /// It will apply nothing more: follow the journal anew.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    async fn transact(&mut self, connection: &mut Connection, batch: &Batch, now: Time) -> Result<(), Error> {
        let mut transaction = connection.begin().await?;
        if !self.registered {
            self.journal.number = journals::register(&mut transaction, &self.journal, now).await?;
        }
        self.move_cursor(&mut transaction, batch.position, batch.facts.last().map(|fact| fact.at)).await?;
        costs::follow(&mut transaction, self.journal.number, &batch.facts).await?;
        audit::follow(&mut transaction, self.journal.number, &batch.facts).await?;
        for (index, fact) in batch.facts.iter().enumerate() {
            // It changes nothing in the accounts, and may come days after its job has ended and been archived.
            if let Event::Job(JobFact { change: JobChange::Logged(_), .. }) = fact.event {
                continue;
            }
            if self.memory_bytes > MAX_MEMORY_BYTES {
                self.write(&mut transaction).await?;
                self.clear_memory();
            }
            if let Event::Configured(policy) = &fact.event {
                journals::configure(&mut transaction, &self.journal.cluster, policy).await?;
            }
            if let Some(id) = job_of(fact).filter(|id| !self.open.contains_key(id)) {
                self.load(&mut transaction, id, &batch.facts[index..]).await?;
            }
            if let Event::Split(split) = &fact.event
                && !self.open.contains_key(&split.from)
            {
                self.restore_waiting_tasks(&mut transaction, split).await?;
            }
            if self.apply_fact(fact).is_none() {
                self.warn_of_unknown_job(fact);
            }
        }
        self.write(&mut transaction).await?;
        transaction.commit().await
    }

    fn warn_of_unknown_job(&mut self, fact: &Fact) {
        if !self.warned {
            self.warned = true;
            tracing::warn!(
                job = job_of(fact).map(|id| id.0),
                "the journal no longer has the submission of some jobs, and the accounts leave them out"
            );
        }
    }

    /// Comes first in the transaction, and so waits for any earlier one whose outcome is still in doubt.
    async fn move_cursor(
        &mut self,
        connection: &mut Connection,
        to: u64,
        last_fact_at: Option<Time>,
    ) -> Result<(), Error> {
        let sql = "UPDATE journals SET followed = ?, heard = COALESCE(?, heard) WHERE number = ? AND followed = ?";
        let values = values![signed(to), last_fact_at.map(|at| at.0), self.journal.number, signed(self.position())];
        self.is_stale = connection.execute(sql, &values).await? == 0;
        if self.is_stale {
            return Err(Error::CursorMoved);
        }
        Ok(())
    }

    async fn load(&mut self, connection: &mut Connection, id: JobId, coming: &[Fact]) -> Result<(), Error> {
        let ids = coming.iter().take(LOOK_AHEAD_FACTS).filter_map(job_of).filter(|id| !self.open.contains_key(id));
        let columns = Attempt::COLUMNS;
        let journal = self.journal.number;
        let ids = list(ids.map(|id| signed(id.0)));
        let sql = format!(
            "SELECT {columns} FROM jobs WHERE journal = {journal} AND job IN ({ids}) AND superseded = 0 \
             AND (job = {id} OR LENGTH(record) + COALESCE(description_bytes, 0) < {LOOK_AHEAD_JOB_BYTES})"
        );
        let mut descriptions = Descriptions::of(journal);
        for row in connection.rows(&sql, &[]).await? {
            match descriptions.attempt(connection, &row).await {
                Ok(attempt) => {
                    self.keep(attempt);
                }
                // Failing would hold up every other job's accounts for good.
                Err(error @ Error::Damaged(_)) => tracing::error!("{error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// A journal from a backup may start tasks of an array whose waiting row has gone. Any other row describes them.
    async fn restore_waiting_tasks(&mut self, connection: &mut Connection, split: &Split) -> Result<(), Error> {
        self.write(connection).await?;
        let sql = format!("SELECT {} FROM jobs WHERE journal = ? AND family = ? LIMIT 1", Attempt::COLUMNS);
        let Some(row) = connection.row(&sql, &values![self.journal.number, signed(split.from.0)]).await? else {
            return Ok(());
        };
        let Job { uid, gid, spec, array, submitted, .. } =
            Descriptions::of(self.journal.number).attempt(connection, &row).await?.job;
        let array = array.map(|array| ArrayPart { tasks: split.tasks.clone(), ..array });
        self.keep(Attempt::of(Job { id: split.from, uid, gid, spec, array, submitted, ..Job::default() }));
        Ok(())
    }

    fn keep(&mut self, attempt: Attempt) -> JobId {
        let id = attempt.job.id;
        self.memory_bytes += attempt.job.encoded_len() + RECORD_OVERHEAD_BYTES;
        self.open.insert(id, attempt);
        id
    }

    /// `None` if it is about a job that the accounts do not know.
    fn apply_fact(&mut self, fact: &Fact) -> Option<()> {
        let id = match &fact.event {
            Event::Submitted(job) => self.keep(Attempt::of((**job).clone())),
            Event::Split(split) => self.split(split)?,
            Event::Job(model::JobFact { id, change }) => self.change(*id, change, fact.at)?,
            _ => return Some(()),
        };
        self.changed.insert(id);
        Some(())
    }

    fn split(&mut self, split: &Split) -> Option<JobId> {
        let mut rest = self.open.remove(&split.from)?;
        if let Some(part) = rest.job.split(split) {
            let id = self.keep(Attempt::of(part));
            self.changed.insert(id);
        }
        let id = rest.job.id;
        if id != split.from {
            self.renumbered.push((split.from, rest.job.attempt));
        }
        self.open.insert(id, rest);
        Some(id)
    }

    fn change(&mut self, id: JobId, change: &JobChange, at: Time) -> Option<JobId> {
        let attempt = self.open.get_mut(&id)?;
        if let JobChange::Requeued(_) = change {
            let mut old = std::mem::replace(attempt, Attempt::of(attempt.job.clone()));
            if old.job.ending().is_none() {
                old.job.phase.end(Ending { state: JobState::Requeued, at, ..Ending::default() });
            }
            old.superseded = true;
            self.runs.note(&old.job, change);
            self.memory_bytes += old.job.encoded_len() + RECORD_OVERHEAD_BYTES;
            self.superseded.push(old);
        }
        if let Some(mut step) = attempt.job.apply(change, at) {
            drop_step_tokens(&mut step);
            attempt.add_ended_step(&step);
            self.memory_bytes += RECORD_OVERHEAD_BYTES;
            self.steps.push(EndedStep { job: id, attempt: attempt.job.attempt, step });
        }
        self.runs.note(&attempt.job, change);
        Some(id)
    }

    async fn write(&mut self, connection: &mut Connection) -> Result<(), Error> {
        let changed = std::mem::take(&mut self.changed);
        for id in &changed {
            if let Some(open) = self.open.get_mut(id) {
                drop_tokens(&mut open.job);
            }
        }
        for old in &mut self.superseded {
            drop_tokens(&mut old.job);
        }
        let rows: Vec<&Attempt> =
            self.superseded.iter().chain(changed.iter().filter_map(|id| self.open.get(id))).collect();
        write::jobs(connection, self.journal.number, &rows).await?;
        for (job, attempt) in std::mem::take(&mut self.renumbered) {
            let sql = "DELETE FROM jobs WHERE journal = ? AND job = ? AND attempt = ?";
            connection.execute(sql, &values![self.journal.number, signed(job.0), attempt]).await?;
        }
        write::steps(connection, self.journal.number, &self.steps).await?;
        self.runs.write(connection, self.journal.number).await?;
        self.superseded = Vec::new();
        self.steps = Vec::new();
        for id in changed {
            if self.open.get(&id).is_some_and(|open| open.job.is_over()) {
                self.open.remove(&id);
            }
        }
        Ok(())
    }

    fn clear_memory(&mut self) {
        self.open = BTreeMap::new();
        self.changed = BTreeSet::new();
        self.runs = Runs::default();
        self.superseded = Vec::new();
        self.steps = Vec::new();
        self.memory_bytes = 0;
        self.renumbered.clear();
    }
}

/// Tokens, the names of blobs and the progress of a log mean nothing outside the journal.
fn drop_tokens(job: &mut Job) {
    job.token = None;
    job.order_token = None;
    job.payload_ids = None;
    job.last_logged = None;
    job.phase.change_run(|run| {
        for step in &mut run.progress.steps {
            drop_step_tokens(step);
        }
    });
}

fn drop_step_tokens(step: &mut Step) {
    step.token = None;
    step.payload_ids = None;
}
