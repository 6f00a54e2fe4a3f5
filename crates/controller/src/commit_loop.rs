//! The loop that owns the state: take what has arrived, decide, commit it all at once, and only then act and reply.

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use scheduler::Command;
use tokio::sync::{mpsc, watch};
use transport::Authority;

use crate::call::{Call, CallId};
use crate::clock::{Now, wall_time};
use crate::compute_links::ComputeLinks;
use crate::consumers::transfer::SpoolAccess;
use crate::consumers::waiters::Tether;
use crate::decider::Decider;
use crate::durable_state::CommitOutcome;
use crate::error::Error;
use crate::handover::Handover;
use crate::input::{Input, Scope};
use crate::replies::Replies;
use crate::watermark::Watermarks;
use crate::{gpu_reports, queries, registration, requests};

/// The most inputs in one commit. The rest wait for the next.
const BATCH: usize = 256;

pub struct CommitLoop {
    decider: Decider,
    links: ComputeLinks,
    replies: Replies,
    handover: Handover,
    authority: watch::Receiver<Arc<Authority>>,
    watermarks: Arc<Watermarks>,
}

impl CommitLoop {
    pub fn new(
        decider: Decider,
        handover: Handover,
        authority: watch::Receiver<Arc<Authority>>,
        watermarks: Arc<Watermarks>,
    ) -> Self {
        Self { decider, links: ComputeLinks::default(), replies: Replies::default(), handover, authority, watermarks }
    }

    fn authority(&self) -> Arc<Authority> {
        self.authority.borrow().clone()
    }

    pub async fn run(mut self, mut inputs: mpsc::Receiver<Input>) -> Result<Infallible, Error> {
        self.decider.recover(&mut self.links);
        let mut batch = Vec::new();
        loop {
            self.receive(&mut inputs, &mut batch).await;
            self.decider.retry_journal(&mut self.links).await;
            self.record_lost_nodes();
            for input in batch.drain(..) {
                self.take(input).await;
                self.record_lost_nodes();
            }
            requests::retry_steps(&mut self.decider, &mut self.replies);
            self.decider.decide_what_is_due(&self.links);
            requests::start_first_steps(&mut self.decider, &mut self.replies);
            self.commit().await?;
            if self.handover.is_due(self.decider.state(), self.links.node_count(), Now::read()) {
                return Err(Error::CutOff {
                    doubt: Duration::from_secs(self.decider.state().policy().doubt_seconds()),
                });
            }
        }
    }

    /// Waits until something arrives or falls due.
    async fn receive(&mut self, inputs: &mut mpsc::Receiver<Input>, batch: &mut Vec<Input>) {
        let idle_time = self.decider.idle_time().min(self.handover.idle_time());
        if idle_time == Duration::ZERO || self.links.has_lost_nodes() {
            // The links share this thread, and must get their turn however much is due.
            tokio::task::yield_now().await;
            batch.extend(std::iter::from_fn(|| inputs.try_recv().ok()).take(BATCH));
        } else {
            let _ = tokio::time::timeout(idle_time, inputs.recv_many(batch, BATCH)).await;
        }
    }

    async fn take(&mut self, input: Input) {
        match input {
            Input::Call(call) => self.take_call(*call).await,
            Input::CallerGone(call) => {
                for tether in self.drop_calls(call..=call) {
                    self.decider.record(tether.abandon());
                }
            }
            // Its callers are probably still there, and will ask again through its successor.
            Input::GatewayGone(link) => {
                for tether in self.drop_calls(link.calls()) {
                    self.decider.consumers.waiters.start_grace(tether, Now::read());
                }
            }
            Input::ComputeConnected(hello) => {
                registration::register(*hello, &mut self.decider, &mut self.links, &mut self.replies);
            }
            Input::FromNode { link, name, command } if self.links.is_current(&name, link) => {
                self.decider.record(*command);
            }
            Input::NodeGone { link, name } if self.links.is_current(&name, link) => self.links.disconnect(&name),
            Input::Gpus { link, name, report } if self.links.is_current(&name, link) => {
                self.links.set_gpus(&name, report);
                for command in gpu_reports::idle_gpu_commands(self.decider.state(), &self.links, &name) {
                    self.decider.record(command);
                }
            }
            Input::FromNode { .. } | Input::NodeGone { .. } | Input::Gpus { .. } => {}
            Input::Load { name, load } => self.links.set_load(&name, load),
            Input::ProgramEnded { host, report } => {
                let Decider { durable, consumers, .. } = &mut self.decider;
                consumers.program_ended(&host, &report, durable.state(), &mut self.links);
            }
            Input::DbdConnected { questions, follower } => {
                self.decider.consumers.accounting.connect(questions);
                let _ = follower.send(self.decider.durable.journal.follower());
            }
            Input::Prices(rates) => self.decider.record(Command::Price(rates)),
            Input::Consult { work, actor, confirmation } => {
                let authority = self.authority();
                let command = work(self.scope(&authority));
                match command.map(|command| self.decider.decide_as(actor, command)) {
                    Some(Err(refusal)) => _ = confirmation.send(Err(refusal)),
                    Some(Ok(_)) | None => self.replies.consultations.push(confirmation),
                }
            }
            Input::Scrape(answer) => _ = answer.send(queries::statistics(&self.decider, &self.links)),
        }
    }

    async fn take_call(&mut self, mut call: Call) {
        if let Err(refusal) = requests::authorize(&mut call, self.decider.state(), &self.decider.settings) {
            return call.responder.reply(refusal);
        }
        if requests::is_change(&call.request) {
            requests::carry_out(call, &mut self.decider, &mut self.replies).await;
        } else if self.decider.durable.has_staged() {
            self.replies.queries.push(call);
        } else {
            let authority = self.authority();
            queries::answer(call, &mut self.decider, &self.links, &authority).await;
        }
    }

    /// Lets go of the calls, wherever they wait, and returns the tethers that they held.
    fn drop_calls(&mut self, calls: RangeInclusive<CallId>) -> Vec<Tether> {
        let Decider { durable, consumers, .. } = &mut self.decider;
        consumers.queued_steps.drop_calls(&calls);
        let unanswered = self.replies.queries.extract_if(.., |query| calls.contains(&query.responder.id)).collect();
        consumers.waiters.drop_calls(calls, unanswered, durable.state())
    }

    fn record_lost_nodes(&mut self) {
        for node in self.links.take_lost_nodes() {
            self.decider.record(Command::Lose { node });
        }
    }

    fn scope<'a>(&'a mut self, authority: &'a Authority) -> Scope<'a> {
        let Decider { durable, consumers, settings, .. } = &mut self.decider;
        let state = durable.state();
        let spool = SpoolAccess { state, transfers: &mut consumers.transfers };
        Scope { state, policy: &settings.policy, authority, spool, now: wall_time() }
    }

    async fn commit(&mut self) -> Result<(), Error> {
        let authority = self.authority();
        match self.decider.commit().await? {
            CommitOutcome::Committed => {
                self.watermarks.raise(&self.decider.durable);
                self.decider.act(&mut self.links).await;
                self.replies.send(self.decider.state(), &self.decider.settings, &authority);
            }
            CommitOutcome::RolledBack(error) => {
                self.replies.refuse(&error, self.decider.state(), &self.decider.settings, &authority);
            }
        }
        for call in std::mem::take(&mut self.replies.queries) {
            queries::answer(call, &mut self.decider, &self.links, &authority).await;
        }
        self.decider.tidy().await;
        Ok(())
    }
}
