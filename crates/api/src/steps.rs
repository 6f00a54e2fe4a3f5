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
    /// For a heterogeneous step: the components after this one. All start, or none.
    pub others: Vec<StepComponent>,
}

/// Its job is the first component's, or another component of the same heterogeneous job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepComponent {
    pub job: JobId,
    pub spec: StepSpec,
    pub payload: Payload,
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
    pub defaults: model::StepDefaults,
    /// One for each of the request's `others`.
    pub others: Vec<Grant>,
}

impl Grant {
    /// Itself, and then its others.
    pub fn components(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.others)
    }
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
