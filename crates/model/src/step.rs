//! A step: one launch of tasks inside a job's allocation.

use std::borrow::Cow;

use crate::{
    Allocation, IndexSet, JobId, JobState, NodeSet, PayloadIds, Resources, StepId, Text, Time, Token, Uid, Usage,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exit {
    pub code: u32,
    /// Zero unless a signal ended the process.
    pub signal: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StepKind {
    #[default]
    Tasks,
    /// `salloc`'s shell on the job's first node.
    Interactive,
    /// An SSH session. It is no part of the job's work: its exit is not the job's, signals for the job pass it by, and
    /// what it leaves running stays until the job ends.
    Login,
}

impl StepKind {
    /// A shell is one task that sees all that the job has on its node, and takes none of it from other steps.
    pub fn is_shell(self) -> bool {
        self != Self::Tasks
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepSpec {
    pub name: Text,
    pub kind: StepKind,
    /// Those of its fields that mean something inside an allocation.
    pub resources: Resources,
    /// May share CPUs, memory and GPUs with the job's other steps.
    pub overlap: bool,
    /// Only the CPUs that its tasks ask for, not all of the job's on each node.
    pub exact: bool,
    /// Start at this node of the allocation.
    pub relative: Option<u32>,
    /// Shown to the owner alone.
    pub submit_line: Option<Text>,
    /// `--gres=none`.
    pub no_gres: bool,
    /// Its other tasks go on when one of its nodes leaves the job.
    pub no_kill: bool,
    /// A node that the job loses is replaced, and `srun` asks for the step again.
    pub auto_resume: bool,
    /// `--resv-ports`: how many it wants. Zero is one more than the most tasks that it has on a node.
    pub port_count: Option<u32>,
    /// The scheduler fills these in. No other step on any of its nodes has one of them.
    pub ports: Option<IndexSet>,
    /// The IP address of srun's host. The controller fills this in, and a loopback address stands for its own host.
    pub launch_address: Option<String>,
    /// Of a heterogeneous step: all of its components, this one included. The controller fills this in too.
    pub world: Vec<WorldPart>,
}

/// One of the steps whose tasks are numbered together, and share one MPI world. No two have a node in common.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorldPart {
    pub job: JobId,
    pub step: StepId,
    /// With only its nodes' names and ranks.
    pub allocation: Allocation,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub id: StepId,
    pub spec: StepSpec,
    pub token: Option<Token>,
    pub payload_ids: Option<PayloadIds>,
    pub started: Time,
    pub allocation: Allocation,
    /// The nodes that have not reported yet.
    pub waiting: NodeSet,
    pub result: StepResult,
    /// Set once it is to be stopped: CANCELLED, TIMEOUT or NODE_FAIL.
    pub stopping: Option<JobState>,
    pub stopped_by: Option<Uid>,
    pub state: JobState,
    pub ended: Option<Time>,
}

/// How a step went on one node, or so far on all of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepResult {
    /// The worst among the tasks.
    pub exit: Exit,
    pub usage: Usage,
    /// Why the tasks could not be started, with the path and the system's error.
    pub launch_failure: Option<Text>,
    pub out_of_memory: bool,
    /// Why there is no word from the tasks: `step` itself died.
    pub lost: Option<Text>,
    /// When the last task ended, which may be long before the controller hears of it. On the sender's clock between
    /// `step` and compute, and on the controller's from there on.
    pub ended: Option<Time>,
    /// `step` is sending the outputs, and is to be left to it.
    pub is_sending: bool,
    /// The launch failure is the node's doing, so a batch job goes back to the queue. From `step` it is only a claim.
    pub is_nodes_fault: bool,
    /// From `step` to compute: the job's inputs did not fit in the work folder.
    pub lacks_room: bool,
}

impl Exit {
    pub fn with_code(code: u32) -> Self {
        Self { code, signal: 0 }
    }

    pub fn by_signal(signal: u32) -> Self {
        Self { code: 0, signal }
    }

    pub fn is_success(self) -> bool {
        self == Self::default()
    }

    /// As a shell has it: a signal counts as 128 plus its number.
    pub fn status(self) -> u32 {
        if self.signal == 0 { self.code } else { self.signal.saturating_add(128) }
    }

    pub fn worse(self, other: Self) -> Self {
        if other.status() > self.status() { other } else { self }
    }
}

/// `CODE:SIGNAL`.
impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{}:{}", self.code, self.signal))
    }
}

impl StepResult {
    pub fn unstarted(cause: String) -> Self {
        Self { exit: Exit::with_code(1), launch_failure: Some(cause.into()), ..Self::default() }
    }

    /// Adds one node's result. The first error stands.
    pub fn add(&mut self, node: &str, result: &Self) {
        self.exit = self.exit.worse(result.exit);
        self.usage.add(node, &result.usage);
        self.ended = self.ended.max(result.ended);
        self.out_of_memory |= result.out_of_memory;
        if self.launch_failure.is_none() {
            self.launch_failure.clone_from(&result.launch_failure);
            self.is_nodes_fault = result.is_nodes_fault;
        }
        self.lost = self.lost.take().or_else(|| result.lost.clone());
    }
}

impl Step {
    /// In seconds.
    pub fn elapsed(&self, now: Time) -> u64 {
        self.ended.unwrap_or(now).seconds_since(self.started)
    }

    pub fn context(&self) -> StepContext {
        StepContext { id: self.id, spec: self.spec.clone(), started: self.started, allocation: self.allocation.clone() }
    }
}

/// What a step's own processes, and the `srun` that started them, are told about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepContext {
    pub id: StepId,
    pub spec: StepSpec,
    pub started: Time,
    pub allocation: Allocation,
}

impl StepContext {
    /// Where each rank runs: its own allocation, unless it is a component of a heterogeneous step.
    pub fn world(&self) -> Cow<'_, Allocation> {
        if self.spec.world.is_empty() {
            return Cow::Borrowed(&self.allocation);
        }
        let nodes = self.spec.world.iter().flat_map(|part| &part.allocation.nodes);
        Cow::Owned(Vec::from_iter(nodes.cloned()).into())
    }

    /// The position of the component that has this rank.
    pub fn component_of(&self, rank: u32) -> Option<usize> {
        let has_rank = |part: &WorldPart| part.allocation.nodes.iter().any(|on_node| on_node.tasks.contains(rank));
        self.spec.world.iter().position(has_rank)
    }
}
