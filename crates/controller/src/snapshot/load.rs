//! From a snapshot to a replica, piece by piece, so that the jobs are never in memory twice.

use model::{SharedSpec, SnapshotHead, StoredJob};
use proto::{DecodeError, JOB_CODEC, Message, PieceReader};
use scheduler::{Restoration, State};
use store::journal::{Reader, Snapshot};
use store::{Corruption, Error};

use super::index::SnapshotIndex;
use crate::quota::QueuedBuilder;
use crate::replica::{Changes, Replica, chunk_of};

pub(super) fn unreadable(cause: DecodeError) -> Error {
    Corruption::UnreadableSnapshot(cause.into()).into()
}

/// A replica in the making.
struct Loading {
    position: u64,
    restoration: Restoration,
    queued: QueuedBuilder,
    changes: Changes,
}

impl Loading {
    fn add(&mut self, job: StoredJob) {
        match &job {
            StoredJob::Plain { bytes, .. } => self.queued.add_plain(&(JOB_CODEC.summarise)(bytes)),
            StoredJob::Whole(job) => {
                self.queued.add(job);
                for step in job.steps() {
                    self.changes.note_step(step, self.position + 1);
                }
            }
        }
        self.restoration.add(job);
    }

    /// No chunk has a job from a snapshot of an earlier format, so the next snapshot must write it.
    fn add_listed(&mut self, job: StoredJob) {
        if let StoredJob::Whole(job) = &job {
            self.changes.chunks.insert(chunk_of(job.id), self.position + 1);
        }
        self.add(job);
    }

    fn finish(self) -> Replica {
        let Self { position, restoration, queued, changes } = self;
        // Both are mostly sorting, and neither needs the other.
        let (state, queued) = std::thread::scope(|scope| {
            let queued = scope.spawn(|| queued.finish());
            (restoration.finish(), queued.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        Replica { queued, changes, ..Replica::new(state, position) }
    }
}

pub async fn load(reader: &mut Reader<'_>) -> Result<Replica, Error> {
    let mut stored = reader.snapshot().await?;
    let Snapshot { position, parts, index } = stored.snapshot().await?;
    let mut parts = parts.into_iter();
    let Some(head) = parts.next() else {
        stored.finish().await?;
        return Ok(Replica::new(State::new(JOB_CODEC), position));
    };
    let restoration = Restoration::new(SnapshotHead::decode(&head).map_err(unreadable)?, Some(JOB_CODEC));
    let mut loading = Loading { position, restoration, queued: QueuedBuilder::default(), changes: Changes::default() };
    let mut pieces = PieceReader::default();

    let index = index.as_deref().map(SnapshotIndex::decode).transpose().map_err(unreadable)?.unwrap_or_default();
    let mut take_description = |number: u64, bytes: &[u8]| {
        pieces.descriptions.insert(number, SharedSpec::decode(bytes).map_err(unreadable)?);
        Ok(())
    };
    stored.pieces(&index.description_pieces(), &mut take_description).await?;
    let mut take_jobs = |_, bytes: &[u8]| pieces.read(bytes, |job| loading.add(job)).map_err(unreadable);
    stored.pieces(&index.job_pieces(), &mut take_jobs).await?;
    stored.finish().await?;

    for list in parts {
        pieces.read_list(&list, |job| loading.add_listed(job)).map_err(unreadable)?;
    }
    let descriptions = std::mem::take(&mut pieces.descriptions);
    drop(pieces);
    Ok(Replica { descriptions, ..loading.finish() })
}
