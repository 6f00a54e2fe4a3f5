//! How facts change one job's record. The scheduler and the accounts both go through here, so they cannot disagree.
//!
//! Nothing here decides: old journals must replay the same way under every later release.

use crate::{
    Amendment, FailedStep, Job, JobChange, JobState, OutputTransfer, Phase, Run, RunProgress, Split, Step, StepEnd,
    StepId, StepKind, StepLimit, StepReport, StepStop, Time, WaitingSignal,
};

impl Job {
    /// Returns the step that the change ended, which leaves the record.
    pub fn apply(&mut self, change: &JobChange, at: Time) -> Option<Step> {
        match change {
            JobChange::Amended(amendment) => self.amend(amendment),
            JobChange::Held(hold) => {
                self.hold = *hold;
                self.lose_eligibility();
            }
            JobChange::Deferred(time) => {
                self.deferred = Some(*time);
                self.lose_eligibility();
            }
            JobChange::Settled(dependency) if self.array.is_some() && dependency.pairs_tasks() => {
                self.paired_dependency = Some(dependency.clone());
                self.eligible = None;
                self.accrues = None;
            }
            JobChange::Settled(dependency) => self.spec.options.dependency = Some(dependency.clone()),
            JobChange::Eligible(time) => self.eligible = Some(*time),
            JobChange::Accrues(time) => self.accrues = Some(*time),
            JobChange::PrologPassed => self.phase.change_run(|run| run.awaits_prolog = false)?,
            JobChange::Started(run) => {
                self.priority = run.priority.unwrap_or(self.priority);
                self.phase.start(Run::clone(run));
            }
            JobChange::NodesLeft(left) => self.phase.change_run(|run| run.let_go(left))?,
            JobChange::NodeJoined(joined) => self.phase.change_run(|run| run.take_in(joined, at))?,
            JobChange::StepLimited(limit) => self.phase.change_run(|run| run.progress.limit_step(*limit))?,
            JobChange::StepStarted(step) => self.phase.change_run(|run| run.progress.start_step(step))?,
            JobChange::StepReported(report) => self.phase.change_run(|run| run.progress.note_report(report))?,
            JobChange::StepStopped(stop) => self.phase.change_run(|run| run.progress.stop_step(*stop))?,
            JobChange::StepEnded(end) => return self.end_step(*end, at),
            JobChange::Ended(ending) => self.phase.end(ending.clone()),
            JobChange::Cleared(node) => self.phase.change_run(|run| run.clear(node, at))?,
            JobChange::Suspended(true) => self.phase.change_run(|run| run.clock.suspended = Some(at))?,
            JobChange::Suspended(false) => self.phase.change_run(|run| {
                run.clock.resume(at);
                run.is_stopped = false;
            })?,
            JobChange::Preempted(preemption) => self.phase.change_run(|run| run.preemption = Some(*preemption))?,
            JobChange::OutputsMoved(outputs) => self.phase.change_run(|run| run.move_outputs(outputs))?,
            JobChange::Signalled(signal) => self.phase.change_run(|run| run.add_signal(signal))?,
            JobChange::SignalTaken(taken) => {
                self.phase.change_run(|run| run.settle_signals(&taken.node, taken.number))?
            }
            JobChange::Logged(record) => self.last_logged = Some(*record),
            JobChange::GpusMeasured(usage) => {
                self.phase.change_run(|run| run.gpu_usage.get_or_insert_default().add(usage))?
            }
            JobChange::IdleGpusWarned(warning) => {
                self.phase.change_run(|run| run.idle_gpu_warning = Some(Box::new(*warning)))?
            }
            JobChange::IdleGpuWarningWithdrawn => self.phase.change_run(|run| run.idle_gpu_warning = None)?,
            JobChange::Requeued(requeue) => {
                self.last_logged = None;
                self.attempt += 1;
                self.submitted = at;
                self.hold = requeue.hold;
                self.reruns.clone_from(&requeue.reruns);
                self.eligible = None;
                self.accrues = None;
                self.phase = Phase::Pending;
            }
        }
        None
    }

    /// Takes tasks out of an array's waiting record, and returns their new record unless they are all of this one.
    pub fn split(&mut self, split: &Split) -> Option<Self> {
        let single = split.tasks.len() == 1;
        let array = self.array.as_mut()?;
        if split.tasks.len() == array.tasks.len() {
            array.single = single;
            // The token names the array.
            self.token.take_if(|_| split.id != self.id);
            self.id = split.id;
            return None;
        }
        // Set aside, so that a ragged set of a million tasks is not copied for each one that starts.
        let mut rest = std::mem::take(&mut array.tasks);
        rest.subtract(&split.tasks);
        let mut part = Self { id: split.id, token: None, ..self.clone() };
        self.array.as_mut()?.tasks = rest;
        let array = part.array.as_mut()?;
        array.tasks = split.tasks.clone();
        array.single = single;
        Some(part)
    }

    fn amend(&mut self, amendment: &Amendment) {
        if let Some(spec) = &amendment.spec {
            let has_new_dependency = spec.options.dependency != self.spec.options.dependency;
            if has_new_dependency {
                self.paired_dependency = None;
            }
            if has_new_dependency || spec.options.begin != self.spec.options.begin {
                self.lose_eligibility();
            }
            self.spec = spec.clone();
        }
        self.priority = amendment.priority;
        self.admin_comment = amendment.admin_comment.clone();
        self.order_token = amendment.order_token;
        if let Some(reruns) = &mut self.reruns {
            reruns.kind = amendment.rerun;
        }
        if let Some(array) = &mut self.array {
            array.throttle = amendment.throttle;
        }
    }

    /// A job that has started keeps the time at which it became eligible.
    fn lose_eligibility(&mut self) {
        if self.is_pending() {
            self.eligible = None;
            self.accrues = None;
        }
    }

    fn end_step(&mut self, end: StepEnd, at: Time) -> Option<Step> {
        let has_job_ended = self.ending().is_some();
        let is_main = self.main_step() == Some(end.step);
        self.phase.change_run(|Run { progress, .. }| {
            let position = progress.steps.iter().position(|step| step.id == end.step)?;
            let mut step = progress.steps.remove(position);
            step.state = end.state;
            step.ended = step.result.ended.or(Some(at));

            let is_numbered = step.id.0 < progress.next_step && step.spec.kind != StepKind::Login;
            if is_numbered {
                progress.derived_exit = progress.derived_exit.worse(step.result.exit);
            }
            // A step that was stopped, by itself, with its job or for a lost node, has not failed.
            let was_stopped = step.stopped_by.is_some() || step.state == JobState::NodeFail;
            if is_numbered && step.state != JobState::Completed && !was_stopped && !has_job_ended {
                progress.note_failure(&step);
            }
            if has_job_ended && is_main {
                progress.last_exit = Some(step.result.exit);
            }
            progress.out_of_memory |= step.result.out_of_memory;
            Some(step)
        })?
    }
}

impl Run {
    fn clear(&mut self, node: &str, at: Time) {
        self.holding.remove(node);
        self.settle_signals(node, u32::MAX);
        self.progress.cleared = Some(at);
    }

    fn move_outputs(&mut self, outputs: &OutputTransfer) {
        self.is_vacated |= outputs.is_stalled();
        self.progress.outputs = Some(outputs.clone());
    }

    fn add_signal(&mut self, signal: &WaitingSignal) {
        if signal.step.is_none() && matches!(signal.order.signal, crate::Signal::STOP | crate::Signal::CONT) {
            self.is_stopped = signal.order.signal == crate::Signal::STOP;
        }
        self.last_signal = self.last_signal.saturating_add(1);
        self.signals.push(WaitingSignal { number: self.last_signal, ..signal.clone() });
    }

    /// The node needs none up to that number any more.
    fn settle_signals(&mut self, node: &str, number: u32) {
        for signal in self.signals.iter_mut().filter(|signal| signal.number <= number) {
            signal.nodes.retain(|waiting| waiting != node);
        }
        self.signals.retain(|signal| !signal.nodes.is_empty());
    }
}

impl RunProgress {
    fn start_step(&mut self, step: &Step) {
        // A component skips the numbers that its job's other components have used.
        if step.id < StepId::INTERACTIVE {
            self.next_step = self.next_step.max(step.id.0 + 1);
        }
        self.had_interactive_step |= step.id == StepId::INTERACTIVE;
        self.steps.push(step.clone());
    }

    fn note_report(&mut self, report: &StepReport) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.id == report.step) {
            step.waiting.remove(&report.node);
            step.result.add(&report.node, &report.result);
        }
    }

    fn limit_step(&mut self, limit: StepLimit) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.id == limit.step) {
            step.spec.resources.time_limit = Some(limit.time_limit);
        }
    }

    fn stop_step(&mut self, stop: StepStop) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.id == stop.step) {
            step.stopping = Some(stop.state);
            step.stopped_by = stop.by;
        }
    }

    fn note_failure(&mut self, step: &Step) {
        if let Some(first) = &mut self.failed_step {
            first.later = first.later.saturating_add(1);
            return;
        }
        self.failed_step = Some(FailedStep {
            id: step.id,
            exit: step.result.exit,
            out_of_memory: step.result.out_of_memory,
            launch_failure: step.result.launch_failure.clone(),
            later: 0,
        });
    }
}
