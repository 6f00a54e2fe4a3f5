//! Snapshots, which bound what a restart must replay and what the journal keeps.
//!
//! One writes only the chunks of jobs that have changed since the last, and does so in short steps between commits, so
//! it holds up no request for longer than one step takes.

mod draft;
mod index;
mod load;
mod sweep;
#[cfg(test)]
mod tests;

use model::{BlobId, Fact, JobId};
use proto::Message;
use scheduler::State;
use store::Error;
use store::journal::Journal;

use self::draft::{Draft, Pieces};
use self::index::{SnapshotIndex, UnusedBlobs};
pub use self::load::load;
use self::load::unreadable;
use self::sweep::Sweep;
use crate::blobs::Blobs;
use crate::replica::{Replica, chunk_of, records_of};

/// A snapshot is begun once the journal has grown by this much. A restart replays that, at about 60 ms a megabyte.
const LEAST_GROWTH: usize = 4 << 20;
/// It waits for longer if it would write more than so many times the growth again.
const MOST_REWRITTEN: usize = 4;
/// The outcomes of so many of the latest ids stay whole, with their times and tokens.
const WHOLE_OUTCOMES: u64 = 50_000;

#[derive(Default)]
pub struct Snapshots {
    /// These three are of the last one that was completed.
    position: u64,
    head_bytes: usize,
    index: SnapshotIndex,
    pieces: Pieces,
    draft: Option<Draft>,
    sweep: Sweep,
    /// The growth before which none is due.
    due_at: usize,
    is_overdue: bool,
    /// A standby may be a little behind, so the commits since the snapshot before last are kept for it.
    has_standbys: bool,
}

/// What a step may read and change.
pub struct Stores<'a> {
    pub journal: &'a mut Journal,
    pub replica: &'a mut Replica,
    pub blobs: &'a mut Blobs,
}

impl Snapshots {
    /// Goes on from the last snapshot, whichever controller took it, and from what that has left undone.
    pub async fn open(journal: &mut Journal, replica: &mut Replica, has_standbys: bool) -> Result<Self, Error> {
        let lacks_checksums = replica.position > 0 && journal.reader().checksum_at(replica.position).await?.is_none();
        let mut reader = journal.reader();
        let mut stored = reader.snapshot().await?;
        let last = stored.snapshot().await?;
        let index = last.index.as_deref().map(SnapshotIndex::decode).transpose().map_err(unreadable)?;
        let index = index.unwrap_or_default();
        let mut unused = Vec::new();
        let mut take = |_, bytes: &[u8]| {
            unused.extend(UnusedBlobs::decode(bytes).map_err(unreadable)?.ids);
            Ok(())
        };
        stored.pieces(&index.unused_blobs, &mut take).await?;
        let numbers = stored.piece_numbers().await?;
        stored.finish().await?;

        replica.changes.drop_up_to(last.position);
        let descriptions = std::mem::take(&mut replica.descriptions).into_iter();
        let pieces = Pieces {
            last: numbers.iter().copied().max().unwrap_or(0),
            stored: numbers.into_iter().collect(),
            // Another leader may have given a number out again, so only the snapshot that was loaded vouches for one.
            descriptions: (descriptions.filter(|_| replica.loaded_from == last.position))
                .map(|(number, spec)| (spec.address(), (spec, number)))
                .collect(),
        };
        let mut snapshots = Self {
            position: last.position,
            head_bytes: last.parts.first().map_or(0, Vec::len),
            is_overdue: lacks_checksums || last.parts.len() > 1,
            index,
            pieces,
            has_standbys,
            ..Self::default()
        };
        snapshots.begin_sweep(Sweep::of_blobs(unused, replica));
        Ok(snapshots)
    }

    pub fn is_busy(&self) -> bool {
        self.is_overdue || self.draft.is_some() || !self.sweep.is_done()
    }

    /// Before the fact is applied.
    pub fn preserve(&mut self, fact: &Fact, state: &State) {
        if let Some(draft) = &mut self.draft {
            for id in records_of(fact) {
                draft.encode(chunk_of(id), state, &mut self.pieces);
            }
        }
    }

    /// For a blob that a new job or step has.
    pub fn spare(&mut self, blob: &BlobId) {
        self.sweep.spare(blob);
    }

    /// With nothing staged: does a little of whatever is under way or due. The commits after `accounted` are kept for
    /// dbd. A failure loses nothing, as the journal is still whole.
    pub async fn step(&mut self, stores: Stores<'_>, accounted: u64) -> Result<(), Error> {
        if self.draft.is_some() {
            let written = self.write(stores, accounted).await;
            if written.is_err() {
                self.abandon_draft();
            }
            return written;
        }
        if !self.sweep.is_done() {
            let swept = self.sweep.step(stores.journal, stores.replica, &mut self.pieces, stores.blobs).await;
            if swept.is_err() {
                std::mem::take(&mut self.sweep).abandon(stores.replica);
            }
            return swept;
        }
        if self.is_due(stores.replica) {
            self.begin(stores.replica, JobId(0));
        }
        Ok(())
    }

    fn is_due(&mut self, replica: &Replica) -> bool {
        let growth = replica.changes.bytes;
        if growth >= self.due_at.max(LEAST_GROWTH) {
            let changed = replica.changes.chunks.keys().filter_map(|number| self.index.chunk(*number));
            self.due_at = self.head_bytes + changed.map(|chunk| chunk.bytes as usize).sum::<usize>() / MOST_REWRITTEN;
        }
        self.is_overdue || growth >= self.due_at.max(LEAST_GROWTH)
    }

    /// Whoever starts from it gives out no id below `next_job`.
    pub fn begin(&mut self, replica: &mut Replica, next_job: JobId) {
        let mut head = replica.state.head();
        head.next_job = head.next_job.max(next_job);
        self.draft = Some(Draft::begin(replica, &head, &self.index, &mut self.pieces));
        self.due_at = 0;
        self.is_overdue = false;
        replica.changes.bytes = 0;
    }

    async fn write(&mut self, Stores { journal, replica, .. }: Stores<'_>, accounted: u64) -> Result<(), Error> {
        let Some(draft) = &mut self.draft else { return Ok(()) };
        let pieces = draft.next_pieces(&replica.state, &mut self.pieces);
        if !pieces.is_empty() {
            return journal.save_pieces(&pieces).await;
        }
        let index = draft.index();
        let saved = journal.save_snapshot(draft.position, &draft.head, &index.encode_to_vec()).await;
        // It may be there although it has reported a failure, and then its pieces must stay.
        if saved.is_err() && journal.reader().snapshot_position().await.ok() != Some(self.position) {
            self.pieces.stored.clear();
        }
        saved?;
        let Some(Draft { position, head, unused_blobs, .. }) = self.draft.take() else { return Ok(()) };
        tracing::info!(position, "took a snapshot");
        replica.changes.drop_up_to(position);
        let mut sweep = Sweep::of_blobs(unused_blobs, replica);
        sweep.commits_before = Some(accounted.min(if self.has_standbys { self.position } else { position }));
        sweep.outcomes = Some((JobId(0), JobId(replica.state.next_job().0.saturating_sub(WHOLE_OUTCOMES))));
        self.position = position;
        self.head_bytes = head.len();
        self.index = index;
        self.begin_sweep(sweep);
        Ok(())
    }

    fn abandon_draft(&mut self) {
        self.draft = None;
        self.begin_sweep(Sweep::default());
    }

    /// With the pieces that the last snapshot does not name.
    fn begin_sweep(&mut self, mut sweep: Sweep) {
        let named = self.index.pieces();
        let is_named = |number: &u64| named.binary_search(number).is_ok();
        sweep.pieces = self.pieces.stored.iter().copied().filter(|number| !is_named(number)).collect();
        self.pieces.descriptions.retain(|_, (_, number)| is_named(number));
        self.sweep = sweep;
    }
}
