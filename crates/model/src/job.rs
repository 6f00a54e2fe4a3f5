//! What can be read off a job's record.

mod devices;

use crate::shipment::Stage;
use crate::{
    Condition, Dependency, Ending, Exit, Hold, IndexSet, Job, JobId, JobKind, JobState, JobView, Megabytes, Run,
    Selector, Share, Signal, SignalOrder, SignalScope, Step, StepId, StepResult, Text, Time, TimeLimit,
};

impl Job {
    /// As `squeue` shows it: COMPLETING while an ended attempt still has processes.
    pub fn state(&self) -> JobState {
        if self.ending.is_some() && !self.is_over() { JobState::Completing } else { self.recorded_state() }
    }

    /// As `sacct` shows it: final from the moment that the attempt ended, but not COMPLETED until its output is in.
    pub fn recorded_state(&self) -> JobState {
        match (&self.ending, &self.run) {
            (Some(ending), _) if ending.state == JobState::Completed && self.is_shipping() => JobState::Completing,
            (Some(ending), _) => ending.state,
            (None, Some(run)) if run.suspended.is_some() => JobState::Suspended,
            (None, Some(_)) => JobState::Running,
            (None, None) => JobState::Pending,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.run.is_none() && self.ending.is_none()
    }

    /// Suspended or not.
    pub fn is_running(&self) -> bool {
        self.run.is_some() && self.ending.is_none()
    }

    /// A job that ends while it is suspended stays so in its record, as its CPUs are not taken up again.
    pub fn is_suspended(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.suspended.is_some())
    }

    /// When it reaches its time limit: never, while it waits or is suspended.
    pub fn runs_out(&self) -> Time {
        let run = self.run.as_ref().filter(|run| run.suspended.is_none());
        run.map_or(Time::NEVER, |run| {
            self.time_limit().after(Time(run.started.0.saturating_add_unsigned(run.suspended_ms)))
        })
    }

    /// In seconds.
    pub fn time_suspended(&self, now: Time) -> u64 {
        let Some(run) = &self.run else { return 0 };
        run.suspended_ms / 1000 + run.suspended.map_or(0, |since| self.ended().unwrap_or(now).seconds_since(since))
    }

    /// Ended, with nothing left on any node, and neither outputs nor a further attempt on their way.
    pub fn is_over(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.requeue.is_none())
            && self.holding().is_empty()
            && !self.is_shipping()
    }

    /// The greatest among an array's tasks is the one whose result stands for all of them.
    pub fn badness(&self) -> Option<impl Ord + use<>> {
        self.ending.as_ref().map(|ending| (ending.exit.status(), ending.state != JobState::Completed))
    }

    pub fn shipment_stage(&self) -> Option<Stage> {
        self.shipment.as_ref().map(|shipment| shipment.stage())
    }

    /// Its outputs are on their way to the submit host.
    pub fn is_shipping(&self) -> bool {
        matches!(self.shipment_stage(), Some(Stage::Sending | Stage::Delivering))
    }

    /// Its outputs wait on its node for room in the spool.
    pub fn is_stalled(&self) -> bool {
        self.shipment.as_ref().is_some_and(|shipment| shipment.stage() == Stage::Sending && shipment.fault.is_some())
    }

    pub fn is_vacated(&self) -> bool {
        self.run.as_ref().is_some_and(Run::is_vacated)
    }

    /// Its script has succeeded and its files may travel, so whether it has completed is known only once it is over.
    pub fn succeeds_with_its_outputs(&self) -> bool {
        let has_succeeded = |ending: &Ending| ending.state == JobState::Completed && ending.requeue.is_none();
        self.spec.transfer.is_some() && self.ending.as_ref().is_some_and(has_succeeded)
    }

    /// Those that a node has yet to take, in order.
    pub fn waiting_signals(&self) -> &[crate::WaitingSignal] {
        self.run.as_ref().map_or(&[], |run| &run.signals)
    }

    /// The nodes on which it still takes up room.
    pub fn holding(&self) -> &[String] {
        self.run.as_ref().map_or(&[], |run| &run.holding)
    }

    pub fn shares(&self) -> &[Share] {
        self.run.as_ref().map_or(&[], |run| &run.shares)
    }

    /// The nodes that it was given, the batch host first.
    pub fn nodes(&self) -> impl Iterator<Item = &str> + Clone {
        self.shares().iter().map(|share| share.node.as_str())
    }

    pub fn step(&self, id: StepId) -> Option<&Step> {
        self.steps.iter().find(|step| step.id == id)
    }

    /// The step whose end is the job's end.
    pub fn main_step(&self) -> Option<StepId> {
        match self.spec.kind {
            JobKind::Batch => Some(StepId::BATCH),
            JobKind::Run => Some(StepId(0)),
            JobKind::Allocation => None,
        }
    }

    pub fn time_limit(&self) -> TimeLimit {
        let asked = self.spec.resources.time_limit.filter(|limit| *limit != TimeLimit::UNLIMITED);
        asked.or_else(|| self.run.as_ref()?.until_deadline).unwrap_or(TimeLimit::UNLIMITED)
    }

    /// The time before which it may not start.
    pub fn begin(&self) -> Option<Time> {
        self.spec.begin.max(self.deferred)
    }

    /// With its verdict, once it has one.
    pub fn dependency(&self) -> Option<&Dependency> {
        self.paired_dependency.as_ref().or(self.spec.dependency.as_ref())
    }

    /// Whether it belongs to an array of several tasks, which have one description between them.
    pub fn has_siblings(&self) -> bool {
        self.array.as_ref().is_some_and(|array| array.count > 1)
    }

    pub fn started(&self) -> Option<Time> {
        self.run.as_ref().map(|run| run.started)
    }

    pub fn ended(&self) -> Option<Time> {
        self.ending.as_ref().map(|ending| ending.at)
    }

    /// As the queue shows it. The accounts keep the ending's, which is 0:0 for a job that was cancelled.
    pub fn shown_exit(&self) -> Exit {
        self.last_exit.or(self.ending.as_ref().map(|ending| ending.exit)).unwrap_or_default()
    }

    /// As it is stored and sent.
    pub fn bytes(&self) -> usize {
        prost::Message::encoded_len(self)
    }

    /// In seconds, less the time for which it was suspended; zero if it never started.
    pub fn elapsed(&self, now: Time) -> u64 {
        let span = self.started().map_or(0, |started| self.ended().unwrap_or(now).seconds_since(started));
        span.saturating_sub(self.time_suspended(now))
    }

    /// The one that it runs in, or all that it may run in, comma-separated.
    pub fn partition(&self) -> String {
        self.run.as_ref().map_or_else(|| self.spec.resources.partitions.join(","), |run| run.partition.clone())
    }

    /// Zero while it is held, as in Slurm.
    pub fn shown_priority(&self) -> u32 {
        if self.hold == Hold::None { self.priority } else { 0 }
    }

    /// Its array's id, or else its own.
    pub fn family(&self) -> JobId {
        self.array.as_ref().map_or(self.id, |array| array.id)
    }

    /// Its index, if it is one task of an array.
    pub fn task(&self) -> Option<u32> {
        self.array.as_ref().filter(|array| array.single).and_then(|array| array.tasks.first())
    }

    /// `3` or `0-9,20%2`, if it belongs to an array.
    pub fn task_label(&self) -> Option<String> {
        let array = self.array.as_ref()?;
        let tasks = array.tasks.to_stepped_string();
        Some(match array.throttle {
            Some(throttle) if !array.single => format!("{tasks}%{throttle}"),
            _ => tasks,
        })
    }

    /// `7`, `7_3` or `7_[0-9,20%2]`.
    pub fn label(&self) -> String {
        match (self.task(), self.task_label()) {
            (Some(task), _) => format!("{}_{task}", self.family()),
            (None, Some(tasks)) => format!("{}_[{tasks}]", self.family()),
            (None, None) => self.id.to_string(),
        }
    }

    /// Selects this record and no other.
    pub fn selector(&self) -> Selector {
        Selector { job: self.family(), tasks: self.array.as_ref().map(|array| array.tasks.clone()), step: None }
    }

    /// The pattern that a batch job's output goes to.
    pub fn stdout_pattern(&self) -> Text {
        let default = if self.array.is_some() { "slurm-%A_%a.out" } else { "slurm-%j.out" };
        self.spec.stdout.clone().unwrap_or_else(|| default.into())
    }

    /// Takes out what no client needs, and unless `private` may be seen, what is the owner's alone.
    pub fn redact(&mut self, private: bool) {
        (self.token, self.order_token, self.payload) = (None, None, None);
        if !private {
            self.spec.arguments.clear();
            self.spec.submit_line = None;
        }
        self.steps.iter_mut().for_each(|step| step.redact(private));
    }
}

impl JobView {
    /// As Slurm words it.
    pub fn shown_reason(&self) -> &str {
        self.reason_name.as_deref().unwrap_or(self.reason.name())
    }
}

impl Step {
    /// As [`Job::redact`].
    pub fn redact(&mut self, private: bool) {
        (self.token, self.payload) = (None, None);
        if !private {
            self.spec.submit_line = None;
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &str> + Clone {
        self.shares.iter().map(|share| share.node.as_str())
    }

    /// As it is stored and sent.
    pub fn bytes(&self) -> usize {
        prost::Message::encoded_len(self)
    }

    pub fn task_count(&self) -> u32 {
        total(&self.shares, |share| &share.tasks)
    }

    pub fn cpu_count(&self) -> u32 {
        total(&self.shares, |share| &share.cpus)
    }

    /// In seconds.
    pub fn elapsed(&self, now: Time) -> u64 {
        self.ended.unwrap_or(now).seconds_since(self.started)
    }
}

impl Run {
    pub fn task_count(&self) -> u32 {
        total(&self.shares, |share| &share.tasks)
    }

    pub fn cpu_count(&self) -> u32 {
        total(&self.shares, |share| &share.cpus)
    }

    pub fn memory(&self) -> Megabytes {
        Megabytes(self.shares.iter().fold(0, |sum, share| sum.saturating_add(share.memory.0)))
    }
}

fn total(shares: &[Share], of: impl Fn(&Share) -> &IndexSet) -> u32 {
    shares.iter().fold(0, |sum, share| sum.saturating_add(of(share).count()))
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

impl SignalOrder {
    /// Whether `step` gets the signal. `only` is the step that was named, if one was.
    pub fn reaches(self, only: Option<StepId>, step: StepId) -> bool {
        match (only, self.scope) {
            (Some(only), _) => step == only,
            // These two must reach the script as well, or stopping a job would not stop it.
            (None, SignalScope::Steps) => step != StepId::BATCH || [Signal::STOP, Signal::CONT].contains(&self.signal),
            (None, SignalScope::Batch) => step == StepId::BATCH,
            (None, SignalScope::Full) => true,
        }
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

impl Dependency {
    /// Whether it has an `aftercorr`, by which each task of an array waits for another job's task.
    pub fn pairs_tasks(&self) -> bool {
        self.terms.iter().any(|term| term.condition == Condition::AfterCorr)
    }

    /// The time from which it holds, once that is known.
    pub fn met(&self) -> Option<Time> {
        let mut times = self.terms.iter().map(|term| term.met);
        if self.any { times.flatten().min() } else { times.try_fold(Time(0), |latest, met| Some(latest.max(met?))) }
    }

    /// If it can never hold, the job at the root of that.
    pub fn failed_by(&self) -> Option<JobId> {
        let hopeless = !self.any || self.terms.iter().all(|term| term.failed_by.is_some());
        self.terms.iter().find_map(|term| term.failed_by).filter(|_| hopeless)
    }
}
