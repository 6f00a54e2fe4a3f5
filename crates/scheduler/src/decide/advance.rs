//! What follows from the state and the clock, with nobody asking.

use model::job_fact::Change;
use model::{Ending, Job, JobState, Reason, fact::Event};

use super::Draft;
use crate::dependency::{self, Move};
use crate::state::{Place, too_late_at};

/// The most jobs that one decision follows the clock for.
const SLICE: usize = 256;

impl Draft<'_> {
    /// Each kind of work reads the state as it is, so a decision does one kind.
    pub(super) fn advance(&mut self, resume: Option<Place>) {
        let plan = |draft: &mut Self| draft.plan(resume);
        let kinds: [&dyn Fn(&mut Self); 5] =
            [&Self::settle, &Self::follow_timers, &Self::find_silent_node, &Self::forget, &plan];
        for kind in kinds {
            kind(self);
            if !self.decision.facts.is_empty() {
                return;
            }
        }
    }

    fn settle(&mut self) {
        let state = self.state;
        let mut ripe = state.ripe.iter().filter_map(|id| state.job(*id));
        let Some((job, next)) = ripe.find_map(|job| Some((job, dependency::next_move(state, job)?))) else { return };
        let mut course = self.course(job);
        match next {
            Move::SplitOff(tasks) => course.narrow(tasks),
            Move::Settle(dependency) => {
                let root = dependency.failed_by().filter(|_| job.spec.kill_on_invalid_dependency());
                course.record(Change::Settled(dependency));
                root.into_iter().for_each(|root| course.cancel_for_dependency(root));
            }
        }
    }

    fn follow_timers(&mut self) {
        let (state, now) = (self.state, self.now);
        let due = state.timers.iter().take_while(|(time, _)| *time <= now).take(SLICE);
        for job in due.filter_map(|(_, id)| state.job(*id)) {
            if too_late_at(job).is_some_and(|time| time <= now) {
                self.miss_deadline(job);
            } else {
                self.record(Event::Job(model::JobFact { id: job.id, change: Some(Change::Eligible(now)) }));
            }
        }
    }

    fn miss_deadline(&mut self, job: &Job) {
        let mut course = self.course(job);
        let detail = Some("it could no longer have ended by its deadline".into());
        course.end(Ending { reason: Reason::Deadline, detail, ..course.ending(JobState::Deadline) });
    }

    fn find_silent_node(&mut self) {
        let (state, timeout) = (self.state, self.state.policy.node_timeout_seconds.into());
        let overdue = state.hosts.longest_silent().filter(|(lost, _)| lost.plus_seconds(timeout) <= self.now);
        if let Some(node) = overdue.and_then(|(_, name)| state.node(name)) {
            self.give_up(node);
        }
    }

    fn forget(&mut self) {
        let (state, now, age) = (self.state, self.now, self.state.policy.min_job_age_seconds.into());
        let old = state.retired.iter().take_while(|(ended, _)| ended.plus_seconds(age) <= now).take(SLICE);
        old.for_each(|(_, id)| self.record(Event::Forgotten(*id)));
    }
}
