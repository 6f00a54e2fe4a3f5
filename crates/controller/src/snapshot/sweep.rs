//! Removes what a snapshot has made needless, a little at a time.

use std::collections::HashSet;

use model::{BlobId, JobId, PayloadIds};
use store::Error;
use store::journal::Journal;

use super::draft::Pieces;
use crate::blobs::Blobs;
use crate::replica::Replica;

/// The most that one statement removes.
const PIECES: usize = 8;
const BLOBS: usize = 64;

#[derive(Default)]
pub struct Sweep {
    pub pieces: Vec<u64>,
    /// Unless they are in use when their turn comes.
    blobs: Vec<BlobId>,
    pub commits_before: Option<u64>,
    /// The ids from which and below which outcomes are folded.
    pub outcomes: Option<(JobId, JobId)>,
    /// Of those that were stored again since it began.
    spared: HashSet<BlobId>,
}

impl Sweep {
    /// Those that a running step has are left for after the next snapshot.
    pub fn of_blobs(mut blobs: Vec<BlobId>, replica: &mut Replica) -> Self {
        if !blobs.is_empty() {
            let steps = replica.state.jobs_holding_nodes().flat_map(|job| job.steps());
            let of_steps: HashSet<&BlobId> =
                steps.flat_map(|step| &step.payload_ids).flat_map(PayloadIds::blobs).collect();
            let kept = blobs.extract_if(.., |id| of_steps.contains(id));
            replica.changes.released.extend(kept.map(|id| (id, replica.position + 1)));
        }
        Self { blobs, ..Self::default() }
    }

    /// The next snapshot finds everything else again by itself.
    pub fn abandon(self, replica: &mut Replica) {
        replica.changes.released.extend(self.blobs.into_iter().map(|id| (id, replica.position + 1)));
    }

    pub fn is_done(&self) -> bool {
        self.pieces.is_empty() && self.blobs.is_empty() && self.commits_before.is_none() && self.outcomes.is_none()
    }

    pub fn spare(&mut self, blob: &BlobId) {
        if !self.blobs.is_empty() {
            self.spared.insert(blob.clone());
        }
    }

    pub async fn step(
        &mut self,
        journal: &mut Journal,
        replica: &Replica,
        pieces: &mut Pieces,
        blobs: &mut Blobs,
    ) -> Result<(), Error> {
        if !self.pieces.is_empty() {
            let numbers = self.pieces.split_off(self.pieces.len().saturating_sub(PIECES));
            journal.remove_pieces(&numbers).await?;
            for number in &numbers {
                pieces.stored.remove(number);
            }
        } else if let Some(before) = self.commits_before {
            self.commits_before = journal.prune(before).await?.then_some(before);
        } else if !self.blobs.is_empty() {
            let rest = self.blobs.len().saturating_sub(BLOBS);
            let mut unused = self.blobs[rest..].to_vec();
            unused.retain(|id| !self.spared.contains(id) && !replica.queued.has_blob(id));
            for id in &unused {
                blobs.forget(id);
            }
            journal.remove_blobs(&unused).await?;
            self.blobs.truncate(rest);
        } else if let Some((from, below)) = self.outcomes {
            self.outcomes = journal.fold_outcomes(from, below).await?.map(|from| (from, below));
        }
        Ok(())
    }
}
