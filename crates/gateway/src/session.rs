//! One command's connection: calls and their replies in turn, or after an attach, plain bytes to and from a step.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use api::{Attach, Call, CallKind, Reply};
use model::limits::FRAME_BYTES;
use model::{Caller, Refusal, RefusalKind};
use proto::{Message, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::SemaphorePermit;
use transport::{Identity, Role, Stream, StreamHello, link, metrics};

use crate::credentials;
use crate::quota::{self, Quota, Quotas};
use crate::uplink::Uplink;

/// How long a caller may take over sending one call or reading one reply, while it holds a part of its user's quota.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);
/// A call that takes longer than this is waiting for something, and no longer counts against its user's quota.
const QUOTA_TIME: Duration = Duration::from_millis(20);
/// Room for what the gateway wraps a request in: a caller may have 65,536 groups.
const ENVELOPE_BYTES: usize = 1 << 20;
const STREAM_BUFFER_BYTES: usize = 64 << 10;

/// What every caller's session uses.
#[derive(Default)]
pub struct Gateway {
    /// Set once the host has joined.
    pub identity: OnceLock<Identity>,
    pub uplink: Uplink,
    quotas: Quotas,
}

pub async fn serve(gateway: Arc<Gateway>, mut stream: UnixStream) {
    let _connected = metrics::CALLERS.hold();
    if let Err(error) = serve_calls(&gateway, &mut stream).await
        && !is_hang_up(&error)
    {
        tracing::debug!("a caller's connection ended: {error}");
        let _ = link::write(&mut stream, &Reply::from(RefusalKind::InvalidRequest.because(error))).await;
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}

async fn serve_calls(gateway: &Gateway, stream: &mut UnixStream) -> io::Result<()> {
    let caller = credentials::of(stream)?;
    let quota = gateway.quotas.connect(caller.uid);
    let quota = quota.ok_or_else(|| {
        io::Error::other(format!("the limit is {} connections for each user", quota::MAX_CONNECTIONS))
    })?;
    loop {
        let reply = match serve_call(gateway, stream, &caller, &quota).await? {
            Ok(Outcome::Reply(reply)) => reply,
            Ok(Outcome::Attached(mut node)) => {
                link::write(stream, &Reply::Done).await?;
                // However it ends, the two ends resume by themselves, and no frame of ours belongs among their bytes.
                let _ = tokio::io::copy_bidirectional_with_sizes(
                    stream,
                    &mut node,
                    STREAM_BUFFER_BYTES,
                    STREAM_BUFFER_BYTES,
                )
                .await;
                return Ok(());
            }
            Err(refusal) => Reply::from(refusal).encode_to_vec(),
        };
        let framed = [&(reply.len() as u32).to_be_bytes()[..], &reply].concat();
        tokio::time::timeout(TRANSFER_TIMEOUT, stream.write_all(&framed)).await??;
    }
}

enum Outcome {
    /// Encoded.
    Reply(Vec<u8>),
    Attached(Box<Stream>),
}

async fn serve_call(
    gateway: &Gateway,
    stream: &mut UnixStream,
    caller: &Caller,
    quota: &Quota,
) -> io::Result<Result<Outcome, Refusal>> {
    let mut header = [0; frame::HEADER];
    stream.read_exact(&mut header).await?;
    let length = frame::length(header, FRAME_BYTES - ENVELOPE_BYTES)?;
    let permit = quota.admit(length).await;
    let mut body = vec![0; length];
    tokio::time::timeout(TRANSFER_TIMEOUT, stream.read_exact(&mut body)).await??;
    let call = match Call::decode(&std::mem::take(&mut body)) {
        Err(error) if error.is_from_later_release() => {
            return Ok(Err(RefusalKind::Unsupported.because("the gateway is of an earlier release")));
        }
        call => call?,
    };
    metrics::CALLS.count();
    // A caller says nothing while it waits, so anything to read here is its end.
    let mut byte = [0];
    tokio::select! {
        biased;
        outcome = answer(gateway, caller, call) => Ok(outcome),
        _ = stream.read(&mut byte) => Err(io::ErrorKind::UnexpectedEof.into()),
        never = hold_quota(permit, length) => match never {},
    }
}

async fn answer(gateway: &Gateway, caller: &Caller, call: Call) -> Result<Outcome, Refusal> {
    match call.kind {
        CallKind::Request(request) => {
            let mut pending = gateway.uplink.send(caller, request, call.patience_ms, call.repeated).await?;
            Ok(Outcome::Reply(pending.reply().await?))
        }
        CallKind::Attach(order) => Ok(Outcome::Attached(attach(gateway, caller, order).await?.into())),
        CallKind::Status => Ok(Outcome::Reply(Reply::Status(gateway.uplink.status()).encode_to_vec())),
    }
}

/// A small call gives its permit back once it is only waiting. A large one's bytes are in memory until it is answered.
async fn hold_quota(permit: Option<SemaphorePermit<'_>>, call_bytes: usize) -> Infallible {
    tokio::time::sleep(QUOTA_TIME).await;
    if call_bytes <= ENVELOPE_BYTES {
        drop(permit);
    }
    std::future::pending().await
}

async fn attach(gateway: &Gateway, caller: &Caller, Attach { address, ticket }: Attach) -> Result<Stream, Refusal> {
    let identity =
        gateway.identity.get().ok_or_else(|| RefusalKind::Unavailable.because("this host has not joined"))?;
    if identity.verify_ticket(&ticket).is_none_or(|claims| claims.uid != caller.uid) {
        return Err(RefusalKind::AccessDenied.because("the ticket is not this user's"));
    }
    let unreachable =
        |error: &dyn std::fmt::Display| RefusalKind::Unavailable.because(format!("the node at {address}: {error}"));
    let mut node = Err(unreachable(&"it has no address"));
    for each in address.split(',') {
        let connected = identity.connect(&gateway.uplink.node_address(each.to_owned()), Role::Compute).await;
        node = connected.map_err(|error| unreachable(&error));
        if node.is_ok() {
            break;
        }
    }
    let mut node = node?;
    link::write(&mut node, &StreamHello { ticket, uid: caller.uid }).await.map_err(|error| unreachable(&error))?;
    let answer = tokio::time::timeout(TRANSFER_TIMEOUT, link::read::<Reply>(&mut node, ENVELOPE_BYTES)).await;
    match answer.map_err(|error| unreachable(&error))?.map_err(|error| unreachable(&error))? {
        Reply::Refusal(refusal) => Err(refusal),
        _ => Ok(node),
    }
}
