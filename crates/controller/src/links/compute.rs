//! A compute daemon's link: assignments one way, reports the other.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use launch::{
    FromNode, JobKey, NodeCleared, NodeHello, ProgramFailure, ProgramReport, SampleAnswer, SampleRequest, StepEnded,
    StepPayload,
};
use model::{RefusalKind, StepId, Usage};
use proto::Message;
use scheduler::{Command, Report};
use tokio::sync::{mpsc, oneshot};
use transport::{Error, NodeCommand, ToNode, link};

use super::link::Link;
use crate::blobs::PayloadBytes;
use crate::call::LinkId;
use crate::clock::wall_time;
use crate::compute_links::{ComputeLink, Outgoing};
use crate::input::{ComputeHello, Input};

/// A node that falls this far behind loses its link, and catches up on the next.
const OUTBOX: usize = 1 << 18;
/// More than an honest node's probes can find. What they find goes into the journal.
const PROBES_BYTES: usize = 256 << 10;

pub async fn serve(mut link: Link, mut hello: NodeHello, protocol: u32) -> Result<(), Error> {
    hello.probes.take_if(|probes| probes.encoded_len() > PROBES_BYTES);
    let settings = link.shared.settings().resolved.for_host(&link.peer.name);
    if hello.settings != settings && protocol >= transport::PROTOCOL {
        return link.send_other_settings(settings).await;
    }
    let id = link.id;
    let name = link.peer.name.clone();
    let inbox = link.shared.inbox.clone();
    let (outbox, outgoing) = mpsc::channel(OUTBOX);
    let (confirmation, confirmed) = oneshot::channel();
    let hello = ComputeHello {
        name: name.clone(),
        hello,
        protocol,
        link: ComputeLink { id, outbox, load: None, gpus: None, settings },
        confirmation,
    };
    inbox.send(Input::ComputeConnected(hello.into())).await;
    let registered = confirmed.await.unwrap_or_else(|_| Err(RefusalKind::Unavailable.into()));
    let result = match link.welcome(registered).await {
        Ok(()) => relay(link, outgoing).await,
        Err(error) => Err(error),
    };
    inbox.send(Input::NodeGone { link: id, name }).await;
    result
}

async fn relay(link: Link, mut outgoing: mpsc::Receiver<Outgoing>) -> Result<(), Error> {
    let Link { id, peer, mut receiver, writer, shared } = link;
    tracing::info!(node = peer.name, "a node connected");
    let node = Node { link: id, name: peer.name, samples: Mutex::default() };
    let (frames, queued) = mpsc::channel(8);
    let send = async {
        while let Some(message) = outgoing.recv().await {
            let frame = ToNode { kind: Some(node.encode(message)), watermark: shared.watermarks.latest.get() };
            if frames.send(frame).await.is_err() {
                break;
            }
        }
    };
    let receive = async {
        loop {
            let message = receiver.next::<FromNode>().await?;
            if let Some(input) = node.take(message) {
                shared.inbox.send(input).await;
            }
        }
    };
    Ok(tokio::select! {
        result = receive => result,
        result = link::send_all(writer, queued) => result,
        // The commit loop has let go of the link.
        () = send => Ok(()),
    }?)
}

struct Node {
    link: LinkId,
    name: String,
    samples: Mutex<Samples>,
}

/// The requests for a step's usage that the node has yet to answer.
#[derive(Default)]
struct Samples {
    last_id: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Usage>>,
}

impl Node {
    fn samples(&self) -> MutexGuard<'_, Samples> {
        self.samples.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn encode(&self, message: Outgoing) -> NodeCommand {
        match message {
            Outgoing::Assign { mut assignment, payloads } => {
                assignment.payloads = payloads.into_iter().map(step_payload).collect();
                assignment.now = wall_time();
                NodeCommand::Assign(assignment)
            }
            Outgoing::Plain(message) => *message,
            Outgoing::Sample { key, step, answer } => {
                let mut samples = self.samples();
                samples.last_id += 1;
                let id = samples.last_id;
                samples.waiting.retain(|_, waiting| !waiting.is_closed());
                samples.waiting.insert(id, answer);
                NodeCommand::Sample(SampleRequest { id, key, step })
            }
        }
    }

    /// What the commit loop is to hear of the message.
    fn take(&self, message: FromNode) -> Option<Input> {
        Some(match message {
            FromNode::StepEnded(StepEnded { key, step, result, timed_out }) => {
                self.report(key, Report::StepEnded { step, result, timed_out })
            }
            FromNode::TimedOut(key) => self.report(key, Report::TimedOut),
            FromNode::Cleared(NodeCleared { job, attempt, gpu_usage }) => {
                self.report(JobKey { job, attempt }, gpu_usage.map_or(Report::Cleared, Report::ClearedOfGpus))
            }
            FromNode::SignalTaken(taken) => self.report(taken.key, Report::SignalTaken(taken.number)),
            FromNode::Fault(fault) => self.command(Command::Fault { node: self.name.clone(), reason: fault.reason }),
            FromNode::Load(load) => Input::Load { name: self.name.clone(), load },
            FromNode::Gpus(report) => Input::Gpus { link: self.link, name: self.name.clone(), report },
            FromNode::Program(report) => self.take_program_report(report)?,
            FromNode::Sampled(SampleAnswer { id, usage }) => {
                let answer = self.samples().waiting.remove(&id)?;
                let _ = answer.send(usage?);
                return None;
            }
        })
    }

    fn take_program_report(&self, report: ProgramReport) -> Option<Input> {
        Some(match report {
            ProgramReport::Probes(probes) if probes.encoded_len() > PROBES_BYTES => return None,
            ProgramReport::Probes(probes) => self.command(Command::Probe { node: self.name.clone(), probes }),
            ProgramReport::PrologFailed(ProgramFailure { job, attempt, cause, is_nodes_fault: true }) => {
                self.report(JobKey { job, attempt }, Report::PrologHitFault(cause))
            }
            ProgramReport::PrologFailed(ProgramFailure { job, attempt, cause, .. }) => {
                self.report(JobKey { job, attempt }, Report::PrologFailed(cause))
            }
            ProgramReport::EpilogFailed(ProgramFailure { job, attempt, cause, .. }) => {
                self.report(JobKey { job, attempt }, Report::EpilogFailed(cause))
            }
            ProgramReport::Done(report) => Input::ProgramEnded { host: self.name.clone(), report },
        })
    }

    fn report(&self, JobKey { job, attempt }: JobKey, report: Report) -> Input {
        self.command(Command::Report { node: self.name.clone(), job, attempt, report })
    }

    fn command(&self, command: Command) -> Input {
        Input::FromNode { link: self.link, name: self.name.clone(), command: command.into() }
    }
}

fn step_payload((step, bytes): (StepId, PayloadBytes)) -> StepPayload {
    StepPayload { step, payload: (&bytes).into(), damage: bytes.damage }
}
