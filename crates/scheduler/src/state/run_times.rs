//! How long each user's last jobs ran, and so how long the next are likely to.

use model::{Backfill, Job, Time, Uid};

use super::State;

/// How many runs are kept for each user.
const KEPT: usize = 8;
/// A shorter run counts as this long, as it does in a bounded slowdown.
const SHORTEST_SECONDS: u64 = 10;
/// For how long a job is passed only by those whose time limits allow it. Few gain from a risk within so short a wait.
const STRICT_SECONDS: u64 = 60;

impl State {
    pub(super) fn note_run(&mut self, owner: Uid, seconds: u64) {
        let runs = self.recent_runs.entry(owner).or_default();
        runs.insert(0, seconds);
        runs.truncate(KEPT);
    }

    /// Longer than any time limit, for a user who has run nothing.
    pub(crate) fn usual_seconds(&self, owner: Uid) -> u64 {
        let Some(runs) = self.recent_runs.get(&owner).filter(|runs| !runs.is_empty()) else { return u64::MAX };
        if self.policy.backfill != Backfill::Estimates {
            return runs.iter().take(2).sum::<u64>() / runs.len().min(2) as u64;
        }
        // The harmonic mean: what a wait costs a job goes by the inverse of its length.
        let rates: f64 = runs.iter().map(|seconds| 1.0 / (*seconds).max(SHORTEST_SECONDS) as f64).sum();
        (runs.len() as f64 / rates).round() as u64
    }

    /// For a job with no time limit, which has run since then. One that has outlasted its owner's usual run is taken to
    /// be half way.
    pub(crate) fn guessed_end(&self, job: &Job, started: Time, now: Time) -> Time {
        let usual = Some(self.usual_seconds(job.uid)).filter(|seconds| *seconds != u64::MAX);
        started.plus_seconds(usual.unwrap_or(0).max(now.since(started).as_secs().saturating_mul(2)))
    }

    /// From when others may pass this waiting job on the strength of an estimate.
    pub(crate) fn estimates_pass_from(&self, job: &Job) -> Option<Time> {
        let eligible = job.eligible.filter(|_| self.policy.backfill == Backfill::Estimates)?;
        Some(eligible.plus_seconds(STRICT_SECONDS))
    }

    /// When to look again at what may pass the first job. It is a whole minute, so that it comes at most once in one.
    pub(crate) fn next_look_at_estimates(&self) -> Option<Time> {
        let from = self.estimates_pass_from(self.job(self.queue.first()?)?)?;
        Some(Time::from_seconds((from.seconds() / 60 + 1) * 60))
    }
}
