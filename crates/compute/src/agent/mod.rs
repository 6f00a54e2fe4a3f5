//! Brings the node into line with its assignments, and reports what becomes of them. It never waits for anything.

pub mod rescue;
mod site;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use launch::{
    AssignedStep, Assignment, FromNode, JobKey, Launch, ProgramCall, ProgramDone, ProgramOutcome, SampleAnswer,
    SignalDelivery, SignalReceipt, StepKey, Stop,
};
use model::{JobState, OutputStage, Signal, SignalOrder, SignalScope, StepId, StepResult, Time, Uid, Usage};
use tokio::sync::{mpsc, oneshot};
use transport::NodeCommand;

use crate::Node;
use crate::alarm::{self, Alarm};
use crate::job::{Job, Step};
use crate::passage::{PrologEpilog, Stage};
use crate::shelf::Shelf;
use crate::step::{self, Message};
use crate::stuck::Stuck;

/// Longer than `step` takes to find that this daemon is back.
const RECONNECT_SECONDS: u64 = 2;

pub enum Event {
    /// What the helper has, when it is first reached and whenever it has lost its records.
    Inventory {
        incarnation: String,
        steps: Vec<(StepKey, Uid)>,
    },
    /// `incarnation` is the one that the controller was told.
    Linked {
        outbox: mpsc::Sender<FromNode>,
        cluster: String,
        incarnation: String,
    },
    Unlinked,
    Order(Box<NodeCommand>),
    StepEnded(StepKey, StepResult),
    /// Which process has outlived its SIGKILL; or with nothing, it has gone at last.
    Stuck(StepKey, Option<String>),
    Sampled(u64, Option<Usage>),
    /// For the controller, if there is a link to it.
    Say(Box<FromNode>),
    /// A site program has ended. It is released once the sender is dropped.
    Ran(StepKey, ProgramOutcome, oneshot::Sender<()>),
    NeverRan(StepKey),
    RescueEnded {
        key: JobKey,
        has_sent: bool,
    },
}

struct Link {
    outbox: mpsc::Sender<FromNode>,
    cluster: String,
    incarnation: String,
}

pub struct Agent {
    node: Arc<Node>,
    alarms: Shelf<Alarm>,
    passages: Shelf<PrologEpilog>,
    jobs: BTreeMap<JobKey, Job>,
    wakes: BTreeSet<(Time, JobKey)>,
    incarnation: Option<String>,
    link: Option<Link>,
    stuck: Stuck,
    /// The site programs under way, the errands among them, and the answers to the last few.
    runs: BTreeSet<StepKey>,
    errands: BTreeMap<u64, ProgramCall>,
    answers: VecDeque<ProgramDone>,
}

impl Agent {
    pub fn open(node: Arc<Node>, state: &Path) -> std::io::Result<Self> {
        let agent = Self {
            node,
            alarms: Shelf::open(state, "alarms")?,
            passages: Shelf::open(state, "passages")?,
            jobs: BTreeMap::new(),
            wakes: BTreeSet::new(),
            incarnation: None,
            link: None,
            stuck: Stuck::new(Shelf::open(state, "stuck")?),
            runs: BTreeSet::new(),
            errands: BTreeMap::new(),
            answers: VecDeque::new(),
        };
        agent.report_stuck();
        Ok(agent)
    }

    pub async fn run(mut self, mut events: mpsc::Receiver<Event>) -> Infallible {
        loop {
            // The wall clock may be set while we sleep, so it is looked at again within a minute.
            let rest =
                self.wakes.first().map_or(Duration::MAX, |(time, _)| alarm::until(*time).min(Duration::from_secs(60)));
            if let Ok(Some(event)) = tokio::time::timeout(rest, events.recv()).await {
                self.take(event);
            }
            while let Some(&(_, key)) = self.wakes.first().filter(|(time, _)| *time <= alarm::now()) {
                self.attend(key);
            }
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Inventory { incarnation, steps } => self.adopt(incarnation, steps),
            Event::Linked { outbox, cluster, incarnation } => {
                self.link = Some(Link { outbox, cluster, incarnation });
                self.jobs.values_mut().for_each(Job::relink);
            }
            Event::Unlinked => {
                self.link = None;
                self.set_complete(false);
            }
            // Until the controller knows what the helper has lost, its orders may be about attempts that have run.
            Event::Order(_) if self.link.as_ref().map(|link| &link.incarnation) != self.incarnation.as_ref() => {}
            Event::Order(order) => self.obey(*order),
            Event::StepEnded(key, result) => {
                self.jobs.entry(key.job_key()).and_modify(|job| job.step_ended(key.step, result));
                self.attend(key.job_key());
            }
            Event::Stuck(key, reason) => {
                self.stuck.set(key, reason);
                self.report_stuck();
                self.attend(key.job_key());
            }
            Event::Say(report) => self.send(*report),
            Event::Ran(key, outcome, _keeping) => self.ran(key, &outcome),
            Event::RescueEnded { key, has_sent } => self.rescue_ended(key, has_sent),
            Event::NeverRan(key) => self.never_ran(key),
            Event::Sampled(id, usage) => self.send(FromNode::Sampled(SampleAnswer { id, usage })),
        }
    }

    fn set_complete(&self, is_complete: bool) {
        self.node.directory.listing.send_modify(|listing| listing.is_complete = is_complete);
    }

    fn report_stuck(&self) {
        self.node.change_condition(|condition| condition.stuck = self.stuck.reason());
    }

    fn send(&mut self, report: FromNode) {
        // Letting go of the outbox ends the link, and everything is reported again on the next.
        self.link.take_if(|link| link.outbox.try_send(report).is_err());
    }

    fn adopt(&mut self, incarnation: String, steps: Vec<(StepKey, Uid)>) {
        self.jobs.clear();
        self.wakes.clear();
        self.incarnation = Some(incarnation);
        let gone = self.stuck.steps().into_iter().filter(|key| steps.iter().all(|(listed, _)| listed != key));
        gone.for_each(|key| self.stuck.set(key, None));
        self.report_stuck();
        for (key, uid) in steps {
            if crate::site::KINDS.iter().any(|(step, _)| *step == key.step) {
                self.take_over(key, uid);
                continue;
            }
            let inbox = step::spawn(self.node.clone(), key, uid, None);
            let job = self.jobs.entry(key.job_key()).or_default();
            job.steps.insert(key.step, Step::taken_over(inbox));
            job.lenient_until = alarm::now().plus_seconds(RECONNECT_SECONDS);
        }
        let alarms = self.alarms.load(|key| self.jobs.contains_key(&key));
        for (key, passage) in self.passages.load(|_| true) {
            self.jobs.entry(key).or_default().passage = Some(passage);
        }
        for (key, alarm) in alarms {
            self.jobs
                .entry(key)
                .and_modify(|job| (job.kill_grace_seconds, job.alarm) = (alarm.kill_grace_seconds, Some(alarm)));
            self.attend(key);
        }
    }

    fn obey(&mut self, order: NodeCommand) {
        match order {
            NodeCommand::Assign(assignment) => self.assign(*assignment),
            NodeCommand::Call(errand) => self.run_errand(errand),
            NodeCommand::Forget(key) => self.forget(key),
            NodeCommand::Synced => {
                let unwanted: Vec<JobKey> =
                    self.jobs.iter().filter(|(_, job)| !job.is_assigned).map(|(key, _)| *key).collect();
                unwanted.into_iter().for_each(|key| self.forget(key));
                self.set_complete(true);
            }
            NodeCommand::Signal(SignalDelivery { key, step, order, number }) => {
                if let Some(job) = self.jobs.get_mut(&key).filter(|job| !(1..=job.last_signal).contains(&number)) {
                    job.last_signal = number;
                    job.signal(step, order);
                }
                self.send(FromNode::SignalTaken(SignalReceipt { key, number }));
            }
            NodeCommand::Sample(request) => {
                match self.jobs.get(&request.key).and_then(|job| job.steps.get(&request.step)) {
                    Some(step) if step.result.is_none() => step.inbox.offer(Message::Sample(request.id)),
                    step => {
                        let usage = step.and_then(|step| Some(step.result.as_ref()?.usage.clone()));
                        self.send(FromNode::Sampled(SampleAnswer { id: request.id, usage }));
                    }
                }
            }
        }
    }

    fn assign(&mut self, assignment: Assignment) {
        let key = JobKey::of(&assignment.job);
        let node = &self.node;
        let job = self.jobs.entry(key).or_default();
        let alarm = Alarm::of(&assignment, job.alarm.as_ref());
        let Assignment { job: record, steps, payloads, now, suspended, suspended_ms, kill_grace_seconds, .. } =
            assignment;
        job.is_assigned = true;
        job.kill_grace_seconds = kill_grace_seconds;
        job.clock_offset = now.0.saturating_sub(alarm::now().0);
        job.rescue.follow(&record);
        // A step that is no longer assigned has been recorded. Dropping its inbox dismisses it, and takes its
        // scratch folder with it.
        let is_sending = record.outputs.as_ref().is_some_and(|outputs| outputs.stage == OutputStage::Sending);
        let is_assigned = |id: StepId| steps.iter().any(|assigned| assigned.step.id == id);
        job.steps.retain(|id, _| is_assigned(*id) || (is_sending && *id == StepId::BATCH));
        if let Some(end) = &record.end {
            job.stop(end.ending.state);
            job.is_ended = true;
            // The controller passes over a node's "clear" for as long as the job has not ended.
            job.is_clear_reported = false;
        }
        job.is_suspended = suspended.is_some();
        let is_preempted = |alarm: &Option<Alarm>| alarm.as_ref().is_some_and(|alarm| alarm.is_preempted);
        if is_preempted(&alarm) && !is_preempted(&job.alarm) && job.stop.is_none() {
            job.signal(None, SignalOrder { signal: Signal::TERM, scope: SignalScope::Steps });
        }
        if job.alarm != alarm {
            self.alarms.save(key, alarm.as_ref());
            job.alarm = alarm;
        }
        let cluster = self.link.as_ref().map(|link| link.cluster.clone()).unwrap_or_default();
        // A job that ended before this node heard of it needs neither program.
        let is_here = !job.is_ended || !job.steps.is_empty();
        let is_new = job.passage.is_none() && is_here && node.programs.attends_jobs();
        if is_new {
            // Steps that are here already were started before the site had these programs.
            let stage = if job.steps.is_empty() { Stage::Prolog } else { Stage::Steps };
            job.passage = Some(PrologEpilog { stage, ..PrologEpilog::default() });
        }
        if let Some(passage) = job.passage.as_mut().filter(|_| is_new || job.is_ended) {
            passage.describe(&record, &cluster, &node.name, node.gpu_maker);
            self.passages.save(key, Some(passage));
        }
        let mut payloads: BTreeMap<_, _> = payloads.into_iter().map(|payload| (payload.step, payload)).collect();
        for AssignedStep { mut step, stopping, is_abrupt: abrupt } in steps {
            step.spec.launch_address = step.spec.launch_address.map(|address| node.locate(address));
            let id = step.id;
            let is_main = record.spec.options.kind.main_step() == Some(id);
            job.last_word = job.last_word.or((is_main && step.allocation.nodes.len() == 1).then_some(id));
            let limit = step.spec.resources.time_limit.filter(|limit| !is_main && limit.seconds().is_some());
            let runs_out = limit.filter(|_| suspended.is_none()).map(|limit| limit.after(step.started));
            let go = payloads.remove(&id).map(|launch::StepPayload { payload, damage, .. }| Launch {
                job: record.clone(),
                step,
                node: node.name.clone(),
                cluster: cluster.clone(),
                payload,
                damage,
                gateway_socket: node.gateway_socket.as_path().into(),
                controllers: node
                    .helper
                    .status
                    .borrow()
                    .as_ref()
                    .map(|status| status.controllers.clone())
                    .unwrap_or_default(),
                host_cpus: node.host_cpus.clone(),
                gpu_maker: node.gpu_maker.map(|maker| maker.name().into()),
                filesystem_domain: Some(node.filesystem_domain.clone()),
            });
            match (job.steps.get_mut(&id), go.map(Box::new)) {
                (Some(known), go @ Some(_)) => known.go = go,
                (None, Some(go)) if job.stop.is_none() => {
                    // It is started even during the prolog, so that `srun` finds it, but runs nothing without `go`.
                    let inbox = step::spawn(node.clone(), key.step(id), record.uid, Some(&go));
                    job.steps.insert(id, Step::new(inbox, go, suspended_ms));
                }
                (None, Some(_)) => node.directory.remove(key.step(id)),
                (_, None) => {}
            }
            if let Some(known) = job.steps.get_mut(&id) {
                let halted = suspended_ms.saturating_sub(known.suspended_ms_before);
                known.deadline = runs_out.map(|time| alarm::local(Time(time.0.saturating_add_unsigned(halted)), now));
                if suspended.is_some() || suspended_ms > 0 || known.is_paused == Some(true) {
                    known.pause(suspended.is_some());
                }
                stopping
                    .into_iter()
                    .for_each(|state| known.stop(Stop { state, at: alarm::now(), abrupt }, kill_grace_seconds));
            }
        }
        self.attend(key);
    }

    /// Follows the job's clock, and tells the controller what it has not heard.
    fn attend(&mut self, key: JobKey) {
        self.rescue_outputs(key);
        self.conduct(key);
        let Some(job) = self.jobs.get_mut(&key) else { return };
        job.let_steps_go();
        if job.follow(alarm::now()) {
            self.alarms.save(key, job.alarm.as_ref());
        }
        job.wake.map(|time| self.wakes.remove(&(time, key)));
        job.wake = job.next_wake();
        self.wakes.extend(job.wake.map(|time| (time, key)));
        if self.link.is_none() {
            return;
        }
        // Only once it is assigned on this link is it known which of its steps' ends is the job's.
        let mut news = job.mishaps(key);
        news.extend(if job.is_assigned { job.news(key, self.stuck.holds(key)) } else { Vec::new() });
        let is_gone = job.is_forgotten && job.has_passed();
        news.into_iter().for_each(|report| self.send(report));
        if is_gone {
            self.remove(key);
        }
    }

    /// One whose epilog is still owed stays until that has run.
    fn forget(&mut self, key: JobKey) {
        let Some(job) = self.jobs.get_mut(&key).filter(|job| job.passage.is_some()) else { return self.remove(key) };
        (job.is_forgotten, job.is_ended, job.is_assigned, job.kill_grace_seconds) = (true, true, false, 0);
        job.stop(JobState::NodeFail);
        self.attend(key);
    }

    fn remove(&mut self, key: JobKey) {
        let Some(job) = self.jobs.remove(&key) else { return };
        job.wake.map(|time| self.wakes.remove(&(time, key)));
        if job.alarm.is_some() {
            self.alarms.save(key, None);
        }
        if job.passage.is_some() {
            self.passages.save(key, None);
            let later = self.jobs.range(key..=JobKey { attempt: u32::MAX, ..key }).next();
            later.map(|(key, _)| *key).into_iter().for_each(|key| self.attend(key));
        }
    }
}
