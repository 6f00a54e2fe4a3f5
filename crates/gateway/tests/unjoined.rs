//! A gateway on a host that has not joined a cluster yet.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use api::{Call, CallKind, Reply};
use model::RefusalKind;
use model::limits::FRAME_BYTES;
use stokehold_gateway::Options;
use tokio::net::UnixStream;
use tokio::sync::watch;
use transport::{JoinStatus, link};

#[tokio::test]
async fn a_command_is_told_why_the_host_has_not_joined() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("gateway.sock");
    let (_joining, status) = watch::channel(Err("the token has expired".to_owned()));
    tokio::spawn(stokehold_gateway::run(Options { socket: socket.clone(), join_status: JoinStatus(status) }));
    let mut stream = loop {
        match UnixStream::connect(&socket).await {
            Ok(stream) => break stream,
            Err(_) => tokio::task::yield_now().await,
        }
    };

    let call = Call { patience_ms: Some(40), repeated: false, kind: CallKind::Request(vec![1]) };
    link::write(&mut stream, &call).await.unwrap();
    let Reply::Refusal(refusal) = link::read(&mut stream, FRAME_BYTES).await.unwrap() else {
        panic!("it was answered")
    };
    assert_eq!(refusal.kind, RefusalKind::Stale);
    assert_eq!(refusal.detail, "the token has expired");
}
