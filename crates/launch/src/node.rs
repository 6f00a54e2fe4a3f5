//! What the controller and a node's compute daemon tell each other.

use model::{
    Ending, GpuLoad, GpuUsage, IdleGpuWarning, Job, JobContext, JobEnd, JobId, JobState, Load, NodeSpec, Payload,
    Preemption, ProbeResults, SignalOrder, Step, StepContext, StepId, StepResult, Time, Usage,
};

use crate::{JobKey, ProgramReport};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeHello {
    pub spec: NodeSpec,
    /// Why it can start nothing.
    pub fault: Option<String>,
    /// What its probes say, unless they have yet to.
    pub probes: Option<ProbeResults>,
    /// The host is no node, and only runs programs for its controller.
    pub offers_nothing: bool,
    pub filesystem_domain: Option<String>,
    /// What it has of the cluster's settings. It is let in only with the present ones.
    pub settings: model::HostSettings,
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
    pub idle_gpu_warning: Option<IdleGpuWarning>,
    /// The cluster keeps jobs from other users, so the node's metrics do not name it.
    pub is_private: bool,
    pub step_defaults: model::StepDefaults,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AssignedStep {
    pub step: StepContext,
    /// Set once it is to be stopped: CANCELLED, TIMEOUT or NODE_FAIL.
    pub stopping: Option<JobState>,
    /// A step that somebody cancels by name has no grace, as in Slurm.
    pub is_abrupt: bool,
}

impl Assignment {
    /// It has no payloads yet, and `now`, `is_private` and `step_defaults` are for whoever sends it to fill in.
    pub fn of(job: &Job, node: &str, kill_grace_seconds: u32) -> Self {
        let unreported = job.steps().iter().filter(|step| step.waiting.contains(node));
        let assigned = |step: &Step| AssignedStep {
            step: step.context(),
            stopping: step.stopping,
            is_abrupt: step.stopped_by.is_some(),
        };
        let run = job.run();
        Self {
            job: context_on(job, node),
            steps: unreported.map(assigned).collect(),
            payloads: Vec::new(),
            now: Time::default(),
            runs_out: job.runs_out(),
            suspended: run.and_then(|run| run.clock.suspended),
            suspended_ms: run.map_or(0, |run| run.clock.suspended_ms),
            preemption: run.and_then(|run| run.preemption),
            kill_grace_seconds,
            idle_gpu_warning: job.idle_gpu_warning(),
            is_private: false,
            step_defaults: model::StepDefaults::default(),
        }
    }
}

/// To a node that it is leaving, a job has ended.
fn context_on(job: &Job, node: &str) -> JobContext {
    let mut context = job.context();
    let former = job.node_history().former.iter().rfind(|former| former.name() == node);
    if let Some(former) = former.filter(|_| job.is_leaving(node)) {
        let ending = Ending { state: JobState::Cancelled, at: former.until, ..Ending::default() };
        context.end.get_or_insert(JobEnd { ending, ..JobEnd::default() });
        context.allocation.nodes.change(|nodes| nodes.push(former.on_node.clone()));
    }
    context
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepPayload {
    pub step: StepId,
    pub payload: Payload,
    /// Why the journal could not give the payload, which is then empty. A step that has not started yet fails.
    pub damage: Option<String>,
}

/// Sent again on each new link until the node has said that it has taken it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SignalDelivery {
    pub key: JobKey,
    /// Absent for those that the scope names.
    pub step: Option<StepId>,
    pub order: SignalOrder,
    pub number: u32,
    /// As in [`model::WaitingSignal`].
    pub message: Option<model::Text>,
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
    Cleared(NodeCleared),
    Fault(Fault),
    Sampled(SampleAnswer),
    Load(Load),
    Program(ProgramReport),
    SignalTaken(SignalReceipt),
    Gpus(NodeGpuLoad),
}

/// None of the job's processes is left here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCleared {
    pub job: JobId,
    pub attempt: u32,
    /// Of its GPUs here, over its whole run.
    pub gpu_usage: Option<GpuUsage>,
}

impl From<JobKey> for NodeCleared {
    fn from(JobKey { job, attempt }: JobKey) -> Self {
        Self { job, attempt, gpu_usage: None }
    }
}

/// What a node's GPUs are doing. It is not sent again, and never goes into the journal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeGpuLoad {
    pub load: GpuLoad,
    /// Those that hold any of them.
    pub jobs: Vec<JobGpuLoad>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobGpuLoad {
    pub key: JobKey,
    pub load: GpuLoad,
    /// It waits here for its prolog or its input files, so its GPUs on other nodes are not idle either.
    pub is_preparing: bool,
    /// For how long every reading has shown all of its GPUs here doing no work for it.
    pub idle_seconds: Option<u64>,
    /// Since this node passed the warning on.
    pub warned_seconds: Option<u64>,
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

#[cfg(test)]
mod tests {
    use model::{Phase, Run, RunClock, RunProgress, TimeLimit, Uid};

    use super::*;

    fn step(id: u32, waiting: &[&str]) -> Step {
        Step { id: StepId(id), waiting: waiting.iter().copied().collect(), ..Step::default() }
    }

    fn running(run: Run) -> Job {
        Job { phase: Phase::Running(Box::new(run)), ..Job::default() }
    }

    fn with_steps(steps: Vec<Step>) -> Job {
        running(Run { progress: RunProgress { steps, ..RunProgress::default() }, ..Run::default() })
    }

    #[test]
    fn a_node_is_assigned_only_the_steps_that_it_has_yet_to_report() {
        let job = with_steps(vec![step(0, &["n1", "n2"]), step(1, &["n2"])]);
        let ids = |node| Assignment::of(&job, node, 30).steps.iter().map(|each| each.step.id.0).collect::<Vec<_>>();
        assert_eq!(ids("n1"), [0]);
        assert_eq!(ids("n2"), [0, 1]);
        assert!(ids("n3").is_empty());
    }

    #[test]
    fn a_wide_jobs_assignment_is_hardly_longer_than_a_narrow_ones_and_arrives_whole() {
        use model::{IndexSet, NodeAllocation, WorldPart};
        use proto::Message;

        let encoded = |width: u32| {
            let on = |at| NodeAllocation { node: format!("n{at}"), tasks: IndexSet::single(at), ..Default::default() };
            let nodes = |count: u32| Vec::from_iter((1..=count).map(on)).into();
            let mut step = Step { allocation: nodes(width - 1), ..step(0, &["n1"]) };
            step.spec.world = vec![WorldPart { allocation: nodes(width - 2), ..WorldPart::default() }];
            let progress = RunProgress { steps: vec![step], ..RunProgress::default() };
            let job = running(Run { allocation: nodes(width), progress, ..Run::default() });
            let mut assignment = Assignment::of(&job, "n1", 30);
            assignment.job.components = vec![JobContext { allocation: nodes(width - 3), ..job.context() }];
            let bytes = assignment.encode_to_vec();
            assert_eq!(Assignment::decode(&bytes).unwrap(), assignment);
            bytes.len()
        };
        assert!(encoded(5000) < encoded(5) + 10);
    }

    #[test]
    fn only_a_step_that_somebody_has_cancelled_gets_no_grace() {
        let timed_out = Step { stopping: Some(JobState::Timeout), ..step(0, &["n1"]) };
        let cancelled = Step { stopping: Some(JobState::Cancelled), stopped_by: Some(Uid(1000)), ..step(1, &["n1"]) };
        let assignment = Assignment::of(&with_steps(vec![timed_out, cancelled]), "n1", 30);
        let stops: Vec<_> = assignment.steps.iter().map(|each| (each.stopping, each.is_abrupt)).collect();
        assert_eq!(stops, [(Some(JobState::Timeout), false), (Some(JobState::Cancelled), true)]);
    }

    #[test]
    fn the_time_limit_is_put_off_by_a_past_suspension_and_never_comes_during_one() {
        let runs_out = |suspended| {
            let clock = RunClock { suspended, suspended_ms: 5_000, ..RunClock::started_at(Time(1_000)) };
            let job = running(Run { clock, until_deadline: Some(TimeLimit::from_seconds(60)), ..Run::default() });
            Assignment::of(&job, "n1", 30).runs_out
        };
        assert_eq!(runs_out(None), Time(66_000));
        assert_eq!(runs_out(Some(Time(9_000))), Time::NEVER);
    }
}
