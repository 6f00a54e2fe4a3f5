//! Accrue limits: only so many waiting jobs gain priority by their age. The others start to as those leave the queue.

use model::{Event, Job, JobChange, JobFact, Time};

use super::Draft;
use crate::accounting::{Payer, counted_partition};
use crate::limits::accrual_bindings;
use crate::state::State;

/// The most jobs that one decision lets accrue.
const SLICE: u64 = 256;

pub(super) fn is_accrual_limited(state: &State, job: &Job) -> bool {
    state.accounting.summary.has_limits && !accrual_bindings(state, &Payer::of(job), counted_partition(job)).is_empty()
}

impl Draft<'_> {
    /// For a job that has just become eligible.
    pub(super) fn await_accrual(&mut self, job: &Job) {
        if is_accrual_limited(self.state, job) {
            self.record(Event::Job(JobFact { id: job.id, change: JobChange::Accrues(Time::NEVER) }));
        }
    }

    /// Of the payers that have room, the one whose job has waited longest.
    pub(super) fn let_accrue(&mut self) {
        let state = self.state;
        let with_room = state.counters.awaiting_accrual().filter_map(|(payer, partition, jobs)| {
            let used = |scope| state.counters.get(scope).map_or(0, |counter| counter.accruing);
            let bindings = accrual_bindings(state, payer, partition);
            let room = bindings.iter().map(|binding| binding.limit.value.saturating_sub(used(binding.scope))).min();
            (room != Some(0)).then_some((jobs, room.unwrap_or(SLICE).min(SLICE)))
        });
        let Some((jobs, mut room)) = with_room.min_by_key(|(jobs, _)| jobs.first()) else { return };
        for job in jobs.iter().filter_map(|(_, id)| state.job(*id)) {
            if room == 0 {
                break;
            }
            room = room.saturating_sub(job.array.as_ref().map_or(1, |part| part.tasks.len()));
            self.record(Event::Job(JobFact { id: job.id, change: JobChange::Accrues(self.now) }));
        }
    }
}
