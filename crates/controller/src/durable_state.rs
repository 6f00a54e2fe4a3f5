//! The state and the journal, kept as one: facts are applied as they are staged, and if their commit fails the state
//! is made again from what the journal really holds.

use std::path::PathBuf;
use std::sync::Arc;

use model::{BlobId, Event, Fact, Facts, JobChange, JobFact, JobId, PayloadIds};
use proto::Message;
use scheduler::State;
use store::journal::{Commit, Journal, Snapshot, StoredCommit};
use store::{Database, Lease, Location};

use crate::blobs::{Blob, Blobs, PayloadBytes};
use crate::error::Error;
use crate::quota::{Disk, Queued};
use crate::snapshot::{self, PART_BYTES};

/// A snapshot is taken once the journal has grown by this much, or by the last snapshot's size if that is more.
/// A restart replays up to that much, at about 60 ms a megabyte.
const SNAPSHOT_AFTER_BYTES: usize = 4 << 20;

pub struct DurableState {
    state: State,
    pub journal: Journal,
    blobs: Blobs,
    queued: Queued,
    /// The journal's file, unless a server has it.
    file: Option<PathBuf>,
    /// The space within that file that can be used again, as it was last measured.
    spare_bytes: u64,
    staged: Commit,
    bytes_since_snapshot: usize,
    snapshot_bytes: usize,
}

pub enum CommitOutcome {
    Committed,
    /// Nothing that was staged has happened, and the state is back at the commit before.
    RolledBack(store::Error),
}

impl DurableState {
    pub async fn open(database: &Database, lease: &Lease) -> Result<Self, Error> {
        let mut durable = Self::unread(database, lease).await?;
        durable.replay().await?;
        if durable.journal.lacks_checksums().await? {
            // Makes a snapshot due, which gives the stored queue its checksums.
            durable.bytes_since_snapshot = usize::MAX / 2;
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
            state: State::new(proto::JOB_CODEC),
            journal: Journal::under(database, lease).await?,
            blobs: Blobs::default(),
            queued: Queued::default(),
            file,
            spare_bytes: 0,
            staged: Commit::default(),
            bytes_since_snapshot: 0,
            snapshot_bytes: 0,
        })
    }

    pub fn queued(&self) -> &Queued {
        &self.queued
    }

    /// Nothing for a server's, or for a file system that has no fixed size.
    pub fn disk(&self) -> Option<Disk> {
        let free_bytes = crate::quota::free_bytes(self.file.as_ref()?)?.saturating_add(self.spare_bytes);
        Some(Disk { free_bytes, jobs: self.state.job_count() })
    }

    /// It takes a query, so it is left until the disk alone seems too full. The figure holds until the next commit.
    pub async fn measure_spare_bytes(&mut self) {
        self.spare_bytes = self.journal.spare_bytes().await.unwrap_or(0);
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
        self.state = State::new(proto::JOB_CODEC);
        self.queued = Queued::default();
        self.blobs.stored = self.journal.blob_sizes().await?.into_iter().collect();
        let Snapshot { mut position, parts } = self.journal.snapshot().await?;
        self.snapshot_bytes = parts.iter().map(Vec::len).sum();
        self.bytes_since_snapshot = 0;
        let restored = snapshot::restore(parts, |job| self.queued.add(job, |id| self.blobs.size(id)));
        self.state =
            restored.map_err(|cause| store::Error::from(store::Corruption::UnreadableSnapshot(cause.into())))?;
        let end = self.journal.find_end().await?;
        let missing = |position| Error::Damaged { position, cause: "the commit is missing".into() };
        if end < position {
            return Err(missing(position));
        }
        while position < end {
            let commits = self.journal.after(position).await?;
            if commits.is_empty() {
                return Err(missing(position + 1));
            }
            for commit in commits {
                position += 1;
                if commit.position != position {
                    return Err(missing(position));
                }
                self.replay_commit(commit)?;
            }
        }
        Ok(())
    }

    /// All of it, or nothing.
    fn replay_commit(&mut self, StoredCommit { position, facts }: StoredCommit) -> Result<(), Error> {
        let damaged = |cause: String| Error::Damaged { position, cause };
        let bytes = facts.ok_or_else(|| damaged("the commit does not match its checksum".into()))?;
        let facts = match Facts::decode(&bytes) {
            Ok(commit) => commit.facts,
            // Passing over a later release's fact would quietly give another state than the one that it acted on.
            Err(cause) if cause.is_from_later_release() => return Err(Error::Unknown { position }),
            Err(cause) => return Err(damaged(cause.to_string())),
        };
        self.bytes_since_snapshot += bytes.len();
        for fact in &facts {
            self.apply(fact);
        }
        Ok(())
    }

    /// Keeps count of what each user has queued, too.
    fn apply(&mut self, fact: &Fact) {
        let (old, new) = match &fact.event {
            Event::Submitted(job) => (None, Some(job.id)),
            Event::Split(split) => (Some(split.from), Some(split.id).filter(|id| *id != split.from)),
            Event::Job(JobFact { id, change: JobChange::Amended(_) | JobChange::Settled(_) }) => (Some(*id), None),
            Event::Forgotten(id) => (Some(*id), None),
            _ => (None, None),
        };
        if let Some(job) = old.and_then(|id| self.state.job(id)) {
            self.queued.remove(job);
        }
        scheduler::apply(&mut self.state, fact);
        for job in old.into_iter().chain(new).filter_map(|id| self.state.job(id)) {
            self.queued.add(job, |id| self.blobs.size(id));
        }
    }

    /// The fact shows in the state at once, but nothing may be said or done about it before [`DurableState::commit`].
    pub fn stage(&mut self, fact: &Fact) {
        if let Event::Forgotten(id) = fact.event {
            self.staged.outcomes.extend(self.state.outcomes_of(id));
        }
        self.apply(fact);
        if self.staged.rows.last().is_none_or(|row| row.len() >= PART_BYTES) {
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

    /// Before a job is submitted with them, so that its owner is charged for them.
    pub fn expect_blobs(&mut self, blobs: &[Blob]) {
        self.blobs.expected = blobs.iter().map(|(id, bytes)| (id.clone(), bytes.len() as u64)).collect();
    }

    pub fn stage_blobs(&mut self, blobs: Vec<Blob>) {
        for (id, bytes) in blobs {
            if self.blobs.stored.insert(id.clone(), bytes.len() as u64).is_none() {
                self.staged.blobs.push((id, bytes));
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
        self.bytes_since_snapshot += commit.rows.iter().map(Vec::len).sum::<usize>();
        self.bytes_since_snapshot += commit.blobs.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        for blob in commit.blobs {
            self.blobs.cache(blob);
        }
        Ok(CommitOutcome::Committed)
    }

    pub async fn blob(&mut self, id: &BlobId) -> Result<Arc<[u8]>, store::Error> {
        if let Some(bytes) = self.blobs.cached(id) {
            return Ok(bytes);
        }
        let read = self.journal.blob(id).await;
        if let Err(store::Error::Corrupt(_)) = read {
            // So that the next job with the same content stores it afresh.
            self.blobs.stored.remove(id);
        }
        let bytes: Arc<[u8]> = read?.into();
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

    /// With nothing staged: gives back memory, and takes a snapshot if one is due. A failure of that loses nothing, as
    /// the journal is still whole.
    pub async fn tidy(&mut self, accounted: u64) {
        self.state.tidy();
        if self.bytes_since_snapshot >= SNAPSHOT_AFTER_BYTES.max(self.snapshot_bytes)
            && let Err(error) = self.snapshot(JobId(0), accounted).await
        {
            tracing::warn!("cannot take a snapshot: {error}");
        }
    }

    /// Whoever starts from it gives out no id below `next_job`. The commits after `accounted` are kept for dbd.
    pub async fn snapshot(&mut self, next_job: JobId, accounted: u64) -> Result<(), store::Error> {
        self.bytes_since_snapshot = 0;
        let mut head = self.state.head();
        head.next_job = head.next_job.max(next_job);
        let position = self.journal.position();
        let pieces = snapshot::pieces(&head, &self.state, &mut self.blobs.stored);
        self.snapshot_bytes = self.journal.save_snapshot(position, accounted, pieces).await?;
        tracing::info!(position, bytes = self.snapshot_bytes, "took a snapshot");
        Ok(())
    }
}
