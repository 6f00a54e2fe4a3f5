//! Tells each node what it should be doing, from the committed state alone.

use std::collections::BTreeMap;

use model::fact::Event;
use model::job_fact::Change;
use model::{Fact, Job, JobFact, Nothing, RefusalKind, StepId, WaitingSignal};
use scheduler::Command;
use tokio::sync::mpsc;
use wire::{JobKey, NodeHello, SignalDelivery, to_node};

use super::{Engine, Verdict};
use crate::links::LinkId;
use crate::links::node::Outgoing;

/// A node that is connected.
pub struct Linked {
    pub link: LinkId,
    pub outbox: mpsc::Sender<Outgoing>,
    /// No decision depends on it, so it is not in the journal.
    pub load: Option<model::Load>,
}

impl Engine {
    pub(super) fn is_current(&self, link: LinkId, name: &str) -> bool {
        self.nodes.get(name).is_some_and(|node| node.link == link)
    }

    /// Takes the place of any earlier link, which may not yet have been seen to break.
    pub(super) fn node_joined(
        &mut self,
        link: LinkId,
        name: String,
        hello: NodeHello,
        outbox: mpsc::Sender<Outgoing>,
        verdict: Verdict<()>,
    ) {
        if hello.offers_nothing() {
            self.servant_joined(link, name, outbox);
            let _ = verdict.send(Ok(()));
            return;
        }
        if self.is_being_given_up(&name) {
            let _ = verdict.send(Err(RefusalKind::Unavailable.because("it woke too late, and is being powered down")));
            return;
        }
        match self.decide(Command::Register { node: name.clone(), spec: hello.spec, fault: hello.fault }) {
            Ok(_) => {
                // In the same commit, so that a veto holds from the first moment.
                hello
                    .findings
                    .into_iter()
                    .for_each(|findings| self.note(Command::Probe { node: name.clone(), findings }));
                self.nodes.insert(name.clone(), Linked { link, outbox, load: None });
                self.sequel.joined.push((name, verdict));
            }
            Err(refusal) => _ = verdict.send(Err(refusal)),
        }
    }

    pub(super) fn node_gone(&mut self, node: String) {
        tracing::warn!(node, "lost a node");
        self.nodes.remove(&node);
        self.note(Command::Lose { node });
    }

    pub(super) async fn brief_nodes(
        &mut self,
        joined: Vec<(String, Verdict<()>)>,
        mut assignments: BTreeMap<(String, JobKey), Vec<StepId>>,
        signals: Vec<(JobKey, WaitingSignal)>,
    ) {
        for (node, _) in &joined {
            let jobs = self.ledger.state().jobs_on(node);
            assignments.extend(
                jobs.map(|job| ((node.clone(), JobKey::of(job)), job.steps.iter().map(|step| step.id).collect())),
            );
        }
        for ((node, key), new_steps) in assignments {
            if let Err(error) = self.assign(&node, key, &new_steps).await {
                tracing::error!(node, job = %key.job, "cannot read a job's script or environment: {error}");
                self.node_gone(node);
            }
        }
        for (node, verdict) in joined {
            let _ = verdict.send(Ok(()));
            self.send(&node, Outgoing::Plain(to_node::Kind::Synced(Nothing {}).into()));
            self.repeat_signals(&node);
        }
        for (key, signal) in &signals {
            for node in &signal.nodes {
                self.send_signal(node, *key, signal);
            }
        }
    }

    /// With the state just after the fact.
    pub(super) fn note_signal(&mut self, fact: &Fact) {
        if let Some(Event::Job(JobFact { id, change: Some(Change::Signalled(_)) })) = fact.event
            && let Some(job) = self.ledger.state().job(id)
            && let Some(signal) = job.waiting_signals().last()
        {
            self.sequel.signals.push((JobKey::of(job), signal.clone()));
        }
    }

    /// Those that the node's last link may have lost.
    fn repeat_signals(&mut self, node: &str) {
        let mut due = Vec::new();
        for job in self.ledger.state().jobs_on(node) {
            let own = job.waiting_signals().iter().filter(|signal| signal.nodes.iter().any(|name| name == node));
            due.extend(own.map(|signal| (JobKey::of(job), signal.clone())));
        }
        for (key, signal) in due {
            self.send_signal(node, key, &signal);
        }
    }

    fn send_signal(&mut self, node: &str, key: JobKey, signal: &WaitingSignal) {
        let delivery = SignalDelivery { key, step: signal.step, order: signal.order, number: signal.number };
        self.send(node, Outgoing::Plain(to_node::Kind::Signal(delivery).into()));
    }

    async fn assign(&mut self, node: &str, key: JobKey, new_steps: &[StepId]) -> Result<(), store::Error> {
        let is_here = |job: &&Job| job.attempt == key.attempt && job.holding().iter().any(|held| held == node);
        let Some(job) = self.ledger.state().job(key.job).filter(is_here) else {
            self.send(node, Outgoing::Plain(to_node::Kind::Forget(key).into()));
            return Ok(());
        };
        let mut job = Box::new(job.clone());
        job.steps.retain(|step| step.waiting.iter().any(|waiting| waiting == node));
        let mut parcels = Vec::new();
        for step in job.steps.iter().filter(|step| new_steps.contains(&step.id)) {
            if let Some(payload) = step.payload.as_ref().or(job.payload.as_ref()) {
                parcels.push((step.id, self.ledger.contents(payload).await?));
            }
        }
        job.redact(true);
        // One parcel a frame, as several may not fit in one.
        let (last, kill_grace_seconds) = (parcels.pop(), self.policy.kill_grace_seconds);
        for parcel in parcels {
            self.send(node, Outgoing::Assign { job: job.clone(), parcels: vec![parcel], kill_grace_seconds });
        }
        self.send(node, Outgoing::Assign { job, parcels: last.into_iter().collect(), kill_grace_seconds });
        Ok(())
    }

    /// What cannot be sent is made up for when the node next connects.
    fn send(&mut self, node: &str, outgoing: Outgoing) {
        if self.nodes.get(node).is_some_and(|node| node.outbox.try_send(outgoing).is_err()) {
            self.node_gone(node.to_owned());
        }
    }
}
