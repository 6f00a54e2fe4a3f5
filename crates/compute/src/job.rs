//! One attempt of a job on this node: its steps, its clock, and what the controller has yet to hear of it.

use std::collections::{BTreeMap, VecDeque};

use launch::{FromNode, JobKey, Launch, StepEnded, StepSignal, Stop};
use model::{JobState, Signal, SignalOrder, SignalScope, StepId, StepResult, Time};

use crate::agent::rescue::Rescue;
use crate::alarm::{self, Alarm};
use crate::passage::{PrologEpilog, Stage};
use crate::step::{Inbox, Message};

pub struct Step {
    pub inbox: Inbox,
    /// Until the prolog has ended.
    pub go: Option<Box<Launch>>,
    pub result: Option<StepResult>,
    /// What it was last told. Unknown for one that was taken over.
    pub is_paused: Option<bool>,
    /// How long the job had been suspended for when this step started.
    pub suspended_ms_before: u64,
    /// Its own time limit, apart from the job's.
    pub deadline: Option<Time>,
    pub timed_out: bool,
    is_stopping: bool,
    is_reported: bool,
}

#[derive(Default)]
pub struct Job {
    pub steps: BTreeMap<StepId, Step>,
    pub alarm: Option<Alarm>,
    pub kill_grace_seconds: u32,
    /// The step whose end here is the job's end, so that the rest can be stopped without waiting to be told.
    pub last_word: Option<StepId>,
    /// Once set, no more steps are started.
    pub stop: Option<Stop>,
    pub is_assigned: bool,
    pub is_suspended: bool,
    /// The controller has ended it, and has let go of it.
    pub is_ended: bool,
    pub is_forgotten: bool,
    /// Where the site has a prolog or an epilog.
    pub passage: Option<PrologEpilog>,
    pub rescue: Rescue,
    /// The number of the last signal that was passed on. One whose receipt was lost comes again.
    pub last_signal: u32,
    mishaps_reported: usize,
    /// How far the controller's clock is ahead of this host's, in milliseconds.
    pub clock_offset: i64,
    /// After a restart, its steps have until then to say that they ended in time.
    pub lenient_until: Time,
    /// When the agent is to look at it next.
    pub wake: Option<Time>,
    timed_out: bool,
    is_timeout_reported: bool,
    pub is_clear_reported: bool,
}

impl Step {
    pub fn new(inbox: Inbox, go: Box<Launch>, suspended_ms_before: u64) -> Self {
        Self { go: Some(go), is_paused: Some(false), suspended_ms_before, ..Self::taken_over(inbox) }
    }

    pub fn taken_over(inbox: Inbox) -> Self {
        Self {
            inbox,
            go: None,
            result: None,
            is_paused: None,
            suspended_ms_before: 0,
            deadline: None,
            timed_out: false,
            is_stopping: false,
            is_reported: false,
        }
    }

    pub fn pause(&mut self, is_paused: bool) {
        if self.is_paused.replace(is_paused) != Some(is_paused) {
            self.inbox.pause(is_paused);
        }
    }

    pub fn stop(&mut self, stop: Stop, grace_seconds: u32) {
        if self.result.is_none() && !std::mem::replace(&mut self.is_stopping, true) {
            self.inbox.stop(stop, grace_seconds);
        }
    }
}

impl Job {
    /// The first cause stands.
    pub fn stop(&mut self, state: JobState) {
        let stop = *self.stop.get_or_insert(Stop { state, at: alarm::now(), abrupt: false });
        self.steps.values_mut().for_each(|step| step.stop(stop, self.kill_grace_seconds));
    }

    pub fn signal(&self, only: Option<StepId>, order: SignalOrder) {
        let SignalOrder { signal, scope } = order;
        if signal == Signal::CONT && self.is_suspended {
            return;
        }
        for (_, step) in self.steps.iter().filter(|(id, _)| order.reaches(only, **id)) {
            step.inbox.offer(Message::Signal(StepSignal { signal, leaders_only: scope == SignalScope::Batch }));
        }
    }

    pub fn let_steps_go(&mut self) {
        if self.passage.as_ref().is_none_or(|passage| passage.stage != Stage::Prolog) {
            for step in self.steps.values_mut() {
                step.go.take().into_iter().for_each(|go| step.inbox.offer(Message::Launch(go)));
            }
        }
    }

    /// Every step has its result, and none is sending outputs that are still wanted.
    pub fn is_empty(&self) -> bool {
        let is_done = |result: &StepResult| !result.is_sending || self.is_forgotten;
        self.steps.values().all(|step| step.result.as_ref().is_some_and(is_done))
    }

    /// No epilog is owed.
    pub fn has_passed(&self) -> bool {
        self.passage.as_ref().is_none_or(|passage| passage.stage == Stage::Done)
    }

    pub fn step_ended(&mut self, id: StepId, mut result: StepResult) {
        if let Some(step) = self.steps.get_mut(&id) {
            if id == StepId::BATCH {
                self.rescue.note(step.result.as_ref(), &mut result);
            }
            step.result = Some(result);
            if self.last_word == Some(id) {
                self.stop(JobState::Completed);
            }
        }
    }

    /// Acts on the clock. Says whether the alarm has changed.
    pub fn follow(&mut self, now: Time) -> bool {
        for step in self.steps.values_mut().filter(|step| step.result.is_none() && !step.is_stopping) {
            if step.deadline.is_some_and(|deadline| deadline <= now) {
                step.timed_out = true;
                step.stop(Stop { state: JobState::Timeout, at: now, abrupt: false }, self.kill_grace_seconds);
            }
        }
        let Some(alarm) = self.alarm.as_mut().filter(|_| self.stop.is_none() && self.lenient_until <= now) else {
            return false;
        };
        let (is_due, is_late) = (alarm.warning_at().is_some_and(|time| time <= now), alarm.deadline <= now);
        let warning = alarm.warning.take_if(|_| is_due);
        if let Some(warning) = warning {
            let scope = if warning.batch_only { SignalScope::Batch } else { SignalScope::Steps };
            self.signal(None, SignalOrder { signal: warning.signal, scope });
        }
        if is_late {
            self.timed_out = true;
            self.stop(JobState::Timeout);
        }
        warning.is_some()
    }

    pub fn next_wake(&self) -> Option<Time> {
        let steps = self
            .steps
            .values()
            .filter(|step| step.result.is_none() && !step.is_stopping)
            .filter_map(|step| step.deadline);
        let alarm = self.alarm.as_ref().filter(|_| self.stop.is_none());
        steps.chain(alarm.map(|alarm| alarm.warning_at().unwrap_or(alarm.deadline).max(self.lenient_until))).min()
    }

    /// A new link has heard nothing.
    pub fn relink(&mut self) {
        (self.is_assigned, self.is_timeout_reported, self.is_clear_reported) = (false, false, false);
        self.steps.values_mut().for_each(|step| step.is_reported = false);
        self.mishaps_reported = 0;
    }

    /// The failures of its prolog and epilog that this link has not been told.
    pub fn mishaps(&mut self, key: JobKey) -> Vec<FromNode> {
        let all = self.passage.iter().flat_map(|passage| passage.mishaps(key));
        let untold: Vec<_> = all.skip(self.mishaps_reported).collect();
        self.mishaps_reported += untold.len();
        untold
    }

    /// What this link has not been told, in the order in which it happened: the first cause of an end stands.
    pub fn news(&mut self, key: JobKey, is_stuck: bool) -> Vec<FromNode> {
        let once = |holds: bool, told: &mut bool| holds && !std::mem::replace(told, true);
        let mut news =
            VecDeque::from_iter(once(self.timed_out, &mut self.is_timeout_reported).then_some(FromNode::TimedOut(key)));
        for (id, step) in &mut self.steps {
            let Some(result) = step.result.as_ref().filter(|_| once(true, &mut step.is_reported)) else { continue };
            let ended = result.ended.map(|ended| Time(ended.0.saturating_add(self.clock_offset)));
            let report =
                StepEnded { key, step: *id, result: StepResult { ended, ..result.clone() }, timed_out: step.timed_out };
            let report = FromNode::StepEnded(report);
            if step.is_stopping { news.push_back(report) } else { news.push_front(report) }
        }
        let is_clear = self.stop.is_some() && self.is_empty() && self.has_passed() && !is_stuck;
        news.extend(once(is_clear, &mut self.is_clear_reported).then_some(FromNode::Cleared(key)));
        news.into()
    }
}
