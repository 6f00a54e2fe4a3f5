//! Turns a journal's facts into rows. The cursor moves in the transaction that writes them, so none is applied twice.

use std::collections::{BTreeMap, BTreeSet};

use model::{ArrayPart, Ending, Event, Fact, Job, JobChange, JobFact, JobId, JobState, Split, Step, Time};
use proto::Message;

use super::costs::{self, Runs};
use super::descriptions::Descriptions;
use super::write::{self, EndedStep};
use super::{Accounts, Attempt, Journal, journals, list, signed};
use crate::sql::Connection;
use crate::{Error, values};

/// Once this much has been taken into memory, it is written and let go.
const MEMORY: usize = 16 << 20;
/// What a record takes in memory beyond its encoded size, roughly.
const OVERHEAD: usize = 1536;
/// With a job that is not in memory, those that this many following facts name are read too, if they are this small.
const LOOK_AHEAD: (usize, usize) = (256, 16 << 10);

/// Follows one journal into the accounts.
#[derive(Debug)]
pub struct Follower {
    journal: Journal,
    /// The tables have this as its cluster's journal.
    registered: bool,
    astray: bool,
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
    weight: usize,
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
            astray: false,
            warned: false,
            open: BTreeMap::new(),
            changed: BTreeSet::new(),
            superseded: Vec::new(),
            renumbered: Vec::new(),
            steps: Vec::new(),
            runs: Runs::default(),
            weight: 0,
        })
    }

    /// Applies the facts of the commits after the cursor and up to `position`: all of them, or on failure none.
    pub async fn apply(
        &mut self,
        follower: &mut Follower,
        facts: &[Fact],
        position: u64,
        now: Time,
    ) -> Result<(), Error> {
        if follower.registered && position == follower.position() {
            return Ok(());
        }
        let _turn = if follower.registered { None } else { Some(journals::ENTERING.lock().await) };
        let result = follower.transact(&mut self.connection, facts, position, now).await;
        if result.is_ok() {
            (follower.journal.followed, follower.registered) = (position, true);
        } else {
            follower.forget();
        }
        self.concluded(result).await
    }
}

fn subject(fact: &Fact) -> Option<JobId> {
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

    /// Has the next transaction record the CA that the controller was known by.
    pub fn vouched_by(mut self, authority: &[u8]) -> Self {
        self.registered &= self.journal.authority.replace(authority.to_vec()).is_some_and(|known| known == authority);
        self
    }

    /// The cursor is not where this follower left it, as after a commit that seemed to fail or a restore from a backup.
    /// It will apply nothing more: follow the journal anew.
    pub fn is_astray(&self) -> bool {
        self.astray
    }

    async fn transact(
        &mut self,
        connection: &mut Connection,
        facts: &[Fact],
        position: u64,
        now: Time,
    ) -> Result<(), Error> {
        let mut transaction = connection.begin().await?;
        if !self.registered {
            self.journal.number = journals::register(&mut transaction, &self.journal, now).await?;
        }
        self.move_cursor(&mut transaction, position, facts.last().map(|fact| fact.at)).await?;
        costs::follow(&mut transaction, self.journal.number, facts).await?;
        for (index, fact) in facts.iter().enumerate() {
            if self.weight > MEMORY {
                self.write(&mut transaction).await?;
                self.forget();
            }
            if let Event::Configured(policy) = &fact.event {
                journals::configure(&mut transaction, &self.journal.cluster, policy).await?;
            }
            if let Some(id) = subject(fact).filter(|id| !self.open.contains_key(id)) {
                self.load(&mut transaction, id, &facts[index..]).await?;
            }
            if let Event::Split(split) = &fact.event
                && !self.open.contains_key(&split.from)
            {
                self.revive(&mut transaction, split).await?;
            }
            if self.take(fact).is_none() && !std::mem::replace(&mut self.warned, true) {
                tracing::warn!(
                    job = subject(fact).map(|id| id.0),
                    "the journal no longer has the submission of some jobs, and the accounts leave them out"
                );
            }
        }
        self.write(&mut transaction).await?;
        transaction.commit().await
    }

    /// Comes first in the transaction, and so waits for any earlier one whose outcome is still in doubt.
    async fn move_cursor(&mut self, connection: &mut Connection, to: u64, heard: Option<Time>) -> Result<(), Error> {
        let sql = "UPDATE journals SET followed = ?, heard = COALESCE(?, heard) WHERE number = ? AND followed = ?";
        let values = values![signed(to), heard.map(|at| at.0), self.journal.number, signed(self.position())];
        self.astray = connection.execute(sql, &values).await? == 0;
        if self.astray { Err(Error::Unexpected("the journal's cursor has moved".into())) } else { Ok(()) }
    }

    async fn load(&mut self, connection: &mut Connection, id: JobId, coming: &[Fact]) -> Result<(), Error> {
        let (count, small) = LOOK_AHEAD;
        let ids = coming.iter().take(count).filter_map(subject).filter(|id| !self.open.contains_key(id));
        let (columns, journal, ids) = (Attempt::COLUMNS, self.journal.number, list(ids.map(|id| signed(id.0))));
        let sql = format!(
            "SELECT {columns} FROM jobs WHERE journal = {journal} AND job IN ({ids}) AND superseded = 0 \
             AND (job = {id} OR LENGTH(record) + COALESCE(description_bytes, 0) < {small})"
        );
        let mut descriptions = Descriptions::of(journal);
        for row in connection.rows(&sql, &[]).await? {
            match descriptions.attempt(connection, &row).await {
                Ok(attempt) => _ = self.keep(attempt),
                // Failing would hold up every other job's accounts for good.
                Err(error @ Error::Damaged(_)) => tracing::error!("{error}"),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// A journal from a backup may start tasks of an array whose waiting row has gone. Any other row describes them.
    async fn revive(&mut self, connection: &mut Connection, split: &Split) -> Result<(), Error> {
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
        self.weight += attempt.job.encoded_len() + OVERHEAD;
        self.open.insert(id, attempt);
        id
    }

    /// `None` if it is about a job that the accounts do not know.
    fn take(&mut self, fact: &Fact) -> Option<()> {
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
        self.weight += JobFact { id, change: change.clone() }.encoded_len();
        if let JobChange::Requeued(_) = change {
            let mut old = std::mem::replace(attempt, Attempt::of(attempt.job.clone()));
            if old.job.ending().is_none() {
                old.job.phase.end(Ending { state: JobState::Requeued, at, ..Ending::default() });
            }
            old.superseded = true;
            self.runs.note(&old.job, change);
            self.weight += old.job.encoded_len() + OVERHEAD;
            self.superseded.push(old);
        }
        if let Some(mut step) = attempt.job.apply(change, at) {
            drop_step_tokens(&mut step);
            attempt.count(&step);
            self.weight += OVERHEAD;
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
        (self.superseded, self.steps) = (Vec::new(), Vec::new());
        for id in changed {
            if self.open.get(&id).is_some_and(|open| open.job.is_over()) {
                self.open.remove(&id);
            }
        }
        Ok(())
    }

    fn forget(&mut self) {
        (self.open, self.changed, self.runs) = (BTreeMap::new(), BTreeSet::new(), Runs::default());
        (self.superseded, self.steps, self.weight) = (Vec::new(), Vec::new(), 0);
        self.renumbered.clear();
    }
}

/// Tokens and the names of blobs mean nothing outside the journal.
fn drop_tokens(job: &mut Job) {
    job.token = None;
    job.order_token = None;
    job.payload_ids = None;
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
