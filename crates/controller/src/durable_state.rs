//! The state and the journal, kept as one: facts are applied as they are staged, and if their commit fails the state
//! is made again from what the journal really holds.

use std::path::PathBuf;
use std::sync::Arc;

use model::{BlobId, Event, Fact, JobId, PayloadIds, Time};
use scheduler::State;
use store::journal::{Commit, Journal};
use store::{Database, Lease, Location};

use crate::blobs::{Blob, Blobs, PayloadBytes};
use crate::error::Error;
use crate::quota::{Disk, Queued};
use crate::replica::Replica;
use crate::snapshot::{self, Snapshots, Stores};
use crate::standby::Followed;

/// A row of facts is closed once it has this many bytes.
const ROW_BYTES: usize = 1 << 20;
/// A commit earns the snapshots one more step for so many bytes, so that they keep up with any load.
const BYTES_FOR_A_STEP: usize = 32 << 10;

pub struct DurableState {
    replica: Replica,
    pub journal: Journal,
    blobs: Blobs,
    snapshots: Snapshots,
    /// The journal's file, unless a server has it.
    file: Option<PathBuf>,
    /// The space within that file that can be used again, as it was last measured.
    spare_bytes: u64,
    staged: Commit,
    /// Of the last commit, until the next tidying.
    fresh_bytes: usize,
}

pub enum CommitOutcome {
    Committed,
    /// Nothing that was staged has happened, and the state is back at the commit before.
    RolledBack(store::Error),
}

impl DurableState {
    pub async fn open(database: &Database, lease: &Lease, followed: Option<Followed>) -> Result<Self, Error> {
        let mut durable = Self::unread(database, lease).await?;
        if let Some(followed) = followed
            && let Some(replica) = followed.into_replica(&mut durable.journal.reader()).await
        {
            durable.replica = replica;
            durable.open_snapshots().await?;
        } else {
            durable.replay().await?;
        }
        Ok(durable)
    }

    /// As [`DurableState::open`], but stops before the first commit that is damaged or missing, and gives its position.
    pub async fn salvage(database: &Database, lease: &Lease) -> Result<(Self, Option<u64>), Error> {
        let mut durable = Self::unread(database, lease).await?;
        match durable.replay().await {
            Ok(()) => Ok((durable, None)),
            Err(Error::Damaged { position, .. }) => Ok((durable, Some(position))),
            Err(error) => Err(error),
        }
    }

    async fn unread(database: &Database, lease: &Lease) -> Result<Self, Error> {
        let file = match database.location() {
            Location::File(path) => Some(path.clone()),
            Location::Server { .. } => None,
        };
        Ok(Self {
            replica: Replica::new(State::new(proto::JOB_CODEC), 0),
            journal: Journal::under(database, lease).await?,
            blobs: Blobs::default(),
            snapshots: Snapshots::default(),
            file,
            spare_bytes: 0,
            staged: Commit::default(),
            fresh_bytes: 0,
        })
    }

    pub fn queued(&self) -> &Queued {
        &self.replica.queued
    }

    /// Nothing for a server's, or for a file system that has no fixed size.
    pub fn disk(&self) -> Option<Disk> {
        let free_bytes = crate::quota::free_bytes(self.file.as_ref()?)?.saturating_add(self.spare_bytes);
        Some(Disk { free_bytes, jobs: self.replica.state.job_count() })
    }

    /// It takes a query, so it is left until the disk alone seems too full. The figure holds until the next commit.
    pub async fn measure_spare_bytes(&mut self) {
        self.spare_bytes = self.journal.spare_bytes().await.unwrap_or(0);
    }

    pub fn state(&self) -> &State {
        &self.replica.state
    }

    pub fn position(&self) -> u64 {
        self.journal.position()
    }

    pub fn has_staged(&self) -> bool {
        !self.staged.rows.is_empty()
    }

    async fn replay(&mut self) -> Result<(), Error> {
        // Or two of them would be in memory at once.
        self.replica = Replica::new(State::new(proto::JOB_CODEC), 0);
        self.snapshots = Snapshots::default();
        self.blobs = Blobs::default();
        self.replica = snapshot::load(&mut self.journal.reader()).await?;
        self.journal.find_end().await?;
        let caught_up = self.replica.catch_up(&mut self.journal.reader()).await;
        self.open_snapshots().await?;
        caught_up
    }

    async fn open_snapshots(&mut self) -> Result<(), store::Error> {
        self.snapshots = Snapshots::open(&mut self.journal, &mut self.replica, self.file.is_none()).await?;
        Ok(())
    }

    /// As [`Journal::start_generation`].
    pub fn start_generation(&mut self, position: u64, now: Time) {
        self.journal.start_generation(position, now);
        self.replica.position = self.journal.position();
    }

    /// The fact shows in the state at once, but nothing may be said or done about it before [`DurableState::commit`].
    pub fn stage(&mut self, fact: &Fact) {
        if let Event::Forgotten(id) = fact.event {
            self.staged.outcomes.extend(self.replica.state.outcomes_of(id));
        }
        self.snapshots.preserve(fact, &self.replica.state);
        self.replica.apply(fact);
        if self.staged.rows.last().is_none_or(|row| row.len() >= ROW_BYTES) {
            self.staged.rows.push(Vec::new());
        }
        if let Some(row) = self.staged.rows.last_mut() {
            // Field 1 of `Facts`, once more.
            proto::append_fact(fact, row);
        }
    }

    /// Of a job that has been forgotten, in this batch or before.
    pub async fn outcome(&mut self, id: JobId) -> Result<Option<model::Outcome>, store::Error> {
        match self.staged.outcomes.iter().rfind(|outcome| outcome.id == id) {
            Some(outcome) => Ok(Some(outcome.clone())),
            None => self.journal.outcome(id).await,
        }
    }

    /// Storing one again that the journal has does no harm, so only those that were used lately are known.
    pub fn stage_blobs(&mut self, blobs: Vec<Blob>) {
        for (id, bytes) in blobs {
            self.snapshots.spare(&id);
            if self.blobs.cached(&id).is_none() {
                self.staged.blobs.insert(id, bytes);
            }
        }
    }

    /// An error ends the term: there is no telling what the journal holds until it is opened under a new lease.
    pub async fn commit(&mut self) -> Result<CommitOutcome, Error> {
        let commit = std::mem::take(&mut self.staged);
        if commit.rows.is_empty() {
            return Ok(CommitOutcome::Committed);
        }
        let before = self.journal.position();
        self.spare_bytes = 0;
        if let Err(error) = self.journal.commit(&commit).await {
            if error.is_transient() && !matches!(error, store::Error::Full) {
                return Err(error.into());
            }
            self.replay().await?;
            if self.journal.position() < before {
                return Err(Error::Behind { has: self.journal.position(), by: "this host".into() });
            }
            // A commit that reported a failure may be there all the same.
            let is_there = self.journal.position() > before;
            return Ok(if is_there { CommitOutcome::Committed } else { CommitOutcome::RolledBack(error) });
        }
        self.replica.position = self.journal.position();
        self.fresh_bytes = commit.rows.iter().map(Vec::len).sum();
        self.replica.changes.bytes += self.fresh_bytes + commit.blobs.values().map(|bytes| bytes.len()).sum::<usize>();
        for blob in commit.blobs {
            self.blobs.cache(blob);
        }
        Ok(CommitOutcome::Committed)
    }

    pub async fn blob(&mut self, id: &BlobId) -> Result<Arc<[u8]>, store::Error> {
        if let Some(bytes) = self.blobs.cached(id) {
            return Ok(bytes);
        }
        let bytes: Arc<[u8]> = self.journal.blob(id).await?.into();
        self.blobs.cache((id.clone(), bytes.clone()));
        Ok(bytes)
    }

    /// Damage concerns only the steps that need these blobs, so it is no error here.
    pub async fn payload_bytes(&mut self, payload: &PayloadIds) -> Result<PayloadBytes, store::Error> {
        match self.read_payload(payload).await {
            Err(error) if matches!(error, store::Error::Corrupt(_)) || error.is_malformed() => {
                tracing::error!("{error}; the jobs that need it fail");
                Ok(PayloadBytes { damage: Some(format!("{error}; submit the job again")), ..PayloadBytes::default() })
            }
            outcome => outcome,
        }
    }

    async fn read_payload(&mut self, payload: &PayloadIds) -> Result<PayloadBytes, store::Error> {
        let script = match &payload.script {
            Some(id) => Some(self.blob(id).await?),
            None => None,
        };
        Ok(PayloadBytes {
            script,
            environment: self.blob(&payload.environment).await?,
            invocation: self.blob(&payload.invocation).await?,
            damage: None,
        })
    }

    /// Whether [`DurableState::tidy`] has more to do.
    pub fn has_chores(&self) -> bool {
        self.snapshots.is_busy()
    }

    /// With nothing staged: gives back memory, and goes on with the snapshots. The commits after `accounted` are kept
    /// for dbd.
    pub async fn tidy(&mut self, accounted: u64) {
        self.replica.state.tidy();
        for _ in 0..=std::mem::take(&mut self.fresh_bytes) / BYTES_FOR_A_STEP {
            if let Err(error) = self.step_snapshots(accounted).await {
                return tracing::warn!("cannot take a snapshot: {error}");
            }
        }
    }

    async fn step_snapshots(&mut self, accounted: u64) -> Result<(), store::Error> {
        let Self { journal, replica, blobs, snapshots, .. } = self;
        snapshots.step(Stores { journal, replica, blobs }, accounted).await
    }

    /// Takes a whole one at once, and prunes no commit. Whoever starts from it gives out no id below `next_job`.
    pub async fn snapshot(&mut self, next_job: JobId) -> Result<(), store::Error> {
        self.replica.state.tidy();
        self.snapshots.begin(&mut self.replica, next_job);
        while self.has_chores() {
            self.step_snapshots(0).await?;
        }
        Ok(())
    }
}
