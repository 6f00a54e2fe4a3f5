//! What names one attempt of a job, and one of its steps.

use model::{JobId, JobIdentity, StepId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobKey {
    pub job: JobId,
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepKey {
    pub job: JobId,
    pub attempt: u32,
    pub step: StepId,
}

impl JobKey {
    pub fn of(job: &impl JobIdentity) -> Self {
        Self { job: job.id(), attempt: job.attempt() }
    }

    pub fn step(self, step: StepId) -> StepKey {
        StepKey { job: self.job, attempt: self.attempt, step }
    }
}

impl StepKey {
    pub fn job_key(self) -> JobKey {
        JobKey { job: self.job, attempt: self.attempt }
    }
}
