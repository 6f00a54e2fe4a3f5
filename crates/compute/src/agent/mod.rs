//! Brings the node into line with its assignments, and reports what becomes of them.
//!
//! The agent owns every job's state and never waits for anything: what takes time is done by other tasks, which send
//! it events.

mod assign;
mod gpus;
mod job;
mod job_tmp;
mod programs;
mod rescue;
mod step;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use launch::{
    FromNode, JobKey, JobTmp, ProgramCall, ProgramDone, SampleAnswer, SampleRequest, SignalDelivery, SignalReceipt,
    StepKey,
};
use model::{Time, Uid};
use tokio::sync::mpsc;
use transport::NodeCommand;

use crate::energy::{self, EnergyMeter};
use crate::event::{Event, Link};
use crate::inbox::Message;
use crate::job_records::JobRecords;
use crate::node::Node;
use crate::prolog_epilog::PrologEpilog;
use crate::rapl::Rapl;
use crate::stuck::StuckJobs;
use crate::timer::JobTimer;
use crate::{clock, program_keys};
use gpus::{GpuJobs, OWN_SAMPLE};
use job::Job;
use step::Step;

/// Longer than `step` takes to find that this daemon is back.
const RECONNECT_SECONDS: u64 = 2;
/// The wall clock may be set while the agent sleeps, so it is looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct Agent {
    node: Arc<Node>,
    jobs: BTreeMap<JobKey, Job>,
    saved_timers: JobRecords<JobTimer>,
    saved_prolog_epilogs: JobRecords<PrologEpilog>,
    saved_tmps: JobRecords<JobTmp>,
    stuck: StuckJobs,
    gpus: GpuJobs,
    energy: EnergyMeter,
    /// Each job's `wake`, soonest first.
    wakes: BTreeSet<(Time, JobKey)>,
    /// The helper's. It changes when the helper has lost its records, as at a reboot.
    incarnation: Option<String>,
    link: Option<Link>,
    running_programs: BTreeSet<StepKey>,
    /// The controller's calls among those programs, and the answers to the last few.
    running_calls: BTreeMap<u64, ProgramCall>,
    answered_calls: VecDeque<ProgramDone>,
}

impl Agent {
    pub fn open(node: Arc<Node>, state: &Path, rapl: Option<Rapl>) -> std::io::Result<Self> {
        let agent = Self {
            energy: EnergyMeter::new(rapl, node.inventory.cpus),
            node,
            jobs: BTreeMap::new(),
            // The folders' names are part of the stored state.
            saved_timers: JobRecords::open(state, "alarms")?,
            saved_prolog_epilogs: JobRecords::open(state, "passages")?,
            saved_tmps: JobRecords::open(state, "tmp")?,
            stuck: StuckJobs::new(JobRecords::open(state, "stuck")?),
            gpus: GpuJobs::open(state)?,
            wakes: BTreeSet::new(),
            incarnation: None,
            link: None,
            running_programs: BTreeSet::new(),
            running_calls: BTreeMap::new(),
            answered_calls: VecDeque::new(),
        };
        agent.report_stuck();
        Ok(agent)
    }

    pub async fn run(mut self, mut events: mpsc::Receiver<Event>) -> Infallible {
        loop {
            let sleep = self.wakes.first().map_or(Duration::MAX, |(time, _)| clock::until(*time).min(LONGEST_SLEEP));
            if let Ok(Some(event)) = tokio::time::timeout(sleep.min(energy::READ_INTERVAL), events.recv()).await {
                self.handle(event);
            }
            self.node.has_jobs.send_replace(!self.jobs.is_empty());
            self.energy.read_if_due(|key| self.jobs.contains_key(&key));
            while let Some(&(time, key)) = self.wakes.first()
                && time <= clock::now()
            {
                self.advance(key);
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::HelperListed { incarnation, steps, pids } => {
                self.node.registry.set_found(pids);
                self.take_over(incarnation, steps);
            }
            Event::Linked(link) => {
                self.link = Some(link);
                self.gpus.start_new_link();
                for job in self.jobs.values_mut() {
                    job.start_new_link();
                }
            }
            Event::Unlinked => {
                self.link = None;
                self.node.registry.set_complete(false);
            }
            Event::Command(command) => self.obey(*command),
            Event::StepEnded(key, mut result) => {
                self.gpus.overrule(key, &mut result.usage);
                result.usage.millijoules = self.energy.stop(key);
                if let Some(job) = self.jobs.get_mut(&key.job_key()) {
                    job.step_ended(key.step, result);
                }
                self.advance(key.job_key());
            }
            Event::Stuck(key, reason) => {
                self.stuck.set(key, reason);
                self.report_stuck();
                self.advance(key.job_key());
            }
            Event::Sampled(key, OWN_SAMPLE, usage) => self.gpus.take_own_sample(key.job_key(), usage),
            Event::Sampled(key, id, mut usage) => {
                if let Some(usage) = &mut usage {
                    self.gpus.overrule(key, usage);
                    usage.millijoules = self.energy.so_far(key);
                }
                self.send(FromNode::Sampled(SampleAnswer { id, usage }));
            }
            Event::GpusRead(readings) => {
                self.energy.count_gpus(&readings);
                self.gpus_read(&readings);
            }
            Event::Load(load) => {
                let watts = self.energy.take_watts();
                self.send(FromNode::Load(model::Load { watts, ..load }));
            }
            Event::Report(report) => self.send(*report),
            Event::ProgramEnded(key, outcome, _release_when_saved) => self.program_ended(key, &outcome),
            Event::ProgramNeverRan(key) => self.program_never_ran(key),
            Event::TmpRemoved(key) => self.tmp_removed(key),
            Event::RescueEnded { key, has_sent } => self.rescue_ended(key, has_sent),
        }
    }

    fn report_stuck(&self) {
        self.node.condition.update(|condition| condition.stuck = self.stuck.reason());
    }

    fn send(&mut self, report: FromNode) {
        if let Some(link) = &self.link
            && link.outbox.try_send(report).is_err()
        {
            // Letting go of the outbox ends the link, and everything is reported again on the next.
            self.link = None;
        }
    }

    /// Starts afresh from the steps that the helper has, and from what was saved about their jobs.
    fn take_over(&mut self, incarnation: String, steps: Vec<(StepKey, Uid)>) {
        for key in std::mem::take(&mut self.jobs).into_keys() {
            self.node.registry.set_running(key, false);
        }
        self.wakes.clear();
        self.incarnation = Some(incarnation);
        for key in self.stuck.steps() {
            if steps.iter().all(|(listed, _)| *listed != key) {
                self.stuck.set(key, None);
            }
        }
        self.report_stuck();
        for (key, uid) in steps {
            if program_keys::is_program(key) {
                self.take_over_program(key, uid);
            } else {
                self.take_over_step(key, uid);
            }
        }
        self.restore_saved_records();
    }

    fn take_over_step(&mut self, key: StepKey, uid: Uid) {
        let inbox = crate::step::take_over(self.node.clone(), key, uid);
        let job = self.jobs.entry(key.job_key()).or_default();
        job.steps.insert(key.step, Step::taken_over(inbox));
        job.limit_deferred_until = clock::now().plus_seconds(RECONNECT_SECONDS);
    }

    /// A timer matters only to a job that still has steps, but an epilog is owed either way.
    fn restore_saved_records(&mut self) {
        let timers = self.saved_timers.load(|key| self.jobs.contains_key(&key));
        for (key, progress) in self.saved_prolog_epilogs.load(|_| true) {
            self.jobs.entry(key).or_default().prolog_epilog = Some(progress);
        }
        self.restore_tmps();
        for (key, timer) in timers {
            if let Some(job) = self.jobs.get_mut(&key) {
                job.kill_grace_seconds = timer.kill_grace_seconds;
                job.timer = Some(timer);
            }
            self.advance(key);
        }
    }

    fn obey(&mut self, command: NodeCommand) {
        // Until the controller knows what the helper has lost, its commands may be about attempts that have run.
        if self.link.as_ref().map(|link| &link.incarnation) != self.incarnation.as_ref() {
            return;
        }
        match command {
            NodeCommand::Assign(assignment) => self.assign(*assignment),
            NodeCommand::Call(call) => self.run_call(call),
            NodeCommand::Forget(key) => {
                if let Some(job) = self.jobs.get_mut(&key) {
                    job.waiting_assignments().clear();
                }
                self.forget(key);
            }
            NodeCommand::Synced => {
                self.forget_unassigned();
                self.gpus.keep_only(&self.jobs);
                self.node.registry.set_complete(true);
            }
            // The uplink has taken it.
            NodeCommand::Configure(_) => {}
            NodeCommand::Signal(delivery) => self.signal(delivery),
            NodeCommand::Sample(request) => self.sample(request),
        }
    }

    fn signal(&mut self, SignalDelivery { key, step, order, number, message }: SignalDelivery) {
        if let Some(job) = self.jobs.get_mut(&key) {
            let is_repeated = (1..=job.last_signal).contains(&number);
            if !is_repeated {
                job.last_signal = number;
                match (message, step.and_then(|id| job.steps.get(&id))) {
                    (None, _) => job.signal(step, order),
                    (Some(message), Some(step)) => step.inbox.offer(Message::Notice(format!("stokehold: {message}"))),
                    (Some(_), None) => {}
                }
            }
        }
        self.send(FromNode::SignalTaken(SignalReceipt { key, number }));
    }

    fn sample(&mut self, request: SampleRequest) {
        let step = self.jobs.get(&request.key).and_then(|job| job.steps.get(&request.step));
        let usage = match step {
            Some(Step { result: None, inbox, .. }) => return inbox.offer(Message::Sample(request.id)),
            Some(Step { result: Some(result), .. }) => Some(result.usage.clone()),
            None => None,
        };
        self.send(FromNode::Sampled(SampleAnswer { id: request.id, usage }));
    }

    /// Does all that is due for a job, and tells the controller what it has not heard. Called after every change.
    fn advance(&mut self, key: JobKey) {
        self.rescue_outputs(key);
        self.advance_prolog_epilog(key);
        self.remove_tmp_if_over(key);
        let Some(job) = self.jobs.get_mut(&key) else { return };
        job.launch_waiting_steps();
        self.node.registry.set_running(key, !job.is_ended() && !job.is_in_prolog());
        if job.enforce_time_limits(clock::now()) {
            self.saved_timers.save(key, job.timer.as_ref());
        }
        if let Some(time) = job.wake {
            self.wakes.remove(&(time, key));
        }
        job.wake = job.next_wake();
        if let Some(time) = job.wake {
            self.wakes.insert((time, key));
        }
        if self.link.is_none() {
            return;
        }
        let is_finished = job.is_forgotten() && !job.owes_cleanup();
        for mut report in job.take_reports(key, self.stuck.contains(key)) {
            if let FromNode::Cleared(cleared) = &mut report {
                cleared.gpu_usage = self.gpus.job_usage(key);
            }
            self.send(report);
        }
        if is_finished {
            self.remove(key);
        }
    }

    fn forget_unassigned(&mut self) {
        let unassigned: Vec<JobKey> =
            self.jobs.iter().filter(|(_, job)| !job.is_assigned()).map(|(key, _)| *key).collect();
        for key in unassigned {
            self.forget(key);
        }
    }

    /// A job stays until its epilog has run and its TMPDIR has gone.
    fn forget(&mut self, key: JobKey) {
        match self.jobs.get_mut(&key) {
            Some(job) if job.prolog_epilog.is_some() || job.tmp.is_some() => {
                job.forget();
                self.advance(key);
            }
            _ => self.remove(key),
        }
    }

    fn remove(&mut self, key: JobKey) {
        let Some(mut job) = self.jobs.remove(&key) else { return };
        self.gpus.remove(key);
        self.node.registry.set_running(key, false);
        if let Some(time) = job.wake {
            self.wakes.remove(&(time, key));
        }
        if job.timer.is_some() {
            self.saved_timers.save(key, None);
        }
        if job.prolog_epilog.is_some() {
            self.saved_prolog_epilogs.save(key, None);
            // The next attempt's prolog has been waiting for this one's epilog.
            if let Some((&next_attempt, _)) = self.jobs.range(key..=JobKey { attempt: u32::MAX, ..key }).next() {
                self.advance(next_attempt);
            }
        }
        for assignment in std::mem::take(job.waiting_assignments()) {
            self.assign(assignment);
        }
    }
}
