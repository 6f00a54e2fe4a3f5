//! The state as records alone, from which its indexes are made again.

use model::{Job, JobId, SnapshotHead};

use super::{Array, State};

impl State {
    /// All but the jobs, which are many: see [`State::jobs_after`].
    pub fn head(&self) -> SnapshotHead {
        SnapshotHead {
            policy: self.policy.clone(),
            next_job: self.next_job,
            nodes: self.nodes_after("").cloned().collect(),
            outcomes: self.outcomes.values().cloned().collect(),
            arrays: self.arrays.values().map(|array| array.outcome.clone()).collect(),
            members: self.members.clone(),
            ..SnapshotHead::default()
        }
    }

    pub fn restore(head: SnapshotHead, jobs: impl IntoIterator<Item = Job>) -> Self {
        let mut state = Self { policy: head.policy, next_job: head.next_job, members: head.members, ..Self::default() };
        head.nodes.into_iter().for_each(|node| state.hosts.add(node));
        state.outcomes.extend(head.outcomes.into_iter().map(|outcome| (outcome.id, outcome)));
        for outcome in head.arrays {
            state.tokens.extend(outcome.token.map(|token| ((outcome.uid, token), outcome.id)));
            state.arrays.insert(outcome.id, Array { outcome, ..Array::default() });
        }
        for job in jobs {
            let held = job.shares().iter().filter(|share| job.holding().contains(&share.node));
            held.for_each(|share| state.occupy(job.id, share, None));
            state.enter(job.into());
        }
        let ids: Vec<JobId> = state.jobs.keys().copied().collect();
        ids.into_iter().for_each(|id| state.review(id));
        state
    }
}
