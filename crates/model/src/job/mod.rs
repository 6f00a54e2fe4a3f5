//! A job, from what its owner asked for to how it ended.
//!
//! A front end builds a [`JobRequest`]. Admission makes a [`Job`] of it, which only the scheduler and the accounts
//! hold. Its own processes are given a [`JobContext`], and everybody else a view from the crate `api`.

mod array;
mod clock;
mod component;
mod context;
mod ending;
mod identity;
mod idle_gpus;
mod node_history;
mod old_outcomes;
mod output;
mod phase;
mod plain;
mod request;
mod retry;
mod run;
mod size;
mod spec;

use crate::{
    Dependency, Exit, Gid, Hold, JobId, JobKind, JobState, NodeAllocation, NodeSet, PayloadIds, Step, StepId, Text,
    Time, TimeLimit, Token, Uid, WaitingSignal,
};

pub use array::*;
pub use clock::*;
pub use component::*;
pub use context::*;
pub use ending::*;
pub use identity::*;
pub use idle_gpus::*;
pub use node_history::*;
pub use old_outcomes::*;
pub use output::*;
pub use phase::*;
pub use plain::*;
pub use request::*;
pub use retry::*;
pub use run::*;
pub use size::*;
pub use spec::*;

/// An admitted job, or some tasks of an array.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub id: JobId,
    /// Counts requeues, from 0.
    pub attempt: u32,
    pub uid: Uid,
    pub gid: Gid,
    /// An array's tasks share it, so what the scheduler works out for each of them is kept beside it.
    pub spec: SharedSpec,
    /// Of the submission, so that a repeated one is recognised.
    pub token: Option<Token>,
    /// Of a batch job.
    pub payload_ids: Option<PayloadIds>,
    pub array: Option<ArrayPart>,
    pub submitted: Time,
    /// When its begin time and dependency stopped holding it back.
    pub eligible: Option<Time>,
    /// Under an accrue limit: since when its age counts, which is Time::NEVER until the limit has room for it.
    pub accrues: Option<Time>,
    /// A running job may be held too.
    pub hold: Hold,
    pub priority: u32,
    pub admin_comment: Option<Text>,
    /// Of the last order whose effect would double if it were repeated.
    pub order_token: Option<Token>,
    /// It may not start again before then, as it has been preempted or keeps being requeued.
    pub deferred: Option<Time>,
    /// Once it has been retried or resumed.
    pub reruns: Option<Box<Reruns>>,
    /// Its dependency with the verdict for its own tasks, where `aftercorr` gives each task its own.
    pub paired_dependency: Option<Dependency>,
    /// The last record of this attempt that its log has been given, or never will be.
    pub last_logged: Option<LogRecord>,
    pub phase: Phase,
}

impl Job {
    /// As `squeue` shows it: COMPLETING until it is over.
    pub fn state(&self) -> JobState {
        match self.phase {
            Phase::Pending if self.hold == Hold::SpecialExit => JobState::SpecialExit,
            _ if self.ending().is_some() && !self.is_over() => JobState::Completing,
            _ => self.recorded_state(),
        }
    }

    /// As `sacct` shows it: final from the moment that the attempt ended, but not COMPLETED until its output is in.
    pub fn recorded_state(&self) -> JobState {
        match &self.phase {
            Phase::Pending => JobState::Pending,
            Phase::Running(run) if run.clock.suspended.is_some() => JobState::Suspended,
            Phase::Running(_) => JobState::Running,
            Phase::Completing { ending, .. } if ending.state == JobState::Completed && self.is_sending_outputs() => {
                JobState::Completing
            }
            Phase::Completing { ending, .. } | Phase::Ended { ending, .. } => ending.state,
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.phase, Phase::Pending)
    }

    /// Suspended or not.
    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running(_))
    }

    pub fn is_suspended(&self) -> bool {
        self.run().is_some_and(|run| run.clock.suspended.is_some())
    }

    /// Ended, with no further attempt to come.
    pub fn is_over(&self) -> bool {
        matches!(&self.phase, Phase::Ended { ending, .. } if ending.requeue.is_none())
    }

    /// Whether it has a log that is due this record and has not been given it.
    pub fn owes_log(&self, record: LogRecord) -> bool {
        let has_log = self.spec.options.transfer.as_ref().is_some_and(|transfer| transfer.logged);
        let is_due = match record {
            LogRecord::Start => self.run().is_some(),
            LogRecord::End => self.is_over(),
        };
        has_log && is_due && self.last_logged < Some(record)
    }

    pub fn run(&self) -> Option<&Run> {
        self.phase.run()
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.phase.ending()
    }

    pub fn started(&self) -> Option<Time> {
        self.run().map(|run| run.clock.started)
    }

    pub fn ended(&self) -> Option<Time> {
        self.ending().map(|ending| ending.at)
    }

    /// The time before which it may not start.
    pub fn begin(&self) -> Option<Time> {
        self.spec.options.begin.max(self.deferred)
    }

    /// With its verdict, once it has one.
    pub fn dependency(&self) -> Option<&Dependency> {
        self.paired_dependency.as_ref().or(self.spec.options.dependency.as_ref())
    }

    pub fn time_limit(&self) -> TimeLimit {
        let asked = self.spec.resources.time_limit.filter(|limit| *limit != TimeLimit::UNLIMITED);
        self.shortened_limit().or(asked).or_else(|| self.run()?.until_deadline).unwrap_or(TimeLimit::UNLIMITED)
    }

    /// The time limit of this attempt, if it started with less than it asked for.
    pub fn shortened_limit(&self) -> Option<TimeLimit> {
        self.spec.resources.selection.time_min?;
        self.run()?.shortened_limit
    }

    /// When it reaches its time limit: never, while it waits or is suspended.
    pub fn runs_out(&self) -> Time {
        self.run().map_or(Time::NEVER, |run| run.clock.runs_out(self.time_limit()))
    }

    /// In seconds, less the time for which it was suspended; zero if it never started.
    pub fn elapsed(&self, now: Time) -> u64 {
        self.run().map_or(0, |run| run.clock.elapsed(self.ended().unwrap_or(now)))
    }

    /// Every suspension, in order.
    pub fn pauses(&self) -> impl Iterator<Item = Pause> + '_ {
        self.run().into_iter().flat_map(|run| run.clock.suspensions(self.ended()))
    }

    /// The one that it runs in, or all that it may run in, comma-separated.
    pub fn partition(&self) -> String {
        match self.run() {
            Some(run) => run.partition.clone(),
            None => self.spec.resources.partitions.join(","),
        }
    }

    /// What it was given on each node, the batch host first.
    pub fn allocated(&self) -> &[NodeAllocation] {
        self.run().map_or(&[], |run| &run.allocation.nodes)
    }

    /// The names of those nodes.
    pub fn nodes(&self) -> impl Iterator<Item = &str> + Clone {
        self.allocated().iter().map(|on_node| on_node.node.as_str())
    }

    /// The nodes on which it still takes up room.
    pub fn holding(&self) -> &NodeSet {
        self.run().map_or(NodeSet::EMPTY, |run| &run.holding)
    }

    pub fn node_history(&self) -> NodeHistory<'_> {
        self.run().map(Run::node_history).unwrap_or_default()
    }

    /// Whether the node is no longer the job's, and has yet to say that it is clear of it.
    pub fn is_leaving(&self, node: &str) -> bool {
        self.node_history().former.iter().any(|former| former.name() == node)
            && self.nodes().all(|own| own != node)
            && self.holding().contains(node)
    }

    /// Whether it runs, and waits for a node in place of one that it has lost.
    pub fn awaits_replacement(&self) -> bool {
        self.is_running() && self.node_history().vacancies().next().is_some()
    }

    /// What this attempt came of, if the scheduler itself called for it.
    pub fn rerun(&self) -> Option<Rerun> {
        self.reruns.as_ref()?.kind
    }

    pub fn retries(&self) -> u32 {
        self.reruns.as_ref().map_or(0, |reruns| reruns.retries)
    }

    /// Whether it has lost a node under a step with `--auto-resume`, and is not whole again yet.
    pub fn is_recovering(&self) -> bool {
        match self.ending() {
            Some(ending) => ending.rerun == Some(Rerun::Resume),
            None if self.is_pending() => self.rerun() == Some(Rerun::Resume),
            None => self.awaits_replacement(),
        }
    }

    pub fn is_vacated(&self) -> bool {
        self.run().is_some_and(|run| run.is_vacated)
    }

    /// Those that a node has yet to take, in order.
    /// Only while it runs.
    pub fn idle_gpu_warning(&self) -> Option<IdleGpuWarning> {
        self.run().filter(|_| self.is_running())?.idle_gpu_warning.as_deref().copied()
    }

    pub fn waiting_signals(&self) -> &[WaitingSignal] {
        self.run().map_or(&[], |run| &run.signals)
    }

    /// From `scontrol notify`, in order and with their numbers.
    pub fn messages_for_salloc(&self) -> impl DoubleEndedIterator<Item = (u32, &Text)> {
        let own = self.waiting_signals().iter().filter(|signal| signal.nodes == [WaitingSignal::SALLOC]);
        own.filter_map(|signal| Some((signal.number, signal.message.as_ref()?)))
    }

    pub fn steps(&self) -> &[Step] {
        self.run().map_or(&[], |run| &run.progress.steps)
    }

    pub fn step(&self, id: StepId) -> Option<&Step> {
        self.steps().iter().find(|step| step.id == id)
    }

    /// The number that its next step gets.
    pub fn next_step(&self) -> u32 {
        self.run().map_or(0, |run| run.progress.next_step)
    }

    /// When a node last said that none of its processes is left.
    pub fn cleared(&self) -> Option<Time> {
        self.run()?.progress.cleared
    }

    /// The step whose end is the job's end.
    pub fn main_step(&self) -> Option<StepId> {
        self.spec.options.kind.main_step()
    }

    /// As the queue shows it. The accounts keep the ending's, which is 0:0 for a job that was cancelled.
    pub fn shown_exit(&self) -> Exit {
        let after_the_end = self.run().and_then(|run| run.progress.last_exit);
        after_the_end.or(self.ending().map(|ending| ending.exit)).unwrap_or_default()
    }

    /// The worst exit among its numbered steps.
    pub fn derived_exit(&self) -> Exit {
        self.run().map(|run| run.progress.derived_exit).unwrap_or_default()
    }

    pub fn outputs(&self) -> Option<&OutputTransfer> {
        self.run()?.progress.outputs.as_ref()
    }

    pub fn output_stage(&self) -> Option<OutputStage> {
        self.outputs().map(|outputs| outputs.stage)
    }

    pub fn is_sending_outputs(&self) -> bool {
        self.outputs().is_some_and(OutputTransfer::is_under_way)
    }

    /// Its outputs wait on its node for room in the spool.
    pub fn is_stalled(&self) -> bool {
        self.outputs().is_some_and(OutputTransfer::is_stalled)
    }

    /// Its script has succeeded and its files may travel, so whether it has completed is known only once it is over.
    pub fn succeeds_with_its_outputs(&self) -> bool {
        let has_succeeded = |ending: &Ending| ending.state == JobState::Completed && ending.requeue.is_none();
        self.spec.options.transfer.is_some() && self.ending().is_some_and(has_succeeded)
    }

    pub fn context(&self) -> JobContext {
        let end = self.ending().cloned();
        let mut allocation = self.run().map(|run| run.allocation.clone()).unwrap_or_default();
        // Scripts take the first name in the list for the node of rank 0, wherever `--batch` has put them.
        if self.spec.resources.selection.batch_features.is_some() {
            allocation.nodes.change(|nodes| nodes.sort_by_key(|on_node| on_node.tasks.first()));
        }
        JobContext {
            id: self.id,
            attempt: self.attempt,
            uid: self.uid,
            gid: self.gid,
            spec: self.spec.clone(),
            array: self.array.clone(),
            paired_dependency: self.paired_dependency.clone(),
            submitted: self.submitted,
            started: self.started(),
            partition: self.partition(),
            allocation,
            time_limit: self.time_limit(),
            end: end.map(|ending| JobEnd { ending, exit: self.shown_exit(), derived_exit: self.derived_exit() }),
            outputs: self.outputs().cloned(),
            components: Vec::new(),
        }
    }
}

impl JobIdentity for Job {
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
        &self.spec.options.name
    }
}

impl JobKind {
    /// The step whose end is the job's end.
    pub fn main_step(self) -> Option<StepId> {
        match self {
            Self::Batch => Some(StepId::BATCH),
            Self::Run => Some(StepId(0)),
            Self::Allocation => None,
        }
    }
}

/// How jobs are encoded, for the scheduler, which knows no encoding but packs a long queue and bounds a job's record.
#[derive(Clone, Copy, Debug)]
pub struct JobCodec {
    pub encode: fn(&Job) -> Vec<u8>,
    /// Is given only what `encode` gave.
    pub decode: fn(&[u8]) -> Job,
    /// For a job that [`Job::is_plain`]. It leaves out the template.
    pub encode_plain: fn(&Job) -> Vec<u8>,
    /// These two are given only what `encode_plain` gave.
    pub summarise: fn(&[u8]) -> Summary<'_>,
    pub decode_plain: fn(PlainJob<'_>) -> Job,
    pub job_bytes: fn(&Job) -> usize,
    pub step_bytes: fn(&Step) -> usize,
}
