//! What the controller and a node's compute daemon tell each other.

use model::{
    Job, JobContext, JobState, Load, NodeSpec, Payload, Preemption, ProbeResults, SignalOrder, Step, StepContext,
    StepId, StepResult, Time, Usage,
};

use crate::{JobKey, ProgramReport};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeHello {
    pub spec: NodeSpec,
    /// Why it can start nothing.
    pub fault: Option<String>,
    /// What its probes say, unless they have yet to.
    pub probes: Option<ProbeResults>,
    /// The host is no node, and only runs errands.
    pub offers_nothing: bool,
    pub filesystem_domain: Option<String>,
}

/// All that a node should be doing for one job, so an assignment that is lost or repeated does no harm.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assignment {
    pub job: JobContext,
    /// Those that this node has not reported.
    pub steps: Vec<AssignedStep>,
    /// For the steps that are new on this link.
    pub payloads: Vec<StepPayload>,
    /// The controller's clock, which the other times here are on.
    pub now: Time,
    /// When the job reaches its time limit: never, while it is suspended.
    pub runs_out: Time,
    /// As in [`model::RunClock`].
    pub suspended: Option<Time>,
    pub suspended_ms: u64,
    pub preemption: Option<Preemption>,
    pub kill_grace_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssignedStep {
    pub step: StepContext,
    /// Set once it is to be stopped: CANCELLED or TIMEOUT.
    pub stopping: Option<JobState>,
    /// A step that somebody cancels by name has no grace, as in Slurm.
    pub is_abrupt: bool,
}

impl Assignment {
    /// It has no payloads yet, and `now` is for whoever sends it to fill in.
    pub fn of(job: &Job, node: &str, kill_grace_seconds: u32) -> Self {
        let unreported = job.steps().iter().filter(|step| step.waiting.iter().any(|waiting| waiting == node));
        let assigned = |step: &Step| AssignedStep {
            step: step.context(),
            stopping: step.stopping,
            is_abrupt: step.stopped_by.is_some(),
        };
        let run = job.run();
        Self {
            job: job.context(),
            steps: unreported.map(assigned).collect(),
            payloads: Vec::new(),
            now: Time::default(),
            runs_out: job.runs_out(),
            suspended: run.and_then(|run| run.clock.suspended),
            suspended_ms: run.map_or(0, |run| run.clock.suspended_ms),
            preemption: run.and_then(|run| run.preemption),
            kill_grace_seconds,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepPayload {
    pub step: StepId,
    pub payload: Payload,
    /// Why the journal could not give the parcel, which is then empty. A step that has not started yet fails.
    pub damage: Option<String>,
}

/// Sent again on each new link until the node has said that it has taken it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalDelivery {
    pub key: JobKey,
    /// Absent for those that the scope names.
    pub step: Option<StepId>,
    pub order: SignalOrder,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalReceipt {
    pub key: JobKey,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleRequest {
    pub id: u64,
    pub key: JobKey,
    pub step: StepId,
}

/// Node to controller. Reports are sent again on each new link until an assignment shows them recorded.
#[derive(Clone, Debug, PartialEq)]
pub enum FromNode {
    StepEnded(StepEnded),
    /// The job passed its time limit, and the node is stopping it.
    TimedOut(JobKey),
    /// None of the job's processes is left here.
    Cleared(JobKey),
    Fault(Fault),
    Sampled(SampleAnswer),
    Load(Load),
    Program(ProgramReport),
    SignalTaken(SignalReceipt),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepEnded {
    pub key: JobKey,
    pub step: StepId,
    pub result: StepResult,
    /// The node stopped it at its own time limit.
    pub timed_out: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fault {
    /// Absent once the node is well again.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SampleAnswer {
    pub id: u64,
    pub usage: Option<Usage>,
}
