//! The loop that owns the state: take what has arrived, decide, commit it all at once, and only then answer and launch.

mod change;
mod handover;
pub mod members;
mod nodes;
mod outage;
mod read;
mod room;
pub mod site;
mod statistics;
mod steps;
pub mod transfer;
mod wait;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use model::{Fact, JobId, Megabytes, Policy, Refusal, StepId, Time, fact::Event, job_fact::Change};
use scheduler::{Answer, Command, Place};
use store::journal::Follower;
use tokio::sync::{mpsc, oneshot};
use wire::daemon::Authority;
use wire::{JobKey, NodeHello};

pub use self::handover::Handover;
use self::outage::storage;
use crate::ledger::Ledger;
use crate::links::accounts::Question;
use crate::links::gateway::{Call, CallId, Responder};
use crate::links::node::Outgoing;
use crate::links::{LinkId, Shared};
use crate::watermark::Watermarks;
use crate::{Error, Options};

/// The most inputs, and the most turns of the scheduler, in one commit. The rest wait for the next.
const BATCH: usize = 256;
/// How often a journal that could not be written is tried again, and lapsed tethers are looked for.
const PATROL: Duration = Duration::from_secs(1);

type Verdict<T> = oneshot::Sender<Result<T, Refusal>>;

pub enum Input {
    Call(Box<Call>),
    HungUp(CallId),
    Priced(model::Rates),
    Member(members::MemberErrand),
    /// The verdict comes once all that the work saw and changed is committed.
    Files(transfer::Work, Verdict<()>),
    Scrape(oneshot::Sender<wire::Statistics>),
    GatewayGone(LinkId),
    NodeJoined {
        link: LinkId,
        name: String,
        hello: Box<NodeHello>,
        outbox: mpsc::Sender<Outgoing>,
        verdict: Verdict<()>,
    },
    FromNode {
        link: LinkId,
        name: String,
        command: Box<Command>,
    },
    Load {
        name: String,
        load: model::Load,
    },
    ErrandDone {
        name: String,
        done: wire::ErrandDone,
    },
    NodeGone {
        link: LinkId,
        name: String,
    },
    AccountsJoined {
        questions: mpsc::Sender<Question>,
        follower: Verdict<Follower>,
    },
}

/// What is to be said and done once the staged facts are committed.
#[derive(Default)]
struct Sequel {
    answers: Vec<(Responder, Answer, Option<JobId>)>,
    /// These must not see what may yet fail to be committed.
    reads: Vec<Call>,
    joined: Vec<(String, Verdict<()>)>,
    member_verdicts: Vec<Verdict<()>>,
    /// Jobs and arrays that somebody may be waiting on.
    touched: BTreeSet<JobId>,
    /// The attempts whose assignment has changed on each node, with the steps that are new there.
    assignments: BTreeMap<(String, JobKey), Vec<StepId>>,
    signals: Vec<(JobKey, model::WaitingSignal)>,
    site: site::Staged,
    consignments: Vec<wire::Consignment>,
    tally: wire::Tally,
}

pub struct Engine {
    ledger: Ledger,
    authority: Authority,
    watermarks: Arc<Watermarks>,
    handover: Handover,
    policy: Policy,
    queue_quota: Megabytes,
    host: String,
    started: Instant,
    started_at: Time,
    sequel: Sequel,
    nodes: BTreeMap<String, nodes::Linked>,
    accounts: Option<mpsc::Sender<Question>>,
    /// When dbd was last known to be there.
    accounts_seen: Instant,
    waits: wait::Waits,
    counted: wire::Statistics,
    parked: steps::Parked,
    site: site::Site,
    transfers: transfer::Transfers,
    /// How far the scheduler has come through a long queue, and whether anything has changed since it set out.
    sweep: Option<(Place, bool)>,
    /// Why the journal cannot be written, and when it was last tried.
    fault: Option<(String, Instant)>,
}

fn now() -> Time {
    SystemTime::now().into()
}

impl Engine {
    pub fn new(ledger: Ledger, authority: Authority, options: &Options, links: &Shared, handover: Handover) -> Self {
        let started = links.started;
        Self {
            ledger,
            authority,
            watermarks: links.watermarks.clone(),
            handover,
            policy: options.policy.clone(),
            queue_quota: options.queue_quota,
            host: links.host().to_owned(),
            started,
            started_at: now(),
            sequel: Sequel::default(),
            nodes: BTreeMap::new(),
            accounts: None,
            accounts_seen: started,
            waits: wait::Waits::default(),
            counted: wire::Statistics::default(),
            parked: steps::Parked::default(),
            site: site::Site::default(),
            transfers: transfer::Transfers::default(),
            sweep: None,
            fault: None,
        }
    }

    pub async fn run(mut self, mut inputs: mpsc::Receiver<Input>) -> Result<Infallible, Error> {
        self.begin();
        let (mut batch, mut is_behind) = (Vec::new(), true);
        loop {
            if is_behind || self.parked.is_stirred() {
                // The links share this thread, and must get their turn however much is due.
                tokio::task::yield_now().await;
                batch.extend(std::iter::from_fn(|| inputs.try_recv().ok()).take(BATCH));
            } else {
                let _ = tokio::time::timeout(self.rest(), inputs.recv_many(&mut batch, BATCH)).await;
            }
            self.mend_journal().await;
            for input in batch.drain(..) {
                self.take(input).await;
            }
            self.cut_lapsed_tethers();
            self.retry_steps();
            self.settle_site();
            self.patrol_transfers();
            is_behind = self.advance(is_behind);
            self.post_mail();
            match self.commit().await? {
                Ok(()) => {
                    self.watermarks.raise(&self.ledger);
                    self.follow_through().await;
                }
                Err(error) => self.fail(&error).await,
            }
            if self.ledger.has_staged() {
                // Following through has lost a node.
                is_behind = true;
            } else {
                self.ledger.tidy().await;
            }
            if self.should_hand_over() {
                return Err(Error::CutOff);
            }
        }
    }

    /// At the start, and when the journal can be written again: every node must say afresh what it is doing.
    fn begin(&mut self) {
        self.nodes.clear();
        self.note(Command::Configure(self.policy.clone()));
        let names: Vec<String> = self.ledger.state().nodes_after("").map(|node| node.name.clone()).collect();
        names.into_iter().for_each(|node| self.note(Command::Lose { node }));
        self.begin_site();
        self.transfers.begin();
        // In one pass, as it unpacks every job.
        for job in self.ledger.state().scan() {
            self.waits.expect_tethers(&job);
            self.sequel.consignments.extend(self.transfers.resume(&job));
        }
    }

    /// How long there is nothing to do, unless something arrives.
    fn rest(&self) -> Duration {
        // The wall clock may be set while we sleep, so it is looked at again within a minute.
        let is_watchful = self.fault.is_some() || self.waits.expects_tethers() || self.handover.cut_off.is_some();
        let longest = if is_watchful { PATROL } else { Duration::from_secs(60) };
        let timer = self.ledger.state().next_timer().filter(|_| self.fault.is_none());
        timer.map_or(longest, |time| time.since(now()).min(longest)).min(self.site.rest()).min(self.transfers.rest())
    }

    async fn take(&mut self, input: Input) {
        match input {
            Input::Call(call) => self.call(call).await,
            Input::Priced(rates) => self.note(Command::Price(rates)),
            Input::HungUp(call) => self.hung_up(call),
            Input::Member(errand) => self.member_errand(errand),
            Input::Files(work, verdict) => {
                work(self);
                self.sequel.member_verdicts.push(verdict);
            }
            Input::Scrape(answer) => _ = answer.send(self.statistics()),
            Input::GatewayGone(link) => self.gateway_gone(link),
            Input::NodeJoined { link, name, hello, outbox, verdict } => {
                self.transfers.greet(&name, hello.filesystem_domain.clone());
                self.node_joined(link, name, *hello, outbox, verdict)
            }
            Input::FromNode { link, name, command } if self.is_current(link, &name) => self.note(*command),
            Input::NodeGone { link, name } if self.is_current(link, &name) => self.node_gone(name),
            Input::FromNode { .. } | Input::NodeGone { .. } => {}
            Input::ErrandDone { name, done } => {
                self.courier_done(&name, &done);
                self.errand_done(&name, done)
            }
            Input::Load { name, load } => _ = self.nodes.entry(name).and_modify(|node| node.load = Some(load)),
            Input::AccountsJoined { questions, follower } => {
                self.accounts = Some(questions);
                let _ = follower.send(self.ledger.journal.follower().await.map_err(|error| storage(&error)));
            }
        }
    }

    /// Decides, and stages the facts. Says whether there were any.
    fn decide(&mut self, command: Command) -> Result<(Answer, bool), Refusal> {
        if let Some((fault, _)) = &self.fault {
            return Err(outage::unchanged(fault));
        }
        let began = Instant::now();
        let decision = scheduler::decide(self.ledger.state(), command, now())?;
        self.count_cycle(&decision, began);
        for fact in &decision.facts {
            tracing::debug!(?fact);
            self.foresee(fact);
            self.count_fact(fact);
            self.ledger.stage(fact);
            self.count_delivery(fact);
            self.note_signal(fact);
            self.note_for_site(fact);
            self.note_for_transfer(fact);
        }
        Ok((decision.answer, !decision.facts.is_empty()))
    }

    /// For a command that nobody awaits. One that a failing journal turns away comes again after [`Engine::begin`].
    fn note(&mut self, command: Command) {
        let _ = self.decide(command);
    }

    /// Says whether more is due.
    fn advance(&mut self, is_behind: bool) -> bool {
        let is_due = self.ledger.state().next_timer().is_some_and(|time| time <= now());
        if !(is_behind || is_due || self.ledger.has_staged()) {
            return false;
        }
        for _ in 0..BATCH {
            let (resume, is_stale) = self.sweep.unzip();
            let is_stale = is_stale.is_some_and(|is_stale| is_stale || self.ledger.has_staged());
            match self.decide(Command::Advance(resume)) {
                Ok((_, true)) => {}
                Ok((Answer::Paused(place), _)) => {
                    self.sweep = Some((place, is_stale));
                    return true;
                }
                // What it passed over early in the sweep may fit by now.
                _ => return self.sweep.take().is_some() && is_stale,
            }
        }
        true
    }

    /// Notes who must hear of a fact, from the state just before it.
    fn foresee(&mut self, fact: &Fact) {
        let (job, change) = match &fact.event {
            Some(Event::Submitted(job)) => return self.waits.expect_tether(job, None),
            Some(Event::Forgotten(id)) => return self.sequel.touched.extend([*id]),
            Some(Event::Job(fact)) => (self.ledger.state().job(fact.id), &fact.change),
            _ => return,
        };
        let (Some(job), Some(change)) = (job, change) else { return };
        self.sequel.touched.extend([job.id, job.family()]);
        if let Change::StepReported(_) | Change::Ended(_) = change {
            self.parked.stir(job.id);
        }
        let (nodes, new_step): (&[String], _) = match change {
            Change::Started(run) => (&run.holding, None),
            Change::StepStarted(step) => {
                self.waits.expect_tether(job, Some(step.id));
                (&step.waiting, Some(step.id))
            }
            Change::StepReported(report) => (std::slice::from_ref(&report.node), None),
            Change::Cleared(node) => (std::slice::from_ref(node), None),
            Change::StepStopped(stop) => (job.step(stop.step).map_or(&[], |step| &step.waiting), None),
            Change::Amended(_)
            | Change::Ended(_)
            | Change::Suspended(_)
            | Change::Preempted(_)
            | Change::Shipped(_) => (job.holding(), None),
            _ => return,
        };
        for node in nodes {
            self.sequel.assignments.entry((node.clone(), JobKey::of(job))).or_default().extend(new_step);
        }
    }

    async fn follow_through(&mut self) {
        self.sequel.member_verdicts.drain(..).for_each(|verdict| _ = verdict.send(Ok(())));
        let Sequel { answers, reads, joined, touched, assignments, signals, site, consignments, tally, .. } =
            std::mem::take(&mut self.sequel);
        self.count_committed(tally);
        self.brief_nodes(joined, assignments, signals).await;
        self.serve_site(site);
        self.send_couriers(consignments);
        answers.into_iter().for_each(|(responder, answer, job)| responder.reply(self.word(answer, job)));
        touched.into_iter().for_each(|id| self.wake(id));
        for call in reads {
            self.read(call).await;
        }
    }
}
