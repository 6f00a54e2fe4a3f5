//! One attempt of a job, from the moment that it is given its nodes.

use crate::{
    Allocation, Exit, FailedStep, FormerNode, GpuUsage, IdleGpuWarning, JobId, Money, NodeSet, OutputTransfer,
    RunClock, Step, Time, TimeLimit, WaitingSignal,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub clock: RunClock,
    pub partition: String,
    pub allocation: Allocation,
    pub former_nodes: Vec<FormerNode>,
    /// The nodes that have not yet said that the job's processes are gone.
    pub holding: NodeSet,
    pub backfilled: bool,
    /// Its nodes are not told of it until `controller.prolog` has succeeded.
    pub awaits_prolog: bool,
    pub preemption: Option<Preemption>,
    /// As it was when the job started.
    pub priority: Option<u32>,
    /// What an hour of it cost when it started, on those of its nodes that had a price. Budgets count by this.
    pub rate: Option<Money>,
    /// What was left until its deadline when it started, if it has no time limit.
    pub until_deadline: Option<TimeLimit>,
    /// What its time limit was cut to for this attempt. It holds for as long as the job has its `--time-min`.
    pub shortened_limit: Option<TimeLimit>,
    /// Its processes are gone and its outputs wait for room in the spool, so its CPUs, memory and devices are free.
    pub is_vacated: bool,
    /// Those that a node has yet to take, in order.
    pub signals: Vec<WaitingSignal>,
    pub last_signal: u32,
    /// The last of STOP and CONT that was sent to the whole job was STOP. It keeps its CPUs, and its time runs on.
    pub is_stopped: bool,
    /// While it stands.
    pub idle_gpu_warning: Option<Box<IdleGpuWarning>>,
    /// On the nodes that it has left.
    pub gpu_usage: Option<Box<GpuUsage>>,
    pub progress: RunProgress,
}

/// What has happened on a run's nodes so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunProgress {
    /// In the scheduler, those that are running. The accounts add those that have ended.
    pub steps: Vec<Step>,
    pub next_step: u32,
    /// The id `interactive` has been used.
    pub had_interactive_step: bool,
    /// The worst exit among its numbered steps.
    pub derived_exit: Exit,
    /// One of its steps ran out of memory.
    pub out_of_memory: bool,
    /// How its main step exited, if that was after the job had been ended from outside.
    pub last_exit: Option<Exit>,
    pub failed_step: Option<FailedStep>,
    /// When a node last said that none of its processes is left.
    pub cleared: Option<Time>,
    pub outputs: Option<OutputTransfer>,
}

/// A job must make way for another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Preemption {
    pub at: Time,
    /// When its grace is over.
    pub deadline: Time,
    pub by: JobId,
    pub requeue: bool,
}

impl Run {
    /// Whether it still has processes on a node, or outputs on their way to the submit host.
    pub fn is_active(&self) -> bool {
        !self.holding.is_empty() || self.progress.outputs.as_ref().is_some_and(OutputTransfer::is_under_way)
    }
}
