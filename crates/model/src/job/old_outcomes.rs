//! How the jobs of long ago ended, in next to no room.

use crate::{IndexSet, JobId, Outcome, Time};

/// Those of one block of ids. Their times are those of the last among them, and a failure's root is not kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OldOutcomes {
    /// By their positions in the block, as is `failed`.
    pub known: IndexSet,
    pub failed: IndexSet,
    pub started: Time,
    pub ended: Time,
    pub arrays: Vec<Outcome>,
}

impl OldOutcomes {
    /// How many ids a block has. It is in the tables, so it can never change.
    pub const IDS: u64 = 4096;

    pub fn block_of(id: JobId) -> u64 {
        id.0 / Self::IDS
    }

    fn position(id: JobId) -> u32 {
        (id.0 % Self::IDS) as u32
    }

    pub fn add(&mut self, outcome: Outcome) {
        if outcome.array.is_some() {
            return self.arrays.push(Outcome { token: None, ..outcome });
        }
        self.known.insert(Self::position(outcome.id));
        if outcome.failed_by.is_some() {
            self.failed.insert(Self::position(outcome.id));
        }
        self.started = self.started.max(outcome.started);
        self.ended = self.ended.max(outcome.ended);
    }

    pub fn get(&self, id: JobId) -> Option<Outcome> {
        if let Some(array) = self.arrays.iter().rfind(|array| array.id == id) {
            return Some(array.clone());
        }
        let failed_by = self.failed.contains(Self::position(id)).then_some(id);
        let outcome = Outcome { id, started: self.started, ended: self.ended, failed_by, ..Outcome::default() };
        self.known.contains(Self::position(id)).then_some(outcome)
    }
}
