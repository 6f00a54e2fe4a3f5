//! A commit loop whose journal is a list, and whose compute daemons are the far ends of their queues.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use launch::{ProgramCall, ProgramDone};
use model::{
    BlobId, Caller, Fact, Gid, Inventory, JobAction, JobFilter, JobId, JobOptions, JobOrder, JobRequest, Megabytes,
    NodeSpec, Partition, PayloadIds, Policy, Selector, StepId, StepResult, Time, Token, Uid,
};
use scheduler::{Answer, Command, Report, State, Submission};
use tokio::sync::mpsc;
use transport::NodeCommand;

use crate::call::LinkId;
use crate::clock::Now;
use crate::compute_links::{ComputeLink, ComputeLinks, Outgoing};
use crate::consumers::{Consumers, View};
use crate::settings::{Programs, Settings};

/// The controller's host, which is no node.
pub const HEAD: &str = "head";
pub const NODE: &str = "node1";
pub const ALICE: Caller = Caller { uid: Uid(1000), gid: Gid(1000), groups: Vec::new() };

pub struct Harness {
    pub state: State,
    pub consumers: Consumers,
    pub links: ComputeLinks,
    pub now: Now,
    settings: Arc<Settings>,
    committed: Vec<Fact>,
    staged: Vec<Fact>,
    inboxes: BTreeMap<String, mpsc::Receiver<Outgoing>>,
    last_id: u64,
}

pub fn settings() -> Settings {
    let policy = Policy {
        first_job_id: JobId(1),
        partitions: vec![Partition { name: "batch".into(), default: true, ..Partition::default() }],
        min_job_age_seconds: 300,
        node_timeout_seconds: 3600,
        ..Policy::default()
    };
    let programs = Programs { timeout_seconds: 60, ..Programs::default() };
    let started = Now { wall: Time::from_seconds(1_000_000), instant: Instant::now() };
    Settings { policy, programs, queue_quota: Megabytes(100), resolved: Default::default(), host: HEAD.into(), started }
}

pub fn node_spec() -> NodeSpec {
    NodeSpec {
        inventory: Inventory { cpus: 8, memory: Megabytes(8000), ..Inventory::default() },
        incarnation: "first".into(),
        ..NodeSpec::default()
    }
}

pub fn job_request() -> JobRequest {
    JobRequest {
        options: JobOptions { name: "test".into(), work_dir: "/".into(), ..JobOptions::default() },
        ..JobRequest::default()
    }
}

impl Harness {
    /// With [`HEAD`] and [`NODE`] connected.
    pub fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        let mut harness = Self {
            state: State::default(),
            consumers: Consumers::new(&settings, 0),
            links: ComputeLinks::default(),
            now: settings.started,
            settings,
            committed: Vec::new(),
            staged: Vec::new(),
            inboxes: BTreeMap::new(),
            last_id: 0,
        };
        harness.run(Command::Configure(harness.settings.policy.clone()));
        harness.connect(HEAD);
        harness.connect(NODE);
        harness.received(NODE);
        harness
    }

    /// Stages the facts.
    pub fn decide(&mut self, command: Command) -> Answer {
        let decision = scheduler::decide(&self.state, command, self.now.wall).unwrap();
        for fact in decision.facts {
            scheduler::apply(&mut self.state, &fact);
            self.consumers.observe(&fact, view(&self.state, self.now));
            self.staged.push(fact);
        }
        decision.answer
    }

    pub fn decide_what_is_due(&mut self) {
        for node in self.links.take_lost_nodes() {
            self.decide(Command::Lose { node });
        }
        loop {
            let before = self.staged.len();
            for command in self.consumers.commands(view(&self.state, self.now), &self.links) {
                self.decide(command);
            }
            self.decide(Command::Advance);
            if self.staged.len() == before {
                return;
            }
        }
    }

    pub fn commit(&mut self) {
        self.decide_what_is_due();
        self.committed.append(&mut self.staged);
        self.consumers.act(view(&self.state, self.now), &mut self.links);
    }

    pub fn fail_to_commit(&mut self) {
        self.decide_what_is_due();
        self.staged.clear();
        self.state = State::default();
        for fact in &self.committed {
            scheduler::apply(&mut self.state, fact);
        }
        self.consumers.discard();
    }

    pub fn run(&mut self, command: Command) -> Answer {
        let answer = self.decide(command);
        self.commit();
        answer
    }

    pub fn wait(&mut self, seconds: u64) {
        self.advance_clock(seconds);
        self.commit();
    }

    pub fn advance_clock(&mut self, seconds: u64) {
        self.now.wall = self.now.wall.plus_seconds(seconds);
        self.now.instant += Duration::from_secs(seconds);
    }

    /// A new controller has only the state, and no links.
    pub fn restart(&mut self) {
        self.links = ComputeLinks::default();
        self.inboxes.clear();
        self.consumers = Consumers::new(&self.settings, 0);
        self.decide(Command::Lose { node: NODE.into() });
        self.consumers.recover(view(&self.state, self.now));
        self.commit();
    }

    pub fn connect(&mut self, host: &str) {
        let (outbox, inbox) = mpsc::channel(1000);
        let link =
            ComputeLink { id: LinkId(self.new_id()), outbox, load: None, gpus: None, settings: Default::default() };
        self.inboxes.insert(host.into(), inbox);
        if host == HEAD {
            self.links.add_other_host(host.into(), link);
        } else {
            self.decide(Command::Register { node: host.into(), spec: node_spec(), fault: None });
            self.consumers.node_registered(host, &self.state);
            self.links.add_node(host.into(), link);
        }
        self.commit();
    }

    pub fn disconnect(&mut self, host: &str) {
        self.inboxes.remove(host);
        self.links.disconnect(host);
        self.commit();
    }

    /// Since it was last asked.
    pub fn received(&mut self, host: &str) -> Vec<Outgoing> {
        let inbox = self.inboxes.get_mut(host).unwrap();
        std::iter::from_fn(|| inbox.try_recv().ok()).collect()
    }

    /// The programs that the controller's host has been asked to run, since it was last asked.
    pub fn programs(&mut self) -> Vec<ProgramCall> {
        let mut runs = Vec::new();
        for message in self.received(HEAD) {
            if let Outgoing::Plain(message) = message
                && let NodeCommand::Call(run) = *message
            {
                runs.push(run);
            }
        }
        runs
    }

    pub fn end_program(&mut self, id: u64, failure: Option<&str>) {
        let report = ProgramDone { id, failure: failure.map(str::to_owned) };
        self.consumers.program_ended(HEAD, &report, &self.state, &mut self.links);
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn submission(&mut self, request: JobRequest) -> Command {
        let is_batch = request.options.kind == model::JobKind::Batch;
        let payload_ids = is_batch.then(|| PayloadIds { script: Some(BlobId::default()), ..PayloadIds::default() });
        let submission = Submission { token: Token(0, self.new_id()), request, payload_ids, ..Submission::default() };
        Command::Submit { caller: ALICE, submission, recalled: Vec::new() }
    }

    pub fn submit(&mut self, request: JobRequest) -> JobId {
        let command = self.submission(request);
        let Answer::Submitted { job, .. } = self.run(command) else { panic!("not a submission") };
        job
    }

    pub fn order(&mut self, job: JobId, verb: JobAction) {
        let order = JobOrder { filter: JobFilter { jobs: vec![Selector::of(job)], ..Default::default() }, verb };
        let token = Token(0, self.new_id());
        let answer = self.run(Command::Order { caller: ALICE, token, order, recalled: Vec::new() });
        assert!(matches!(&answer, Answer::Ordered { refusals, .. } if refusals.is_empty()), "{answer:?}");
    }

    pub fn report(&mut self, job: JobId, report: Report) {
        self.run(Command::Report { node: NODE.into(), job, attempt: 0, report });
    }

    pub fn end_script(&mut self, job: JobId, result: StepResult) {
        self.report(job, Report::StepEnded { step: StepId::BATCH, result, timed_out: false });
    }
}

fn view(state: &State, now: Now) -> View<'_> {
    View { state, position: 0, is_writable: true, now }
}

pub fn arguments(run: &ProgramCall) -> String {
    let words: Vec<String> = run.program.as_ref().unwrap().argv.iter().map(ToString::to_string).collect();
    words.join(" ")
}
