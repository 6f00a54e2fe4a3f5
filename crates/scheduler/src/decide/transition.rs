//! One job's way through its states. Each fact is applied to a copy of the record, so the next one can build on it.

use model::{
    Amendment, Ending, Event, Exit, Hold, IndexSet, Job, JobChange, JobFact, JobId, JobIdentity, JobKind, JobState,
    OutputStage, Reason, Requeue, Split, Step, StepEnd, StepId, StepReport, StepResult, StepStop, Text, Time, Uid,
};

use super::retry::NextAttempt;
use super::{Draft, Progress};

/// So many of a job's first requeues are not delayed.
const PROMPT_REQUEUES: u32 = 2;
/// Slurm delays every requeue by as much.
const LONGEST_GAP_SECONDS: u64 = 120;

pub(super) struct Transition<'d, 'a> {
    pub draft: &'d mut Draft<'a>,
    pub job: Job,
    /// The time for an ending.
    ended_at: Time,
}

impl<'a> Draft<'a> {
    pub(super) fn transition(&mut self, job: &Job) -> Transition<'_, 'a> {
        Transition { ended_at: self.now, draft: self, job: job.clone() }
    }
}

impl Transition<'_, '_> {
    pub fn record(&mut self, change: JobChange) -> Option<Step> {
        let ended = self.job.apply(&change, self.draft.now);
        self.draft.record(Event::Job(JobFact { id: self.job.id, change }));
        ended
    }

    /// Goes on with these tasks alone, in a record of their own. Returns the record of the others, if there are any.
    pub fn narrow(&mut self, tasks: IndexSet) -> Option<Job> {
        let part = self.job.array.as_ref()?;
        let is_all = tasks.len() == part.tasks.len();
        if is_all && (part.single || tasks.len() > 1) {
            return None;
        }
        // An order that names the array's id reaches all of its tasks, so none may have that id as its own.
        let has_arrays_id = self.job.id == part.id && self.job.has_siblings();
        let id = if is_all && !has_arrays_id { self.job.id } else { self.draft.new_id() };
        let split = Split { from: self.job.id, id, tasks };
        let part = self.job.split(&split);
        self.draft.record(Event::Split(split));
        Some(std::mem::replace(&mut self.job, part?))
    }

    pub fn amend(&mut self, change: impl FnOnce(&mut Amendment)) {
        let job = &self.job;
        let before = Amendment {
            spec: None,
            priority: job.priority,
            throttle: job.array.as_ref().and_then(|part| part.throttle),
            admin_comment: job.admin_comment.clone(),
            order_token: job.order_token,
            rerun: job.rerun(),
        };
        let mut after = before.clone();
        change(&mut after);
        after.spec.take_if(|spec| *spec == job.spec);
        if after != before {
            self.record(JobChange::Amended(after));
        }
    }

    pub fn ending(&self, state: JobState) -> Ending {
        Ending { state, at: self.ended_at, ..Ending::default() }
    }

    /// Does nothing if the attempt has ended already: the first cause stands.
    pub fn end(&mut self, ending: Ending) {
        if self.job.ending().is_none() {
            // A job that was told to make way, and did so within its grace, was preempted however it exited.
            let by_itself = matches!(ending.state, JobState::Completed | JobState::Failed);
            let ending = self.preempted().filter(|_| by_itself).unwrap_or(ending);
            self.record(JobChange::Ended(self.with_retry(ending)));
        }
    }

    /// Also stops a requeue that is under way, and a wait for outputs that are held up.
    pub fn cancel(&mut self, by: Option<Uid>, detail: Option<Text>) {
        self.stop_recurring();
        if self.job.ending().is_none_or(|ending| ending.requeue.is_some()) {
            self.record(JobChange::Ended(Ending { by, detail, ..self.ending(JobState::Cancelled) }));
        }
        // Outputs that are leaving their node would be lost, so a job that is cancelled twice still sends them.
        if self.job.outputs().is_some_and(|outputs| outputs.root.is_some() || outputs.fault.is_some()) {
            self.record_output_progress(Progress::Failed("the job was cancelled meanwhile".into()));
        }
    }

    pub fn cancel_for_dependency(&mut self, root: JobId) {
        let detail = format!("its dependency can never be satisfied, because of job {root}");
        let ending =
            Ending { reason: Reason::DependencyNeverSatisfied, root: Some(root), ..self.ending(JobState::Cancelled) };
        self.end(Ending { detail: Some(detail.into()), ..ending });
    }

    pub fn end_by_exit(&mut self, exit: Exit) {
        let (state, reason) = match exit {
            _ if exit.is_success() => (JobState::Completed, Reason::None),
            _ if self.job.run().is_some_and(|run| run.progress.out_of_memory) => {
                (JobState::OutOfMemory, Reason::OutOfMemory)
            }
            Exit { signal: 0, .. } => (JobState::Failed, Reason::NonZeroExitCode),
            // Slurm's word for a death by signal, and clients know no other.
            _ => (JobState::Failed, Reason::LaunchFailure),
        };
        self.end(Ending { exit, reason, ..self.ending(state) });
    }

    pub fn stop_step(&mut self, step: StepId, state: JobState, by: Option<Uid>) {
        if self.job.step(step).is_some_and(|step| step.stopping.is_none()) {
            self.record(JobChange::StepStopped(StepStop { step, state, by }));
        }
    }

    pub fn report_step(&mut self, id: StepId, node: &str, result: StepResult) {
        self.close_step(id, node, Some(result));
    }

    /// With no result, the node never told how the step went.
    fn close_step(&mut self, id: StepId, node: &str, result: Option<StepResult>) {
        let is_heard = result.is_some();
        let result = result.unwrap_or_default();
        let is_sending = result.is_sending;
        if !self.job.step(id).is_some_and(|step| step.waiting.contains(node)) {
            return;
        }
        let since = self.job.step(id).map_or(self.draft.now, |step| step.started.min(self.draft.now));
        let result =
            StepResult { ended: Some(result.ended.unwrap_or(self.draft.now).clamp(since, self.draft.now)), ..result };
        self.record(JobChange::StepReported(StepReport { step: id, node: node.to_owned(), result }));
        self.replace_drained_nodes(id);
        let Some(step) = self.job.step(id).filter(|step| step.waiting.is_empty()) else { return };
        let end = StepEnd { step: id, state: self.state_of(step, is_heard) };
        if let Some(step) = self.record(JobChange::StepEnded(end)).filter(|_| self.job.main_step() == Some(id)) {
            // The job ended when its script did, however long the news took.
            let now = std::mem::replace(&mut self.ended_at, step.ended.unwrap_or(self.draft.now));
            self.end_with(step);
            self.ended_at = now;
            if is_sending {
                self.expect_outputs();
            }
        }
    }

    fn state_of(&self, step: &Step, is_heard: bool) -> JobState {
        let result = &step.result;
        // A step that catches the signal at its job's end is judged by how it exits. A shell reports a signal as a
        // code.
        let was_cut_off = !is_heard || result.lost.is_some() || result.exit.status() > 128;
        match step.stopping {
            _ if result.out_of_memory => JobState::OutOfMemory,
            Some(state) => state,
            _ if self.job.ending().is_some() && was_cut_off => JobState::Cancelled,
            _ if result.launch_failure.is_some() || result.lost.is_some() => JobState::Failed,
            _ if result.exit.signal != 0 => JobState::Cancelled,
            _ if result.exit.code != 0 => JobState::Failed,
            _ => JobState::Completed,
        }
    }

    /// The step that the job exists for has ended.
    fn end_with(&mut self, step: Step) {
        let is_nodes_fault = step.result.is_nodes_fault;
        let StepResult { exit, launch_failure, lost, out_of_memory, .. } = step.result;
        let failed =
            Ending { exit: if exit.is_success() { Exit::with_code(1) } else { exit }, ..self.ending(JobState::Failed) };
        match step.stopping {
            _ if out_of_memory => {
                self.end(Ending { state: JobState::OutOfMemory, reason: Reason::OutOfMemory, ..failed })
            }
            Some(JobState::Timeout) => self.end(Ending { reason: Reason::TimeLimit, ..self.ending(JobState::Timeout) }),
            Some(state) => self.end(Ending { by: step.stopped_by, detail: launch_failure, ..self.ending(state) }),
            // The script never ran, so there is nothing that --no-requeue could keep from running twice.
            None if is_nodes_fault => self.end(Ending {
                reason: Reason::LaunchFailure,
                detail: launch_failure,
                failed_node: step
                    .allocation
                    .nodes
                    .first()
                    .filter(|_| step.allocation.nodes.len() == 1)
                    .map(|on_node| on_node.node.clone()),
                requeue: (self.job.spec.options.kind == JobKind::Batch).then_some(Hold::None),
                ..self.ending(JobState::NodeFail)
            }),
            None if launch_failure.is_some() => {
                self.end(Ending { reason: Reason::LaunchFailure, detail: launch_failure, ..failed })
            }
            None if lost.is_some() => self.end(Ending { reason: Reason::SystemFailure, detail: lost, ..failed }),
            None => self.end_by_exit(exit),
        }
    }

    /// Nothing of an attempt that has ended or left the node is still on it, so any step that never reported from there
    /// never will.
    pub fn clear(&mut self, node: &str) {
        if !self.waits_to_be_cleared(node) {
            return;
        }
        let steps: Vec<StepId> = self.job.steps().iter().map(|step| step.id).collect();
        for step in steps {
            self.close_step(step, node, None);
        }
        if self.job.output_stage() == Some(OutputStage::Sending) && self.job.nodes().next() == Some(node) {
            self.record_output_progress(Progress::Failed(
                format!("the job left {node} before its output was sent").into(),
            ));
        }
        self.record(JobChange::Cleared(node.to_owned()));
        self.requeue_if_due();
    }

    pub fn waits_to_be_cleared(&self, node: &str) -> bool {
        self.job.is_leaving(node) || (self.job.ending().is_some() && self.job.holding().contains(node))
    }

    pub fn requeue_if_due(&mut self) {
        let is_clear = self.job.holding().is_empty() && !self.job.is_sending_outputs();
        if let Some(hold) = self.job.ending().and_then(|ending| ending.requeue).filter(|_| is_clear) {
            self.requeue(hold);
        }
    }

    pub fn requeue(&mut self, hold: Hold) {
        let NextAttempt { reruns, not_before, spec } = self.next_attempt();
        let next_start = next_start(&self.job).max(not_before);
        let next_start = next_start.filter(|time| *time > self.draft.now && Some(*time) > self.job.deferred);
        self.record(JobChange::Requeued(Requeue { hold: hold.stronger(self.job.hold), reruns }));
        // Only now, so that the accounts have each attempt with what it asked for.
        if spec.is_some() || self.job.spec.resources.selection.is_attracted {
            let mut spec = spec.unwrap_or_else(|| self.job.spec.to_spec());
            super::magnetic::let_go(&mut spec);
            self.amend(|amendment| amendment.spec = Some(spec.into()));
        }
        if let Some(time) = next_start {
            self.record(JobChange::Deferred(time));
        }
    }
}

/// The earliest start of the next attempt, so that a job which requeues itself at once does not spin. The gap doubles
/// with each attempt. It counts from the last start, so a job that has run for longer loses no time.
fn next_start(job: &Job) -> Option<Time> {
    if matches!(job.ending()?.state, JobState::NodeFail | JobState::Preempted) {
        return None;
    }
    let doublings = job.attempt.checked_sub(PROMPT_REQUEUES)?;
    Some(job.started()?.plus_seconds(2_u64.saturating_pow(doublings).min(LONGEST_GAP_SECONDS)))
}
