//! The daemon's two doors: its socket, for `step`, and its port, for gateways that carry `srun`'s streams.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use api::Reply;
use launch::{StepHello, StepKey, ToStep};
use model::{Refusal, RefusalKind, Uid};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use transport::{Identity, StreamHello, link};

use crate::Node;
use crate::step::Message;

const HELLO_BYTES: usize = 4096;
const HELLO_PATIENCE: Duration = Duration::from_secs(10);
/// How many connections may be waiting to say hello. Any user can open the socket.
const STRANGERS: usize = 1024;
/// How long a stream waits for its step to be assigned: longer than a dead link to the controller goes unnoticed.
const ASSIGNMENT_PATIENCE: Duration = link::SILENCE.saturating_add(Duration::from_secs(2));
const STREAM_BUFFER: usize = 64 << 10;

async fn pause(error: io::Error) {
    // Out of descriptors, most likely, which trying again at once would not mend.
    tracing::warn!("cannot accept a connection: {error}");
    tokio::time::sleep(Duration::from_millis(100)).await;
}

pub async fn serve_steps(node: Arc<Node>, listener: UnixListener) {
    let strangers = Arc::new(Semaphore::new(STRANGERS));
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let Ok(permit) = strangers.clone().try_acquire_owned() else { continue };
                let node = node.clone();
                tokio::spawn(async move {
                    if let Err(error) = greet_step(&node, stream).await {
                        tracing::debug!("turned a connection away: {error}");
                    }
                    drop(permit);
                });
            }
            Err(error) => pause(error).await,
        }
    }
}

async fn greet_step(node: &Node, mut stream: UnixStream) -> io::Result<()> {
    let uid = Uid(stream.peer_cred()?.uid());
    let hello: StepHello = timeout(HELLO_PATIENCE, link::read(&mut stream, HELLO_BYTES)).await??;
    if !node.directory.is_secret(hello.key, uid, &hello.secret) {
        return Err(io::Error::other(format!("uid {uid} does not have the secret of job {}", hello.key.job)));
    }
    let (inbox, is_complete) = {
        let listing = node.directory.listing.borrow();
        (listing.steps.get(&hello.key).map(|(_, inbox)| inbox.clone()), listing.is_complete)
    };
    match (inbox, hello.stream) {
        (Some(_), _) if hello.for_cache => _ = tokio::spawn(node.cache.clone().serve(stream, uid)),
        (None, _) if hello.for_cache => {}
        (Some(inbox), Some(id)) => inbox.offer(Message::StreamOpened(id, stream)),
        (Some(inbox), None) => inbox.offer(Message::Connected { stream, started: hello.started }),
        (None, None) if is_complete => link::write(&mut stream, &ToStep::Dismiss).await?,
        (None, _) => {}
    }
    Ok(())
}

pub async fn serve_streams(node: Arc<Node>, listener: TcpListener, identity: Identity) {
    loop {
        match listener.accept().await {
            Ok((socket, address)) => {
                let (node, identity) = (node.clone(), identity.clone());
                tokio::spawn(async move {
                    if let Err(error) = splice(&node, socket, &identity).await {
                        tracing::debug!(%address, "a stream ended: {error}");
                    }
                });
            }
            Err(error) => pause(error).await,
        }
    }
}

/// Joins a gateway's connection to one from `step`, and reads nothing of what passes.
async fn splice(node: &Node, socket: TcpStream, identity: &Identity) -> Result<(), transport::Error> {
    let (mut gateway, _) = identity.accept(socket).await?;
    let hello: StreamHello =
        timeout(HELLO_PATIENCE, link::read(&mut gateway, HELLO_BYTES)).await.map_err(io::Error::from)??;
    let step = match identity.check(&hello.ticket).filter(|admission| admission.uid == hello.uid) {
        Some(admitted) => {
            open(node, StepKey { job: admitted.job, attempt: admitted.attempt, step: admitted.step }, admitted.uid)
                .await
        }
        None => Err(RefusalKind::AccessDenied.because("the ticket is not valid")),
    };
    let reply = step.as_ref().map_or_else(|refusal| refusal.clone().into(), |_| Reply::Done);
    link::write(&mut gateway, &reply).await?;
    if let Ok(mut step) = step {
        tokio::io::copy_bidirectional_with_sizes(&mut gateway, &mut step, STREAM_BUFFER, STREAM_BUFFER).await?;
    }
    Ok(())
}

async fn open(node: &Node, key: StepKey, uid: Uid) -> Result<UnixStream, Refusal> {
    let mut listings = node.directory.listing.subscribe();
    let _ = timeout(
        ASSIGNMENT_PATIENCE,
        listings.wait_for(|listing| listing.steps.contains_key(&key) || listing.gone.contains(&key)),
    )
    .await;
    let (answer, opened) = oneshot::channel();
    match &*listings.borrow() {
        listing if let Some(refusal) = listing.refusal(key) => return Err(refusal),
        listing if let Some((_, inbox)) = listing.steps.get(&key).filter(|(owner, _)| *owner == uid) => {
            inbox.offer(Message::Stream(answer))
        }
        listing if listing.is_complete || listing.gone.contains(&key) => return Err(RefusalKind::AlreadyDone.into()),
        _ => return Err(RefusalKind::Unavailable.because("the node has not heard from the controller")),
    }
    let opened = timeout(HELLO_PATIENCE, opened).await.ok().and_then(Result::ok);
    opened.unwrap_or_else(|| Err(RefusalKind::Unavailable.because("the step has not answered")))
}
