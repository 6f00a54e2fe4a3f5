//! What a job waits for before it may start.

use crate::{Condition, JobId, Time};

/// One thing that a job waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DependencyTerm {
    pub condition: Condition,
    /// Absent for `singleton`.
    pub job: Option<JobId>,
    pub task: Option<u32>,
    pub delay_minutes: u32,
    /// Once settled, either the time from which it holds, or the job at the root of its failure.
    pub met: Option<Time>,
    pub failed_by: Option<JobId>,
    /// The controller found `job` to be an array.
    pub whole_array: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dependency {
    /// `?` between the terms rather than `,`.
    pub any: bool,
    pub terms: Vec<DependencyTerm>,
}

impl Dependency {
    /// Whether it has an `aftercorr`, by which each task of an array waits for another job's task.
    pub fn pairs_tasks(&self) -> bool {
        self.terms.iter().any(|term| term.condition == Condition::AfterCorr)
    }

    /// The time from which it holds, once that is known.
    pub fn met(&self) -> Option<Time> {
        let mut times = self.terms.iter().map(|term| term.met);
        if self.any { times.flatten().min() } else { times.try_fold(Time(0), |latest, met| Some(latest.max(met?))) }
    }

    /// If it can never hold, the job at the root of that.
    pub fn failed_by(&self) -> Option<JobId> {
        let hopeless = !self.any || self.terms.iter().all(|term| term.failed_by.is_some());
        self.terms.iter().find_map(|term| term.failed_by).filter(|_| hopeless)
    }
}
