//! Keeps track of which jobs' dependencies can be settled, as the jobs that they wait for come along.

use model::{Job, JobId, JobIdentity};

use super::State;
use super::dependency::{self, judge_part};
use super::dependents::{self, Part};
use super::names::NameKey;
use crate::index::toggle;

/// All that other jobs' dependencies can see of a job.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Milestones {
    is_pending: bool,
    is_over: bool,
    pub name: NameKey,
}

impl Milestones {
    pub fn of(job: &Job) -> Self {
        Self { is_pending: job.is_pending(), is_over: job.is_over(), name: NameKey::of(job) }
    }
}

/// All that a dependency on a whole array can see of it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct ArrayMilestones {
    has_started: bool,
    is_over: bool,
}

impl State {
    pub(super) fn array_milestones(&self, id: JobId) -> Option<ArrayMilestones> {
        let array = self.arrays.get(&id)?;
        let progress = array.outcome.array.as_ref()?;
        Some(ArrayMilestones {
            has_started: progress.started.len() == progress.tasks.len(),
            is_over: array.unfinished == 0,
        })
    }

    /// For a job that has just been entered.
    pub(super) fn review(&mut self, id: JobId) {
        let Some(job) = self.job(id).filter(|job| job.dependency().is_some()) else { return };
        let judged = dependents::keys(job).map(|(key, term)| (key, judge_part(self, key, term.condition)));
        for (key, verdict) in Vec::from_iter(judged) {
            self.dependents.set_verdict(key, verdict);
        }
        self.review_tally(id);
    }

    fn review_tally(&mut self, id: JobId) {
        let is_decidable = self.job(id).is_some_and(|job| dependency::has_a_move(self, job));
        toggle(&mut self.decidable, id, is_decidable);
    }

    /// After a job has passed a milestone. `array` is how its array stood before.
    pub(super) fn review_dependents(&mut self, id: JobId, array: Option<ArrayMilestones>, names: [NameKey; 2]) {
        let Some(job) = self.job(id) else { return };
        let family = job.family();
        let mut terms = Vec::new();
        if job.array.is_none() || id != family {
            terms.extend(self.dependents.on(id, Part::Whole..=Part::Paired));
        }
        if let Some(part) = &job.array {
            let first = if self.array_milestones(family) == array { Part::Paired } else { Part::Whole };
            terms.extend(self.dependents.on(family, first..=Part::Paired));
            terms.extend(self.dependents.on_tasks(family, &part.tasks));
        }
        for (key, condition) in terms {
            let verdict = judge_part(self, key, condition);
            if self.dependents.set_verdict(key, verdict) || key.part == Part::Paired {
                self.review_tally(key.waiter);
                self.jobs.tidy();
            }
        }
        for name in names {
            for id in self.first_singletons(name).unwrap_or_default() {
                self.review_tally(id);
            }
        }
    }

    /// The oldest job of that name is the only one that `singleton` can let go, with its array's or its own other records.
    fn first_singletons(&self, name: NameKey) -> Option<Vec<JobId>> {
        let job = self.job(self.names.oldest(name)?)?;
        // Even one whose own dependency has failed stands for its array's other tasks.
        let unmet = job.dependency().filter(|dependency| dependency.met().is_none());
        let has_singleton = unmet.is_some_and(|dependency| dependency.terms.iter().any(|term| term.job.is_none()));
        Some(match self.arrays.get(&job.family()) {
            Some(array) if has_singleton => array.members.iter().copied().collect(),
            _ if job.component().is_some() => self.components(job.leader()).map(|each| each.id).collect(),
            _ => vec![job.id],
        })
    }
}
