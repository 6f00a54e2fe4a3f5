//! The state as the journal has it at one position, with what is counted beside it. The leader keeps one, and so does
//! each standby.

use std::collections::{BTreeMap, HashMap};

use model::{BlobId, Event, Fact, Facts, JobChange, JobFact, JobId, PayloadIds, SharedSpec, Step};
use proto::Message;
use scheduler::State;
use store::journal::{Reader, StoredCommit};

use crate::error::Error;
use crate::quota::Queued;

/// How many ids a snapshot's chunk has. Encoding one holds up the requests that arrive meanwhile.
const CHUNK_IDS: u64 = 512;

pub struct Replica {
    pub state: State,
    pub queued: Queued,
    /// Of the last commit that it has.
    pub position: u64,
    pub changes: Changes,
    /// The position of the snapshot that it was loaded from.
    pub loaded_from: u64,
    /// Those of that snapshot, by the number of their piece.
    pub descriptions: HashMap<u64, SharedSpec>,
}

/// What has happened since the last snapshot, each with the position of the last commit that brought it about.
#[derive(Default)]
pub struct Changes {
    pub chunks: BTreeMap<u64, u64>,
    /// Blobs that may no longer be needed.
    pub released: HashMap<BlobId, u64>,
    /// How much the journal has grown.
    pub bytes: usize,
}

impl Changes {
    /// Forgets what a snapshot at that position has.
    pub fn drop_up_to(&mut self, position: u64) {
        self.chunks.retain(|_, changed| *changed > position);
        self.released.retain(|_, released| *released > position);
    }

    /// No job counts a step's blobs, so they are looked at again after each snapshot until the step has ended.
    pub fn note_step(&mut self, step: &Step, position: u64) {
        self.released.extend(step.payload_ids.iter().flat_map(PayloadIds::blobs).map(|id| (id.clone(), position)));
    }
}

pub fn chunk_of(id: JobId) -> u64 {
    id.0 / CHUNK_IDS
}

pub fn ids_of(chunk: u64) -> std::ops::RangeInclusive<JobId> {
    JobId(chunk * CHUNK_IDS)..=JobId(chunk * CHUNK_IDS + (CHUNK_IDS - 1))
}

/// The records that a fact changes, makes or removes.
pub fn records_of(fact: &Fact) -> impl Iterator<Item = JobId> + use<> {
    let ids = match &fact.event {
        Event::Submitted(job) => [Some(job.id), None],
        Event::Split(split) => [Some(split.from), Some(split.id).filter(|id| *id != split.from)],
        Event::Job(JobFact { id, .. }) | Event::Forgotten(id) => [Some(*id), None],
        _ => [None, None],
    };
    ids.into_iter().flatten()
}

impl Replica {
    pub fn new(state: State, position: u64) -> Self {
        let changes = Changes::default();
        Self {
            state,
            queued: Queued::default(),
            position,
            changes,
            loaded_from: position,
            descriptions: HashMap::new(),
        }
    }

    /// Replays the commits that it lacks. It stops before one that is damaged or missing.
    pub async fn catch_up(&mut self, reader: &mut Reader<'_>) -> Result<(), Error> {
        let end = reader.end().await?;
        let missing = |position| Error::Damaged { position, cause: "the commit is missing".into() };
        if end < self.position {
            return Err(missing(self.position));
        }
        while self.position < end {
            let commits = reader.after(self.position).await?;
            if commits.is_empty() {
                return Err(missing(self.position + 1));
            }
            for commit in commits {
                if commit.position != self.position + 1 {
                    return Err(missing(self.position + 1));
                }
                self.replay(commit)?;
            }
        }
        self.state.tidy();
        Ok(())
    }

    /// All of it, or nothing.
    fn replay(&mut self, StoredCommit { position, facts }: StoredCommit) -> Result<(), Error> {
        let damaged = |cause: String| Error::Damaged { position, cause };
        let bytes = facts.ok_or_else(|| damaged("the commit does not match its checksum".into()))?;
        let facts = match Facts::decode(&bytes) {
            Ok(commit) => commit.facts,
            // Passing over a later release's fact would quietly give another state than the one that it acted on.
            Err(cause) if cause.is_from_later_release() => return Err(Error::Unknown { position }),
            Err(cause) => return Err(damaged(cause.to_string())),
        };
        self.changes.bytes += bytes.len();
        for fact in &facts {
            self.apply(fact);
        }
        self.position = position;
        Ok(())
    }

    /// A fact of the commit after its position.
    pub fn apply(&mut self, fact: &Fact) {
        let position = self.position + 1;
        self.changes.chunks.extend(records_of(fact).map(|id| (chunk_of(id), position)));
        let changes_charges = match &fact.event {
            Event::Job(JobFact { change: JobChange::StepStarted(step), .. }) => {
                self.changes.note_step(step, position);
                false
            }
            Event::Job(JobFact { change, .. }) => matches!(change, JobChange::Amended(_) | JobChange::Settled(_)),
            _ => true,
        };
        let charged = || records_of(fact).filter(|_| changes_charges);
        for job in charged().filter_map(|id| self.state.job(id)) {
            let unused = self.queued.remove(job);
            if let Event::Forgotten(_) = fact.event {
                self.changes.released.extend(unused.into_iter().map(|id| (id, position)));
            }
        }
        scheduler::apply(&mut self.state, fact);
        for job in charged().filter_map(|id| self.state.job(id)) {
            self.queued.add(job);
        }
    }
}
