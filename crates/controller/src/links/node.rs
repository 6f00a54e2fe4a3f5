//! A compute daemon's link: assignments one way, reports the other.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use model::{Job, RefusalKind, StepId, Usage};
use prost::Message;
use scheduler::{Command, Report};
use tokio::sync::{mpsc, oneshot};
use wire::daemon::{Error, link};
use wire::site_report::Kind as Site;
use wire::{
    Assignment, FromNode, JobKey, JobMishap, NodeHello, SampleRequest, StepEnded, StepParcel, ToNode, from_node,
    to_node,
};

use super::Link;
use crate::blobs::Contents;
use crate::engine::Input;

/// A node that falls this far behind loses its link, and catches up on the next.
const OUTBOX: usize = 1 << 18;
/// More than an honest node's probes can find. What they find goes into the journal.
const FINDINGS_BYTES: usize = 256 << 10;

pub enum Outgoing {
    /// The parcels' bytes are copied only when the frame's turn comes.
    Assign {
        job: Box<Job>,
        parcels: Vec<(StepId, Contents)>,
        kill_grace_seconds: u32,
    },
    Plain(Box<to_node::Kind>),
    Sample {
        key: JobKey,
        step: StepId,
        answer: oneshot::Sender<Usage>,
    },
}

pub(super) async fn serve(mut link: Link, mut hello: NodeHello) -> Result<(), Error> {
    hello.findings.take_if(|findings| findings.encoded_len() > FINDINGS_BYTES);
    let (id, name, shared) = (link.id, link.peer.name.clone(), link.shared.clone());
    let (outbox, outgoing) = mpsc::channel(OUTBOX);
    let (verdict, registered) = oneshot::channel();
    shared.tell(Input::NodeJoined { link: id, name: name.clone(), hello: hello.into(), outbox, verdict }).await;
    let verdict = registered.await.unwrap_or_else(|_| Err(RefusalKind::Unavailable.into()));
    let result = async {
        link.welcome(verdict).await?;
        tracing::info!(node = name, "a node connected");
        relay(link, outgoing).await
    };
    let result = result.await;
    shared.tell(Input::NodeGone { link: id, name }).await;
    result
}

async fn relay(link: Link, mut outgoing: mpsc::Receiver<Outgoing>) -> Result<(), Error> {
    let Link { id: link, peer, mut receiver, writer, shared } = link;
    let samples = Mutex::new(BTreeMap::<u64, oneshot::Sender<Usage>>::new());
    let samples = || samples.lock().unwrap_or_else(PoisonError::into_inner);
    let (frames, queued) = mpsc::channel(8);
    let watermarks = shared.watermarks.clone();
    let speak = async move {
        let mut id = 0;
        while let Some(outgoing) = outgoing.recv().await {
            let kind = match outgoing {
                Outgoing::Assign { job, parcels, kill_grace_seconds } => {
                    let parcels = parcels
                        .iter()
                        .map(|(step, contents)| StepParcel {
                            step: *step,
                            parcel: contents.into(),
                            damage: contents.damage.clone(),
                        })
                        .collect();
                    let now = std::time::SystemTime::now().into();
                    to_node::Kind::Assign(Assignment { job: *job, now, parcels, kill_grace_seconds })
                }
                Outgoing::Plain(kind) => *kind,
                Outgoing::Sample { key, step, answer } => {
                    id += 1;
                    samples().retain(|_, waiting| !waiting.is_closed());
                    samples().insert(id, answer);
                    to_node::Kind::Sample(SampleRequest { id, key, step })
                }
            };
            if frames.send(ToNode { kind: Some(kind), watermark: watermarks.latest() }).await.is_err() {
                break;
            }
        }
    };
    let listen = async {
        loop {
            let node = peer.name.clone();
            let report = |key: JobKey, report| Command::Report {
                node: node.clone(),
                job: key.job,
                attempt: key.attempt,
                report,
            };
            let command = match receiver.next::<FromNode>().await?.kind {
                Some(from_node::Kind::StepEnded(StepEnded { key, step, result, timed_out })) => {
                    report(key, Report::StepEnded { step, result, timed_out })
                }
                Some(from_node::Kind::TimedOut(key)) => report(key, Report::TimedOut),
                Some(from_node::Kind::Cleared(key)) => report(key, Report::Cleared),
                Some(from_node::Kind::SignalTaken(taken)) => report(taken.key, Report::SignalTaken(taken.number)),
                Some(from_node::Kind::Fault(fault)) => Command::Fault { node: node.clone(), reason: fault.reason },
                Some(from_node::Kind::Sampled(sample)) => {
                    let _ = samples().remove(&sample.id).zip(sample.usage).map(|(answer, usage)| answer.send(usage));
                    continue;
                }
                Some(from_node::Kind::Load(load)) => {
                    shared.tell(Input::Load { name: node, load }).await;
                    continue;
                }
                Some(from_node::Kind::Site(said)) => match said.kind {
                    Some(Site::Findings(findings)) if findings.encoded_len() > FINDINGS_BYTES => continue,
                    Some(Site::Findings(findings)) => Command::Probe { node: node.clone(), findings },
                    Some(Site::PrologFailed(JobMishap { job, attempt, cause, is_nodes_fault: Some(true) })) => {
                        report(JobKey { job, attempt }, Report::PrologHitFault(cause))
                    }
                    Some(Site::PrologFailed(JobMishap { job, attempt, cause, .. })) => {
                        report(JobKey { job, attempt }, Report::PrologFailed(cause))
                    }
                    Some(Site::EpilogFailed(JobMishap { job, attempt, cause, .. })) => {
                        report(JobKey { job, attempt }, Report::EpilogFailed(cause))
                    }
                    Some(Site::Done(done)) => {
                        shared.tell(Input::ErrandDone { name: node, done }).await;
                        continue;
                    }
                    None => continue,
                },
                None => continue,
            };
            shared.tell(Input::FromNode { link, name: node, command: command.into() }).await;
        }
    };
    Ok(tokio::select! {
        result = listen => result,
        result = link::send_all(writer, queued) => result,
        // The engine has let go of the link.
        () = speak => Ok(()),
    }?)
}
