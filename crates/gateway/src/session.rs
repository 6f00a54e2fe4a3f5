//! One command's connection: calls and their replies in turn, or after an attach, plain bytes to and from a step.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use api::{Attach, Call, CallKind, Reply};
use model::limits::FRAME_BYTES;
use model::{Caller, Refusal, RefusalKind};
use proto::{Message, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use transport::{Role, Stream, StreamHello, link, metrics};

use crate::quota::{self, Quota};
use crate::{Gateway, credentials};

/// How long a caller may take over sending one call or reading one reply, while it holds a part of its user's quota.
const TRANSFER: Duration = Duration::from_secs(60);
/// A call that takes longer than this is waiting for something, and no longer counts against its user's quota.
const WORKING: Duration = Duration::from_millis(20);
/// Room for what the gateway wraps a request in: a caller may have 65,536 groups.
const ENVELOPE: usize = 1 << 20;
const STREAM_BUFFER: usize = 64 << 10;

pub async fn serve(gateway: Arc<Gateway>, mut stream: UnixStream) {
    let _connected = metrics::CALLERS.hold();
    if let Err(error) = converse(&gateway, &mut stream).await
        && !matches!(
            error.kind(),
            io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
        )
    {
        tracing::debug!("a caller's connection ended: {error}");
        let _ = link::write(&mut stream, &Reply::from(RefusalKind::Other.because(error))).await;
    }
}

async fn converse(gateway: &Gateway, stream: &mut UnixStream) -> io::Result<()> {
    let caller = credentials::of(stream)?;
    let quota = gateway.quotas.connect(caller.uid);
    let quota = quota
        .ok_or_else(|| io::Error::other(format!("the limit is {} connections for each user", quota::CONNECTIONS)))?;
    loop {
        let reply = match exchange(gateway, stream, &caller, &quota).await? {
            Ok(Outcome::Reply(reply)) => reply,
            Ok(Outcome::Attached(mut node)) => {
                link::write(stream, &Reply::Done).await?;
                // However it ends, the two ends resume by themselves, and no frame of ours belongs among their bytes.
                let _ = tokio::io::copy_bidirectional_with_sizes(stream, &mut node, STREAM_BUFFER, STREAM_BUFFER).await;
                return Ok(());
            }
            Err(refusal) => Reply::from(refusal).encode_to_vec(),
        };
        let framed = [&(reply.len() as u32).to_be_bytes()[..], &reply].concat();
        tokio::time::timeout(TRANSFER, stream.write_all(&framed)).await??;
    }
}

enum Outcome {
    /// Encoded.
    Reply(Vec<u8>),
    Attached(Box<Stream>),
}

async fn exchange(
    gateway: &Gateway,
    stream: &mut UnixStream,
    caller: &Caller,
    quota: &Quota,
) -> io::Result<Result<Outcome, Refusal>> {
    let mut header = [0; frame::HEADER];
    stream.read_exact(&mut header).await?;
    let length = frame::length(header, FRAME_BYTES - ENVELOPE)?;
    let permit = quota.admit(length).await;
    let mut body = vec![0; length];
    tokio::time::timeout(TRANSFER, stream.read_exact(&mut body)).await??;
    let Call { patience_ms, repeated, kind } = match Call::decode(&std::mem::take(&mut body)) {
        Err(error) if error.is_from_later_release() => {
            return Ok(Err(RefusalKind::Unsupported.because("the gateway is of an earlier release")));
        }
        call => call?,
    };
    metrics::CALLS.count();
    let answer = async {
        match kind {
            CallKind::Request(request) => {
                gateway.uplink.send(caller, request, patience_ms, repeated).await?.reply().await.map(Outcome::Reply)
            }
            CallKind::Attach(order) => attach(gateway, caller, order).await.map(|node| Outcome::Attached(node.into())),
            CallKind::Status => Ok(Outcome::Reply(Reply::Status(gateway.uplink.status()).encode_to_vec())),
        }
    };
    let release = async move {
        // A large call's bytes are still in memory until it is answered.
        let is_small = length <= ENVELOPE;
        tokio::time::sleep(WORKING).await;
        let _held = permit.filter(|_| !is_small);
        std::future::pending::<()>().await;
    };
    // A caller says nothing while it waits, so anything to read here is its end.
    let mut byte = [0];
    tokio::select! {
        biased;
        answer = answer => Ok(answer),
        _ = stream.read(&mut byte) => Err(io::ErrorKind::UnexpectedEof.into()),
        () = release => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

async fn attach(gateway: &Gateway, caller: &Caller, Attach { address, ticket }: Attach) -> Result<Stream, Refusal> {
    let identity =
        gateway.identity.get().ok_or_else(|| RefusalKind::Unavailable.because("this host has not joined"))?;
    if identity.check(&ticket).is_none_or(|admission| admission.uid != caller.uid) {
        return Err(RefusalKind::AccessDenied.because("the ticket is not this user's"));
    }
    let unreachable =
        |error: &dyn std::fmt::Display| RefusalKind::Unavailable.because(format!("the node at {address}: {error}"));
    let mut node = Err(unreachable(&"it has no address"));
    for each in address.split(',') {
        let connected = identity.connect(&gateway.uplink.locate(each.to_owned()), Role::Compute).await;
        node = connected.map_err(|error| unreachable(&error));
        if node.is_ok() {
            break;
        }
    }
    let mut node = node?;
    link::write(&mut node, &StreamHello { ticket, uid: caller.uid }).await.map_err(|error| unreachable(&error))?;
    let answer = tokio::time::timeout(TRANSFER, link::read::<Reply>(&mut node, ENVELOPE)).await;
    match answer.map_err(|error| unreachable(&error))?.map_err(|error| unreachable(&error))? {
        Reply::Refusal(refusal) => Err(refusal),
        _ => Ok(node),
    }
}
