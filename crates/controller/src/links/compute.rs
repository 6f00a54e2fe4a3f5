//! A compute daemon's link: assignments one way, reports the other.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use model::{RefusalKind, StepId, Usage};
use prost::Message;
use scheduler::{Command, Report};
use tokio::sync::{mpsc, oneshot};
use wire::daemon::{Error, link};
use wire::{
    Assignment, FromNode, JobKey, JobMishap, NodeHello, SampleAnswer, SampleRequest, StepEnded, StepParcel, ToNode,
    from_node, site_report, to_node,
};

use super::link::Link;
use crate::blobs::PayloadBytes;
use crate::call::LinkId;
use crate::clock::wall_time;
use crate::compute_links::{ComputeLink, Outgoing};
use crate::input::{ComputeHello, Input};

/// A node that falls this far behind loses its link, and catches up on the next.
const OUTBOX: usize = 1 << 18;
/// More than an honest node's probes can find. What they find goes into the journal.
const FINDINGS_BYTES: usize = 256 << 10;

pub async fn serve(mut link: Link, mut hello: NodeHello) -> Result<(), Error> {
    hello.findings.take_if(|findings| findings.encoded_len() > FINDINGS_BYTES);
    let id = link.id;
    let name = link.peer.name.clone();
    let inbox = link.shared.inbox.clone();
    let (outbox, outgoing) = mpsc::channel(OUTBOX);
    let (confirmation, confirmed) = oneshot::channel();
    let hello = ComputeHello { name: name.clone(), hello, link: ComputeLink { id, outbox, load: None }, confirmation };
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
            let Some(message) = receiver.next::<FromNode>().await?.kind else { continue };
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

    fn encode(&self, message: Outgoing) -> to_node::Kind {
        match message {
            Outgoing::Assign { job, payloads, kill_grace_seconds } => {
                let parcels = payloads.into_iter().map(step_payload).collect();
                to_node::Kind::Assign(Assignment { job: *job, now: wall_time(), parcels, kill_grace_seconds })
            }
            Outgoing::Plain(message) => *message,
            Outgoing::Sample { key, step, answer } => {
                let mut samples = self.samples();
                samples.last_id += 1;
                let id = samples.last_id;
                samples.waiting.retain(|_, waiting| !waiting.is_closed());
                samples.waiting.insert(id, answer);
                to_node::Kind::Sample(SampleRequest { id, key, step })
            }
        }
    }

    /// What the commit loop is to hear of the message.
    fn take(&self, message: from_node::Kind) -> Option<Input> {
        Some(match message {
            from_node::Kind::StepEnded(StepEnded { key, step, result, timed_out }) => {
                self.report(key, Report::StepEnded { step, result, timed_out })
            }
            from_node::Kind::TimedOut(key) => self.report(key, Report::TimedOut),
            from_node::Kind::Cleared(key) => self.report(key, Report::Cleared),
            from_node::Kind::SignalTaken(taken) => self.report(taken.key, Report::SignalTaken(taken.number)),
            from_node::Kind::Fault(fault) => {
                self.command(Command::Fault { node: self.name.clone(), reason: fault.reason })
            }
            from_node::Kind::Load(load) => Input::Load { name: self.name.clone(), load },
            from_node::Kind::Site(report) => self.take_program_report(report.kind?)?,
            from_node::Kind::Sampled(SampleAnswer { id, usage }) => {
                let answer = self.samples().waiting.remove(&id)?;
                let _ = answer.send(usage?);
                return None;
            }
        })
    }

    fn take_program_report(&self, report: site_report::Kind) -> Option<Input> {
        Some(match report {
            site_report::Kind::Findings(findings) if findings.encoded_len() > FINDINGS_BYTES => return None,
            site_report::Kind::Findings(findings) => self.command(Command::Probe { node: self.name.clone(), findings }),
            site_report::Kind::PrologFailed(JobMishap { job, attempt, cause, is_nodes_fault: Some(true) }) => {
                self.report(JobKey { job, attempt }, Report::PrologHitFault(cause))
            }
            site_report::Kind::PrologFailed(JobMishap { job, attempt, cause, .. }) => {
                self.report(JobKey { job, attempt }, Report::PrologFailed(cause))
            }
            site_report::Kind::EpilogFailed(JobMishap { job, attempt, cause, .. }) => {
                self.report(JobKey { job, attempt }, Report::EpilogFailed(cause))
            }
            site_report::Kind::Done(report) => Input::ProgramEnded { host: self.name.clone(), report },
        })
    }

    fn report(&self, JobKey { job, attempt }: JobKey, report: Report) -> Input {
        self.command(Command::Report { node: self.name.clone(), job, attempt, report })
    }

    fn command(&self, command: Command) -> Input {
        Input::FromNode { link: self.link, name: self.name.clone(), command: command.into() }
    }
}

fn step_payload((step, bytes): (StepId, PayloadBytes)) -> StepParcel {
    StepParcel { step, parcel: (&bytes).into(), damage: bytes.damage }
}
