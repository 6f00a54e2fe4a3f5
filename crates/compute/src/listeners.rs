//! Accepts connections: on the daemon's socket from `step`, and on its port from gateways that carry `srun`'s streams.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use api::Reply;
use launch::{StepHello, StepKey, ToStep};
use model::{JobId, Refusal, RefusalKind, Uid};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use transport::{Identity, StreamHello, link};

use crate::inbox::{Inbox, Message};
use crate::node::Node;
use crate::registry::Listing;

const HELLO_BYTES: usize = 4096;
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// How many connections may be waiting to say hello. Any user can open the socket.
const MOST_UNIDENTIFIED: usize = 1024;
/// How long a stream waits for its step to be assigned: longer than a dead link to the controller goes unnoticed.
const ASSIGNMENT_TIMEOUT: Duration = link::SILENCE.saturating_add(Duration::from_secs(2));
const STREAM_BUFFER: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
#[error("uid {uid} does not have the secret of job {job}")]
struct WrongSecret {
    uid: Uid,
    job: JobId,
}

async fn pause_after(error: io::Error) {
    // Out of descriptors, most likely, which trying again at once would not mend.
    tracing::warn!("cannot accept a connection: {error}");
    tokio::time::sleep(Duration::from_millis(100)).await;
}

pub async fn serve_steps(node: Arc<Node>, listener: UnixListener) {
    let unidentified = Arc::new(Semaphore::new(MOST_UNIDENTIFIED));
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let Ok(permit) = unidentified.clone().try_acquire_owned() else { continue };
                let node = node.clone();
                tokio::spawn(async move {
                    if let Err(error) = greet_step(&node, stream).await {
                        tracing::debug!("turned a connection away: {error}");
                    }
                    drop(permit);
                });
            }
            Err(error) => pause_after(error).await,
        }
    }
}

async fn greet_step(node: &Node, mut stream: UnixStream) -> io::Result<()> {
    let peer = stream.peer_cred()?;
    let uid = Uid(peer.uid());
    let hello: StepHello = timeout(HELLO_TIMEOUT, link::read(&mut stream, HELLO_BYTES)).await??;
    if !node.registry.is_secret(hello.key, uid, &hello.secret) {
        return Err(io::Error::other(WrongSecret { uid, job: hello.key.job }));
    }
    // The helper had passed it on to another job, and this daemon was stopped before it could say so.
    let found = peer.pid().and_then(|pid| node.registry.listing.borrow().found.get(&pid.cast_unsigned()).copied());
    if let Some(key) = found.filter(|key| *key != hello.key) {
        return link::write(&mut stream, &ToStep::Succeed(node.succession(key, uid))).await;
    }
    let inbox = node.registry.listing.borrow().steps.get(&hello.key).map(|(_, inbox)| inbox.clone());
    let Some(inbox) = inbox else {
        let is_control = !hello.for_cache && hello.stream.is_none();
        if is_control && node.registry.listing.borrow().is_complete {
            link::write(&mut stream, &ToStep::Dismiss).await?;
        }
        return Ok(());
    };
    if hello.for_cache {
        tokio::spawn(node.cache.clone().serve(stream, uid));
    } else if let Some(number) = hello.stream {
        inbox.offer(Message::StreamOpened(number, stream));
    } else {
        inbox.offer(Message::Connected { stream, started: hello.started });
    }
    Ok(())
}

pub async fn serve_streams(node: Arc<Node>, listener: TcpListener, identity: Identity) {
    loop {
        match listener.accept().await {
            Ok((socket, address)) => {
                let node = node.clone();
                let identity = identity.clone();
                tokio::spawn(async move {
                    if let Err(error) = splice(&node, socket, &identity).await {
                        tracing::debug!(%address, "a stream ended: {error}");
                    }
                });
            }
            Err(error) => pause_after(error).await,
        }
    }
}

/// Joins a gateway's connection to one from `step`, and reads nothing of what passes.
async fn splice(node: &Arc<Node>, socket: TcpStream, identity: &Identity) -> Result<(), transport::Error> {
    let (mut gateway, _) = identity.accept(socket).await?;
    let hello: StreamHello =
        timeout(HELLO_TIMEOUT, link::read(&mut gateway, HELLO_BYTES)).await.map_err(io::Error::from)??;
    let step = match identity.verify_ticket(&hello.ticket) {
        Some(ticket) if ticket.uid == hello.uid => {
            let key = StepKey { job: ticket.job, attempt: ticket.attempt, step: ticket.step };
            if let Some(access) = ticket.files {
                return Ok(crate::node_files::serve(node, gateway, key.job_key(), ticket.uid, access).await?);
            }
            open_stream(node, key, ticket.uid).await
        }
        _ => Err(RefusalKind::AccessDenied.because("the ticket is not valid")),
    };
    let reply = match &step {
        Ok(_) => Reply::Done,
        Err(refusal) => refusal.clone().into(),
    };
    link::write(&mut gateway, &reply).await?;
    if let Ok(mut step) = step {
        tokio::io::copy_bidirectional_with_sizes(&mut gateway, &mut step, STREAM_BUFFER, STREAM_BUFFER).await?;
    }
    Ok(())
}

async fn open_stream(node: &Node, key: StepKey, uid: Uid) -> Result<UnixStream, Refusal> {
    let mut listings = node.registry.listing.subscribe();
    let is_known = |listing: &Listing| listing.steps.contains_key(&key) || listing.gone.contains(&key);
    let _ = timeout(ASSIGNMENT_TIMEOUT, listings.wait_for(is_known)).await;
    let (answer, opened) = oneshot::channel();
    find_step(&listings.borrow(), key, uid)?.offer(Message::Stream(answer));
    match timeout(HELLO_TIMEOUT, opened).await {
        Ok(Ok(opened)) => opened,
        _ => Err(RefusalKind::Unavailable.because("the step has not answered")),
    }
}

fn find_step(listing: &Listing, key: StepKey, uid: Uid) -> Result<&Inbox, Refusal> {
    if let Some(refusal) = listing.refusal(key) {
        return Err(refusal);
    }
    match listing.steps.get(&key) {
        Some((owner, inbox)) if *owner == uid => Ok(inbox),
        _ if listing.is_complete || listing.gone.contains(&key) => Err(RefusalKind::AlreadyDone.into()),
        _ => Err(RefusalKind::Unavailable.because("the node has not heard from the controller")),
    }
}
