//! The state and the journal, kept as one: facts are applied as they are staged, and if their commit fails the state
//! is made again from what the journal really holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use model::{BlobId, Fact, Facts, JobId, Payload, fact::Event};
use prost::Message;
use scheduler::State;
use store::journal::{Commit, Journal, Snapshot};
use store::{Database, Lease};
use tokio::sync::watch;

use crate::blobs::{Blob, Blobs, Contents};
use crate::{Error, snapshot};

/// A row of facts, or a part of a snapshot, is closed once it has this many bytes.
pub const PART_BYTES: usize = 1 << 20;
/// A snapshot is taken once the journal has grown by this much, or by the last snapshot's size if that is more.
const SNAPSHOT_AFTER_BYTES: usize = 8 << 20;

pub struct Ledger {
    state: State,
    pub journal: Journal,
    blobs: Blobs,
    staged: Commit,
    bytes_since_snapshot: usize,
    snapshot_bytes: usize,
    /// The last commit's position, for the link to dbd.
    pub head: watch::Sender<u64>,
    /// How far dbd has come.
    pub accounted: Arc<AtomicU64>,
}

impl Ledger {
    pub async fn open(database: &Database, lease: &Lease) -> Result<Self, Error> {
        let mut ledger = Self {
            state: State::default(),
            journal: Journal::under(database, lease).await?,
            blobs: Blobs::default(),
            staged: Commit::default(),
            bytes_since_snapshot: 0,
            snapshot_bytes: 0,
            head: watch::Sender::new(0),
            accounted: Arc::default(),
        };
        ledger.replay().await?;
        Ok(ledger)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn position(&self) -> u64 {
        self.journal.position()
    }

    pub fn has_staged(&self) -> bool {
        !self.staged.rows.is_empty()
    }

    async fn replay(&mut self) -> Result<(), Error> {
        // Or two of them would be in memory at once.
        self.state = State::default();
        let Snapshot { mut position, parts } = self.journal.snapshot().await?;
        let damaged =
            |position: u64, cause: &dyn std::fmt::Display| Error::Damaged { position, cause: cause.to_string() };
        (self.snapshot_bytes, self.bytes_since_snapshot) = (parts.iter().map(Vec::len).sum(), 0);
        self.state = snapshot::restore(parts).map_err(|cause| damaged(position, &cause))?;
        let end = self.journal.find_end().await?;
        while position < end {
            for (next, facts) in self.journal.after(position).await? {
                position += 1;
                if next != position {
                    return Err(damaged(position, &"the commit is missing"));
                }
                self.bytes_since_snapshot += facts.len();
                for fact in Facts::decode(&facts[..]).map_err(|cause| damaged(position, &cause))?.facts {
                    if !is_known(&fact) {
                        return Err(damaged(
                            position,
                            &"a later release wrote it, and only such a release can read it",
                        ));
                    }
                    scheduler::apply(&mut self.state, &fact);
                }
            }
        }
        self.blobs.stored = self.journal.blob_ids().await?.into_iter().collect();
        self.head.send_replace(end);
        Ok(())
    }

    /// The fact shows in the state at once, but nothing may be said or done about it before [`Ledger::commit`].
    pub fn stage(&mut self, fact: &Fact) {
        if let Some(Event::Forgotten(id)) = fact.event {
            self.staged.outcomes.extend(self.state.outcomes_of(id));
        }
        scheduler::apply(&mut self.state, fact);
        if self.staged.rows.last().is_none_or(|row| row.len() >= PART_BYTES) {
            self.staged.rows.push(Vec::new());
        }
        if let Some(row) = self.staged.rows.last_mut() {
            // Field 1 of `Facts`, once more.
            prost::encoding::message::encode(1, fact, row);
        }
    }

    /// Of a job that has been forgotten, in this batch or before.
    pub async fn outcome(&mut self, id: JobId) -> Result<Option<model::Outcome>, store::Error> {
        match self.staged.outcomes.iter().rfind(|outcome| outcome.id == id) {
            Some(outcome) => Ok(Some(outcome.clone())),
            None => self.journal.outcome(id).await,
        }
    }

    pub fn stage_blobs(&mut self, blobs: Vec<Blob>) {
        self.staged.blobs.extend(blobs.into_iter().filter(|(id, _)| self.blobs.stored.insert(id.clone())));
    }

    /// The inner error means that nothing staged has happened. The outer one ends the term: there is no telling what
    /// the journal holds until it is opened under a new lease.
    pub async fn commit(&mut self) -> Result<Result<(), store::Error>, Error> {
        let commit = std::mem::take(&mut self.staged);
        if commit.rows.is_empty() {
            return Ok(Ok(()));
        }
        let before = self.journal.position();
        if let Err(error) = self.journal.commit(&commit).await {
            if error.is_passing() && !matches!(error, store::Error::Full) {
                return Err(error.into());
            }
            self.replay().await?;
            // A commit that reported a failure may be there all the same.
            return Ok(if self.journal.position() > before { Ok(()) } else { Err(error) });
        }
        self.bytes_since_snapshot += commit.rows.iter().map(Vec::len).sum::<usize>();
        self.bytes_since_snapshot += commit.blobs.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        commit.blobs.into_iter().for_each(|blob| self.blobs.cache(blob));
        self.head.send_replace(self.journal.position());
        Ok(Ok(()))
    }

    pub async fn blob(&mut self, id: &BlobId) -> Result<Arc<[u8]>, store::Error> {
        if let Some(bytes) = self.blobs.cached(id) {
            return Ok(bytes);
        }
        let bytes: Arc<[u8]> = self.journal.blob(id).await?.into();
        self.blobs.cache((id.clone(), bytes.clone()));
        Ok(bytes)
    }

    pub async fn contents(&mut self, payload: &Payload) -> Result<Contents, store::Error> {
        let script = match &payload.script {
            Some(id) => Some(self.blob(id).await?),
            None => None,
        };
        Ok(Contents {
            script,
            environment: self.blob(&payload.environment).await?,
            invocation: self.blob(&payload.invocation).await?,
        })
    }

    /// With nothing staged: gives back memory, and takes a snapshot if one is due. A failure of that loses nothing, as
    /// the journal is still whole.
    pub async fn tidy(&mut self) {
        self.state.tidy();
        if self.bytes_since_snapshot >= SNAPSHOT_AFTER_BYTES.max(self.snapshot_bytes)
            && let Err(error) = self.snapshot(JobId(0)).await
        {
            tracing::warn!("cannot take a snapshot: {error}");
        }
    }

    /// Whoever starts from it gives out no id below `next_job`.
    pub async fn snapshot(&mut self, next_job: JobId) -> Result<(), store::Error> {
        self.bytes_since_snapshot = 0;
        let mut head = self.state.head();
        head.next_job = head.next_job.max(next_job);
        let (position, accounted) = (self.journal.position(), self.accounted.load(Ordering::Relaxed));
        let pieces = snapshot::pieces(&head, &self.state, &mut self.blobs.stored);
        self.snapshot_bytes = self.journal.save_snapshot(position, accounted, pieces).await?;
        tracing::info!(position, bytes = self.snapshot_bytes, "took a snapshot");
        Ok(())
    }
}

/// Passing over a fact from a later release would quietly give another state than the one that it acted on.
fn is_known(fact: &Fact) -> bool {
    match &fact.event {
        Some(Event::Job(fact)) => fact.change.is_some(),
        Some(Event::Node(fact)) => fact.change.is_some(),
        event => event.is_some(),
    }
}
