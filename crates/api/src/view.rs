//! What one asker may see of a job.

mod context;
mod estimates;
mod files;
mod listing;
mod recovery;
mod times;

use std::sync::Arc;

use model::{
    Allocation, ArrayPart, Component, Dependency, Ending, Exit, FailedStep, FormerNode, Gid, GpuUsage, Hold,
    IdleGpuWarning, IndexSet, JobContainer, JobId, JobIdentity, JobKind, JobState, NodeAllocation, OutputTransfer,
    Pause, Preemption, Reruns, Resources, RetryPolicy, RunClock, Selector, StepId, StepKind, StepResult, Text, Time,
    TimeLimit, Transfer, Uid,
};

pub use listing::{Audience, JobViews};

/// A job, or some tasks of an array, in the queue or in the accounts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobView {
    pub id: JobId,
    /// Counts requeues, from 0.
    pub attempt: u32,
    pub uid: Uid,
    pub gid: Gid,
    pub spec: Arc<JobSpecView>,
    pub array: Option<ArrayPart>,
    pub submitted: Time,
    /// When its begin time and dependency stopped holding it back.
    pub eligible: Option<Time>,
    /// Under an accrue limit: since when its age counts, or Time::NEVER.
    pub accrues: Option<Time>,
    pub hold: Hold,
    pub priority: u32,
    /// As `squeue` shows it: COMPLETING until nothing of it is left on a node.
    pub state: JobState,
    /// As `sacct` shows it: final from the moment that the attempt ended, but not COMPLETED until its output is in.
    pub recorded_state: JobState,
    pub time_limit: TimeLimit,
    /// The time before which it may not start.
    pub begin: Option<Time>,
    /// Once it has been retried or resumed.
    pub reruns: Option<Box<Reruns>>,
    /// Once it has started.
    pub run: Option<RunView>,
    /// Once it has ended.
    pub ending: Option<Ending>,
    /// In the queue, those that are running. In the accounts, all that it has had.
    pub steps: Vec<StepView>,
    /// As the queue shows it. The ending's is 0:0 for a job that was cancelled.
    pub exit: Exit,
    /// The worst exit among its numbered steps.
    pub derived_exit: Exit,
    pub failed_step: Option<FailedStep>,
    pub admin_comment: Option<Text>,
    /// In place of that of `spec`. See [`Self::dependency`].
    pub own_dependency: Option<Dependency>,
    pub outputs: Option<OutputTransfer>,
}

/// What was asked for. [`model::JobOptions`] says what the fields mean.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobSpecView {
    pub kind: JobKind,
    pub name: Text,
    pub resources: Resources,
    pub component: Option<Component>,
    pub account: String,
    pub qos: String,
    pub association_partition: Option<String>,
    pub comment: Option<Text>,
    pub extra: Option<Text>,
    pub wckey: Option<Text>,
    pub tres_bind: Option<Text>,
    pub container: Option<Box<JobContainer>>,
    pub nice: i32,
    pub priority: Option<u32>,
    pub deadline: Option<Time>,
    pub dependency: Option<Dependency>,
    pub requeue: bool,
    pub retry: Option<Box<RetryPolicy>>,
    pub kill_on_invalid_dependency: bool,
    pub work_dir: Text,
    pub stdin: Option<Text>,
    pub stdout: Option<Text>,
    pub stderr: Option<Text>,
    pub command: Option<Text>,
    /// These two are empty but for the owner and administrators.
    pub arguments: Vec<Text>,
    pub submit_line: Option<Text>,
    pub submit_host: Text,
    pub submit_session: u32,
    pub submit_dir: Option<Text>,
    pub mail_user: Option<Text>,
    pub mail_types: Vec<String>,
    pub transfer: Option<Box<Transfer>>,
    pub condor: bool,
}

/// [`model::Run`] says what the fields mean.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunView {
    pub clock: RunClock,
    pub partition: String,
    pub allocation: Allocation,
    pub former_nodes: Vec<FormerNode>,
    pub holding: Vec<String>,
    pub backfilled: bool,
    pub is_stopped: bool,
    pub preemption: Option<Preemption>,
    pub priority: Option<u32>,
    pub idle_gpu_warning: Option<Box<IdleGpuWarning>>,
    pub gpu_usage: Option<Box<GpuUsage>>,
}

/// [`model::Step`] says what the fields mean.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepView {
    pub id: StepId,
    pub spec: StepSpecView,
    pub started: Time,
    pub allocation: Allocation,
    pub result: StepResult,
    pub stopping: Option<JobState>,
    pub stopped_by: Option<Uid>,
    pub state: JobState,
    pub ended: Option<Time>,
}

/// What a step asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepSpecView {
    pub name: Text,
    pub kind: StepKind,
    pub resources: Resources,
    pub ports: Option<model::IndexSet>,
    /// Absent but for the owner and administrators.
    pub submit_line: Option<Text>,
}

impl JobView {
    /// Since when its age counts in its priority.
    pub fn accrue_time(&self) -> Option<Time> {
        self.accrues.or(self.eligible).filter(|time| *time != Time::NEVER)
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.state, JobState::Pending | JobState::SpecialExit)
    }

    /// As `state`, but STOPPED for a running job that has been sent STOP.
    pub fn shown_state(&self) -> JobState {
        let is_stopped = self.state == JobState::Running && self.run.as_ref().is_some_and(|run| run.is_stopped);
        if is_stopped { JobState::Stopped } else { self.state }
    }

    /// Suspended or not.
    pub fn is_running(&self) -> bool {
        matches!(self.state, JobState::Running | JobState::Suspended)
    }

    /// HTCondor calls such a job completed, whatever its exit code, and any other that has ended removed.
    pub fn ran_to_its_end(&self) -> bool {
        self.run.is_some() && self.ending.as_ref().is_some_and(Ending::is_own_exit)
    }

    /// Ended, with nothing left on any node, and neither outputs nor a further attempt on their way.
    pub fn is_over(&self) -> bool {
        self.ending.is_some() && self.state != JobState::Completing
    }

    pub fn started(&self) -> Option<Time> {
        self.run.as_ref().map(|run| run.clock.started)
    }

    pub fn ended(&self) -> Option<Time> {
        self.ending.as_ref().map(|ending| ending.at)
    }

    /// In seconds, less the time for which it was suspended; zero if it never started.
    pub fn elapsed(&self, now: Time) -> u64 {
        self.run.as_ref().map_or(0, |run| run.clock.elapsed(self.ended().unwrap_or(now)))
    }

    /// In seconds.
    pub fn time_suspended(&self, now: Time) -> u64 {
        self.run.as_ref().map_or(0, |run| run.clock.time_suspended(self.ended().unwrap_or(now)))
    }

    /// Every suspension, in order.
    pub fn pauses(&self) -> impl Iterator<Item = Pause> + '_ {
        self.run.iter().flat_map(|run| run.clock.suspensions(self.ended()))
    }

    /// When it reaches its time limit: never, while it waits or is suspended.
    pub fn runs_out(&self) -> Time {
        self.run.as_ref().map_or(Time::NEVER, |run| run.clock.runs_out(self.time_limit))
    }

    /// Only while it runs.
    pub fn idle_gpu_warning(&self) -> Option<IdleGpuWarning> {
        self.run.as_ref().filter(|_| self.is_running())?.idle_gpu_warning.as_deref().copied()
    }

    /// With its verdict so far.
    pub fn dependency(&self) -> Option<&Dependency> {
        self.own_dependency.as_ref().or(self.spec.dependency.as_ref())
    }

    /// The one that it runs in, or all that it may run in, comma-separated.
    pub fn partition(&self) -> String {
        match &self.run {
            Some(run) => run.partition.clone(),
            None => self.spec.resources.partitions.join(","),
        }
    }

    /// What it was given on each node, the batch host first.
    pub fn allocated(&self) -> &[NodeAllocation] {
        self.run.as_ref().map_or(&[], |run| &run.allocation.nodes)
    }

    /// The names of those nodes.
    pub fn nodes(&self) -> impl Iterator<Item = &str> + Clone {
        self.allocated().iter().map(|on_node| on_node.node.as_str())
    }

    /// The nodes on which it still takes up room.
    pub fn holding(&self) -> &[String] {
        self.run.as_ref().map_or(&[], |run| &run.holding)
    }

    pub fn step(&self, id: StepId) -> Option<&StepView> {
        self.steps.iter().find(|step| step.id == id)
    }

    /// Its state, and then COMPLETING or SPECIAL_EXIT if it is that too. One that goes back to the queue is pending already.
    pub fn states(&self) -> impl Iterator<Item = JobState> {
        let is_requeued = self.ending.as_ref().is_some_and(|ending| ending.requeue.is_some());
        let base = if is_requeued { JobState::Pending } else { self.recorded_state };
        let flag = matches!(self.state, JobState::Completing | JobState::SpecialExit).then_some(self.state);
        [base].into_iter().chain(flag)
    }

    /// What holds of it, by Slurm's names.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        let asked = &self.spec.resources;
        let flags = [
            (self.spec.kill_on_invalid_dependency, "KILL_INVALID_DEPENDENCY"),
            (asked.spread, "SPREAD_JOB"),
            (asked.hardware.gres_binding == model::GresBinding::Enforced, "GRES_BINDING_ENFORCED"),
            (asked.hardware.gres_binding == model::GresBinding::Disabled, "GRES_BINDING_DISABLED"),
            (asked.tasks.is_some(), "EXACT_TASK_COUNT_REQUESTED"),
            (asked.cpus_per_task.is_some(), "EXACT_CPU_COUNT_REQUESTED"),
            (self.run.is_some(), "JOB_WAS_RUNNING"),
            (self.dependency().is_some_and(|dependency| dependency.met().is_none()), "DEPENDENT"),
        ];
        flags.into_iter().filter(|(holds, _)| *holds).map(|(_, flag)| flag)
    }

    /// Zero while it is held, as in Slurm.
    pub fn shown_priority(&self) -> u32 {
        if self.hold == Hold::None { self.priority } else { 0 }
    }

    /// The pattern that a batch job's output goes to.
    pub fn stdout_pattern(&self) -> Text {
        self.spec.stdout.clone().unwrap_or_else(|| self.default_stdout())
    }

    /// Leaves a record of several tasks with only those that `selectors` name. If none of them selects the record, or
    /// one selects all of it, it stays whole.
    pub fn narrow<'a>(&mut self, selectors: impl IntoIterator<Item = &'a Selector>) {
        let selecting = selectors.into_iter().filter(|selector| selector.selects(self));
        let wanted: Option<Vec<&IndexSet>> = selecting.map(|selector| selector.tasks.as_ref()).collect();
        let (Some(array), Some(wanted @ [_, ..])) = (&self.array, wanted.as_deref()) else { return };
        let mut tasks = IndexSet::default();
        for set in wanted {
            tasks.add(&set.intersection(&array.tasks));
        }
        self.keep_tasks(tasks);
    }

    /// Makes a record of an array stand for these tasks.
    pub fn keep_tasks(&mut self, tasks: IndexSet) {
        if let Some(array) = &mut self.array {
            array.single = tasks.len() == 1;
            array.tasks = tasks;
        }
    }
}

impl JobIdentity for JobView {
    fn id(&self) -> JobId {
        self.id
    }

    fn attempt(&self) -> u32 {
        self.attempt
    }

    fn array(&self) -> Option<&ArrayPart> {
        self.array.as_ref()
    }

    fn component(&self) -> Option<Component> {
        self.spec.component
    }

    fn name(&self) -> &Text {
        &self.spec.name
    }
}

impl StepView {
    /// In seconds.
    pub fn elapsed(&self, now: Time) -> u64 {
        self.ended.unwrap_or(now).seconds_since(self.started)
    }
}
