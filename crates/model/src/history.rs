//! How facts change one job's record. The scheduler and the accounts both go through here, so they cannot disagree.
//!
//! Nothing here decides: old journals must replay the same way under every later release.

use crate::job_fact::Change;
use crate::{Exit, FailedStep, Job, JobState, Pause, Run, Split, Step, StepResult, Time, WaitingSignal};

/// The suspensions that a record tells apart.
const PAUSES: usize = 64;

impl Job {
    /// Returns the step that the change ended, which leaves the record.
    pub fn apply(&mut self, change: &Change, at: Time) -> Option<Step> {
        match change {
            Change::Amended(amendment) => {
                if let Some(spec) = &amendment.spec {
                    if spec.dependency != self.spec.dependency {
                        self.paired_dependency = None;
                    }
                    if self.is_pending() && (spec.begin != self.spec.begin || spec.dependency != self.spec.dependency) {
                        self.eligible = None;
                    }
                    self.spec = spec.clone();
                }
                self.priority = amendment.priority;
                self.admin_comment = amendment.admin_comment.clone();
                self.order_token = amendment.order_token;
                if let Some(array) = &mut self.array {
                    array.throttle = amendment.throttle;
                }
            }
            Change::Held(hold) => {
                self.hold = *hold;
                if self.is_pending() {
                    self.eligible = None;
                }
            }
            Change::Deferred(time) => {
                self.deferred = Some(*time);
                if self.is_pending() {
                    self.eligible = None;
                }
            }
            Change::Settled(dependency) if self.array.is_some() && dependency.pairs_tasks() => {
                self.paired_dependency = Some(dependency.clone());
                self.eligible = None;
            }
            Change::Settled(dependency) => self.spec.dependency = Some(dependency.clone()),
            Change::Eligible(time) => self.eligible = Some(*time),
            Change::Started(run) => {
                (self.priority, self.run) = (run.priority.unwrap_or(self.priority), Some(run.clone()))
            }
            Change::StepStarted(step) => {
                if step.id.0 == self.next_step {
                    self.next_step += 1;
                }
                self.steps.push(step.clone());
            }
            Change::StepReported(report) => {
                let step = self.steps.iter_mut().find(|step| step.id == report.step)?;
                step.waiting.retain(|node| *node != report.node);
                step.result.add(&report.node, &report.result);
            }
            Change::StepStopped(stop) => {
                let step = self.steps.iter_mut().find(|step| step.id == stop.step)?;
                (step.stopping, step.stopped_by) = (Some(stop.state), stop.by);
            }
            Change::StepEnded(end) => {
                let mut step = self.steps.remove(self.steps.iter().position(|step| step.id == end.step)?);
                (step.state, step.ended) = (end.state, step.result.ended.or(Some(at)));
                if step.id.0 < self.next_step {
                    self.derived_exit = self.derived_exit.worse(step.result.exit);
                    self.note_failure(&step);
                }
                if self.ending.is_some() && self.main_step() == Some(step.id) {
                    self.last_exit = Some(step.result.exit);
                }
                self.out_of_memory |= step.result.out_of_memory;
                return Some(step);
            }
            Change::Ended(ending) => self.ending = Some(ending.clone()),
            Change::Cleared(node) => {
                let run = self.run.as_mut()?;
                run.holding.retain(|held| held != node);
                run.settle_signals(node, u32::MAX);
                self.cleared = Some(at);
            }
            Change::Suspended(true) => self.run.as_mut()?.suspended = Some(at),
            Change::Suspended(false) => self.run.as_mut()?.resume(at),
            Change::Preempted(preemption) => self.run.as_mut()?.preemption = Some(*preemption),
            Change::Shipped(shipment) => {
                self.shipment = Some(shipment.clone().into());
                if self.is_stalled() {
                    self.run.as_mut()?.is_vacated = Some(true);
                }
            }
            Change::Signalled(signal) => self.run.as_mut()?.add_signal(signal),
            Change::SignalTaken(taken) => self.run.as_mut()?.settle_signals(&taken.node, taken.number),
            Change::Requeued(requeue) => {
                (self.shipment, self.failed_step) = (None, None);
                self.attempt += 1;
                (self.submitted, self.hold) = (at, requeue.hold);
                (self.eligible, self.run, self.ending, self.cleared, self.last_exit) = (None, None, None, None, None);
                (self.next_step, self.derived_exit, self.out_of_memory) = (0, Exit::default(), false);
            }
        }
        None
    }

    /// A step that was stopped, by itself or with its job, has not failed.
    fn note_failure(&mut self, step: &Step) {
        let StepResult { exit, out_of_memory, ref launch_failure, .. } = step.result;
        if step.state == JobState::Completed || step.stopped_by.is_some() || self.ending.is_some() {
            return;
        }
        match &mut self.failed_step {
            Some(first) => first.later = first.later.saturating_add(1),
            None => {
                let launch_failure = launch_failure.clone();
                self.failed_step =
                    Some(FailedStep { id: step.id, exit, out_of_memory, launch_failure, later: 0 }.into());
            }
        }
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
        (array.tasks, array.single) = (split.tasks.clone(), single);
        Some(part)
    }
}

impl Run {
    fn add_signal(&mut self, signal: &WaitingSignal) {
        let number = self.last_signal().saturating_add(1);
        self.last_signal = Some(number);
        self.signals.push(WaitingSignal { number, ..signal.clone() });
    }

    /// The node needs none up to that number any more.
    fn settle_signals(&mut self, node: &str, number: u32) {
        for signal in self.signals.iter_mut().filter(|signal| signal.number <= number) {
            signal.nodes.retain(|waiting| waiting != node);
        }
        self.signals.retain(|signal| !signal.nodes.is_empty());
    }

    fn resume(&mut self, to: Time) {
        let Some(from) = self.suspended.take() else { return };
        self.suspended_ms += to.since(from).as_millis() as u64;
        self.pauses.push(Pause { from, to });
        let gap = |at: &usize| self.pauses[*at].from.since(self.pauses[at - 1].to);
        if let Some(nearest) = (1..self.pauses.len()).min_by_key(gap).filter(|_| self.pauses.len() > PAUSES) {
            self.pauses[nearest - 1].to = self.pauses.remove(nearest).to;
        }
    }
}

impl Job {
    /// Every suspension, in order. One that has not ended lasts until the job's end, or else for ever.
    pub fn pauses(&self) -> impl Iterator<Item = Pause> + '_ {
        self.run.iter().flat_map(|run| {
            let open = run.suspended.map(|from| Pause { from, to: self.ended().unwrap_or(Time::NEVER) });
            run.pauses.iter().copied().chain(open)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_a_bounded_list_of_suspensions_and_their_exact_sum() {
        let mut job = Job { run: Some(Run::default()), ..Job::default() };
        for from in (0..64).map(|round| round * 100).chain([6311]) {
            job.apply(&Change::Suspended(true), Time(from));
            job.apply(&Change::Suspended(false), Time(from + 10));
        }
        job.apply(&Change::Suspended(true), Time(9000));
        let pauses: Vec<(i64, i64)> = job.pauses().map(|pause| (pause.from.0, pause.to.0)).collect();
        assert_eq!(pauses[62..], [(6200, 6210), (6300, 6321), (9000, i64::MAX)]);
        assert_eq!(job.run.unwrap().suspended_ms, 650);
    }
}
