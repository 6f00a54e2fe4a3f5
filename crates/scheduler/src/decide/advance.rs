//! What follows from the state and the clock, with nobody asking.

use model::{Ending, Event, Job, JobChange, JobState, Reason, UsageDecay};

use super::Draft;
use crate::accounting::month;
use crate::limits;
use crate::state::dependency::{self, Move};
use crate::state::{switch_wait_ends, too_late_at};

/// The most jobs that one decision follows the clock for.
const SLICE: usize = 256;

impl Draft<'_> {
    /// Each kind of work reads the state as it is, so a decision does one kind.
    pub(super) fn advance(&mut self) {
        let stages: [fn(&mut Self); 17] = [
            Self::keep_components_in_step,
            Self::settle,
            Self::recur,
            Self::follow_timers,
            Self::find_silent_node,
            Self::close_reservation,
            Self::replace_reserved_nodes,
            Self::decay_usage,
            Self::stop_exhausted,
            Self::forget,
            Self::replace_nodes,
            Self::attract_job,
            Self::follow_reboots,
            Self::start_jobs,
            Self::let_accrue,
            Self::make_way,
            Self::follow_power,
        ];
        for stage in stages {
            stage(self);
            if !self.decision.facts.is_empty() {
                return;
            }
        }
    }

    fn settle(&mut self) {
        let state = self.state;
        let mut decidable = state.decidable.iter().filter_map(|id| state.job(*id));
        let Some((job, next)) = decidable.find_map(|job| Some((job, dependency::next_move(state, job)?))) else {
            return;
        };
        let mut transition = self.transition(job);
        match next {
            Move::SplitOff(tasks) => {
                transition.narrow(tasks);
            }
            Move::Settle(dependency) => {
                let root = dependency.failed_by().filter(|_| job.spec.kill_on_invalid_dependency);
                transition.record(JobChange::Settled(dependency));
                if let Some(root) = root {
                    transition.cancel_for_dependency(root);
                }
            }
        }
    }

    fn follow_timers(&mut self) {
        let state = self.state;
        let now = self.now;
        let due = state.timers.iter().take_while(|(time, _)| *time <= now).take(SLICE);
        for job in due.filter_map(|(_, id)| state.job(*id)) {
            if job.is_running() && job.node_history().wait_ends().is_some_and(|time| time <= now) {
                self.transition(job).give_up_on_replacement();
            } else if job.is_running() {
                self.transition(job).give_way();
            } else if too_late_at(job).is_some_and(|time| time <= now) {
                self.miss_deadline(job);
            } else if switch_wait_ends(job).is_some_and(|time| time <= now) {
                let mut spec = job.spec.clone();
                spec.resources.hardware.switch_wait_seconds = Some(0);
                self.transition(job).amend(|amendment| amendment.spec = Some(spec));
            } else {
                self.record(Event::Job(model::JobFact { id: job.id, change: JobChange::Eligible(now) }));
                self.await_accrual(job);
            }
        }
    }

    fn miss_deadline(&mut self, job: &Job) {
        let mut transition = self.transition(job);
        let detail = Some("it could no longer have ended by its deadline".into());
        transition.end(Ending { reason: Reason::Deadline, detail, ..transition.ending(JobState::Deadline) });
    }

    fn find_silent_node(&mut self) {
        let state = self.state;
        let overdue = state.next_to_give_up().filter(|(due, _)| *due <= self.now);
        if let Some(node) = overdue.and_then(|(_, name)| state.node(name)) {
            self.give_up(node);
        }
    }

    fn decay_usage(&mut self) {
        let state = self.state;
        let now = self.now;
        let last = self.state.accounting.last_decay;
        // After the clock was set back, too.
        let is_ahead = last > now.plus_seconds(state.policy.priority.period_seconds.into());
        if state.next_usage_decay().is_some_and(|time| time <= now || is_ahead) {
            let half_life = f64::from(state.policy.priority.half_life_seconds);
            let kept = if half_life == 0.0 { 1.0 } else { 0.5_f64.powf(now.since(last).as_secs_f64() / half_life) };
            self.record(Event::Decayed(UsageDecay { kept, new_month: month(now) > month(last) }));
        }
    }

    /// Ends the jobs of an association or QOS that has used all of its minutes.
    fn stop_exhausted(&mut self) {
        let state = self.state;
        let counters = state.accounting.summary.exhausted.iter().filter_map(|scope| state.counters.get(*scope));
        let ids: std::collections::BTreeSet<_> = counters.flat_map(|counter| &counter.running).collect();
        let jobs = ids.into_iter().filter_map(|id| state.job(*id));
        for (job, breach) in jobs.filter_map(|job| Some((job, limits::exhausted(state, job)?))).take(SLICE) {
            let mut transition = self.transition(job);
            let detail = Some(breach.to_string().into());
            transition.end(Ending { reason: Reason::TimeLimit, detail, ..transition.ending(JobState::Timeout) });
        }
    }

    fn forget(&mut self) {
        let state = self.state;
        let now = self.now;
        let age = self.state.policy.min_job_age_seconds.into();
        let old = state.retired.iter().take_while(|(ended, _)| ended.plus_seconds(age) <= now).take(SLICE);
        for (_, id) in old {
            for follower in state.components(*id).skip(1) {
                self.record(Event::Forgotten(follower.id));
            }
            self.record(Event::Forgotten(*id));
        }
    }
}
