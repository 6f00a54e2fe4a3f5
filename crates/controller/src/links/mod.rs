//! The controller's one port. A daemon's certificate names its role, and its first frame the service that it wants.

pub mod accounts;
pub mod gateway;
pub mod node;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use model::{Refusal, RefusalKind};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use wire::daemon::link::{self, Receiver};
use wire::daemon::{Error, Identity, Peer, Role, Stream};
use wire::{Hello, Welcome, hello::Service};

use crate::engine::Input;
use crate::ledger::Ledger;

/// Tells a link from an earlier one to the same daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(u64);

impl LinkId {
    pub const FIRST: Self = Self(0);
}

#[derive(Clone)]
pub struct Shared {
    identity: Identity,
    inbox: mpsc::Sender<Input>,
    cluster: String,
    journal: String,
    pub started: Instant,
    head: watch::Receiver<u64>,
    accounted: Arc<AtomicU64>,
}

/// A link that has said hello.
struct Link {
    id: LinkId,
    peer: Peer,
    receiver: Receiver<ReadHalf<Stream>>,
    writer: WriteHalf<Stream>,
    shared: Shared,
}

impl Shared {
    pub fn new(identity: Identity, inbox: mpsc::Sender<Input>, cluster: String, ledger: &Ledger) -> Self {
        let (journal, head, accounted) =
            (ledger.journal.id().to_owned(), ledger.head.subscribe(), ledger.accounted.clone());
        Self { identity, inbox, cluster, journal, started: Instant::now(), head, accounted }
    }

    /// The engine ends only with the process.
    async fn tell(&self, input: Input) {
        let _ = self.inbox.send(input).await;
    }
}

pub fn uptime_ms(started: Instant) -> u64 {
    started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}

impl Link {
    /// A refusal is sent, and comes back as the error that ends the link.
    async fn welcome(&mut self, verdict: Result<(), Refusal>) -> Result<(), Error> {
        let Shared { cluster, journal, started, .. } = self.shared.clone();
        let welcome =
            Welcome { refusal: verdict.clone().err(), cluster, journal, uptime_ms: uptime_ms(started), epoch: 0 };
        link::write(&mut self.writer, &welcome).await?;
        verdict.map_err(Error::Refused)
    }
}

pub async fn serve(listener: TcpListener, shared: Shared) {
    for id in (0..).map(LinkId) {
        match listener.accept().await {
            Ok((socket, address)) => {
                let shared = shared.clone();
                tokio::spawn(async move {
                    if let Err(error) = greet(id, socket, shared).await {
                        tracing::info!(%address, "a link ended: {error}");
                    }
                });
            }
            Err(error) => {
                // Out of descriptors, most likely, which trying again at once would not mend.
                tracing::warn!("cannot accept a link: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn greet(id: LinkId, socket: TcpStream, shared: Shared) -> Result<(), Error> {
    let (stream, peer) = shared.identity.accept(socket).await?;
    let (reader, writer) = tokio::io::split(stream);
    let mut link = Link { id, peer, receiver: Receiver::new(reader), writer, shared };
    match (link.receiver.next::<Hello>().await?.service, link.peer.role) {
        (Some(Service::Gateway(_)), Role::Login | Role::Compute) => gateway::serve(link).await,
        (Some(Service::Node(hello)), Role::Compute) => node::serve(link, hello).await,
        (Some(Service::Accounts(_)), Role::Dbd) => accounts::serve(link).await,
        (_, role) => {
            let detail =
                format!("the certificate of {} has the role {}, which may not do that", link.peer.name, role.name());
            link.welcome(Err(RefusalKind::AccessDenied.because(detail))).await
        }
    }
}
