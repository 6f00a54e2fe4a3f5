//! Starting steps, and reaching those that run.

use model::{JobContext, JobId, Payload, StepContext, StepSpec, Ticket, Token};

use crate::JobView;

/// A step to start in a job's allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepRequest {
    pub token: Token,
    pub job: JobId,
    pub spec: StepSpec,
    pub payload: Payload,
    /// Where the job's CPUs are in use by its other steps: wait for them, rather than refuse with NodesBusy.
    pub wait: bool,
}

/// A step that has started, and the way to its streams.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    pub job: JobContext,
    pub step: StepContext,
    /// Of each of the step's nodes, in the order of its allocation. Each may be several, between commas, to be tried in
    /// turn.
    pub addresses: Vec<String>,
    pub ticket: Ticket,
    pub cluster: String,
}

/// Refused with Unavailable while the node cannot be reached, and with AlreadyDone once the step is gone from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attach {
    pub address: String,
    pub ticket: Ticket,
}

/// What running steps have used so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sampled {
    /// Each with only the steps that were asked about, whose `result.usage` is what they have used so far.
    pub jobs: Vec<JobView>,
}
