//! Submitting, listing, changing and waiting for jobs.

use model::{
    Briefs, JobFilter, JobId, JobOrder, JobRefusal, JobRequest, JobStatus, Payload, Selector, StepId, Time, Token,
};

use crate::JobView;

/// A job to submit. [`Submit::batch`] makes one for a script.
#[derive(Clone, Debug, PartialEq)]
pub struct Submit {
    /// A submission that is repeated with the same token gets the same job.
    pub token: Token,
    pub request: JobRequest,
    /// For a batch job.
    pub payload: Option<Payload>,
    pub test_only: bool,
    /// With `test_only`, from an administrator: a `job_submit.lua` to try in place of the cluster's.
    pub rules: Option<String>,
    /// Refuse with NodesBusy unless it starts at once.
    pub immediate: bool,
    /// `-M`: refuse unless this is the cluster's name.
    pub cluster: Option<String>,
    /// If the job starts at once, this step starts in the same commit, under the same token.
    pub first_step: Option<FirstStep>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FirstStep {
    pub spec: model::StepSpec,
    pub payload: Payload,
}

impl Submit {
    /// With a new token.
    pub fn new(request: JobRequest, payload: Option<Payload>) -> std::io::Result<Self> {
        let token = ipc::random::token()?;
        Ok(Self {
            token,
            request,
            payload,
            test_only: false,
            rules: None,
            immediate: false,
            cluster: None,
            first_step: None,
        })
    }
}

/// A job in the controller's memory, with what only the scheduler can tell about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueuedJob {
    pub job: JobView,
    pub status: JobStatus,
}

/// A job that the controller has taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submitted {
    pub job: JobId,
    pub cluster: String,
    /// For standard error.
    pub warnings: Vec<String>,
    /// It was given its nodes in the same commit.
    pub started: bool,
    /// For its `first_step`, unless that has still to be asked for.
    pub grant: Option<Box<crate::Grant>>,
}

/// Which jobs of the queue to list, and what to work out for them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobQuery {
    pub filter: JobFilter,
    /// The `next` of the page before.
    pub after: Option<JobId>,
    /// Fill in `explanation`.
    pub explain: bool,
    /// Fill in `expected_start` and `expected_nodes`.
    pub forecast: bool,
    /// Fill in `factors`.
    pub factors: bool,
    /// Waiting jobs that are no arrays may come as `briefs`.
    pub brief: bool,
    /// Fill in `gpu_load`.
    pub gpu_load: bool,
}

/// In order of id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobPage {
    pub jobs: Vec<QueuedJob>,
    pub next: Option<JobId>,
    pub now: Time,
    /// The filter's selectors that name no job in memory, whatever the rest of the filter says.
    pub unknown: Vec<Selector>,
    pub cluster: String,
    /// Those that are not in `jobs`, if the query allowed it.
    pub briefs: Briefs,
}

/// A change to some jobs, with a token that makes it safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub token: Token,
    pub order: JobOrder,
}

/// Which jobs an [`Order`] reached, and which refused it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ordered {
    pub refusals: Vec<JobRefusal>,
    /// The jobs that it reached, up to a thousand of them.
    pub reached: Vec<Selector>,
}

/// A job or step to wait for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Await {
    pub job: JobId,
    pub until: Until,
    /// Wait for this step to end instead.
    pub step: Option<StepId>,
    /// Cancel the job or step if this caller hangs up, or fails to ask again after a restart. An allocation or a
    /// numbered step that nobody has tethered for two minutes is cancelled too.
    pub tether: bool,
    /// For [`Until::Notified`]: the number of the last message that the caller has had.
    pub seen_message: u32,
}

/// What `scontrol notify` has sent to an allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobMessage {
    pub number: u32,
    pub text: model::Text,
}

/// The point in a job's life at which a wait ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    /// Nothing of it is left on any node. For an array: of any task; the reply is then the task that ended worst.
    #[default]
    Over,
    /// It has started, or ended without starting.
    Started,
    /// It has ended, though its processes may still be on their way out.
    Ending,
    /// An allocation has a message for its owner, which is then the reply, or it has ended.
    Notified,
    /// A warning about its idle GPUs stands, or it has ended.
    IdleGpusWarned,
    /// No such warning stands, as when it has ended.
    IdleGpuWarningWithdrawn,
}

impl Await {
    pub fn of(job: JobId, until: Until) -> Self {
        Self { job, until, step: None, tether: false, seen_message: 0 }
    }
}
