//! The controller's one port. A daemon's certificate names its role, and its first frame the service that it wants.

pub mod accounts;
pub mod files;
pub mod gateway;
mod members;
pub mod node;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use model::{Daemon, Member, Refusal, RefusalKind, Roles};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use wire::daemon::link::{self, Receiver};
use wire::daemon::{Error, Identity, Peer, Role, Stream};
use wire::{Hello, Welcome, hello::Service};

use crate::engine::Input;
use crate::ledger::Ledger;
use crate::watermark::Watermarks;

/// How many connections may be at their handshake, or joining. Anybody on the network can open one.
const STRANGERS: usize = 4096;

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
    epoch: u64,
    pub started: Instant,
    pub watermarks: Arc<Watermarks>,
    head: watch::Receiver<u64>,
    accounted: Arc<AtomicU64>,
    door: Arc<members::Door>,
    spool: Arc<files::Spool>,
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
    pub fn new(
        identity: Identity,
        inbox: mpsc::Sender<Input>,
        cluster: String,
        ledger: &Ledger,
        watermarks: Arc<Watermarks>,
        spool: store::spool::Spool,
    ) -> Self {
        let (journal, head, accounted) =
            (ledger.journal.id().to_owned(), ledger.head.subscribe(), ledger.accounted.clone());
        let epoch = ledger.journal.epoch();
        Self {
            spool: files::Spool::new(spool).into(),
            identity,
            inbox,
            cluster,
            journal,
            epoch,
            started: Instant::now(),
            watermarks,
            head,
            accounted,
            door: Arc::default(),
        }
    }

    pub fn host(&self) -> &str {
        &self.identity.me().name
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
        let Shared { cluster, journal, epoch, started, watermarks, .. } = self.shared.clone();
        let watermark = watermarks.latest();
        let welcome = Welcome {
            refusal: verdict.clone().err(),
            cluster,
            journal,
            uptime_ms: uptime_ms(started),
            epoch,
            watermark,
        };
        link::write(&mut self.writer, &welcome).await?;
        verdict.map_err(Error::Refused)
    }
}

pub async fn serve(listener: TcpListener, shared: Shared) {
    tokio::spawn(files::sweep(shared.clone()));
    let strangers = Arc::new(Semaphore::new(STRANGERS));
    for id in (0..).map(LinkId) {
        let Ok(stranger) = strangers.clone().acquire_owned().await else { return };
        match listener.accept().await {
            Ok((socket, address)) => {
                let shared = shared.clone();
                tokio::spawn(async move {
                    if let Err(error) = greet(id, socket, address, stranger, shared).await {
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

async fn greet(
    id: LinkId,
    socket: TcpStream,
    from: SocketAddr,
    stranger: OwnedSemaphorePermit,
    shared: Shared,
) -> Result<(), Error> {
    let (stream, peer) = match shared.identity.accept_any(socket).await {
        Ok((stream, Some(peer))) => (stream, peer),
        Ok((stream, None)) => return members::enrol(stream, from, &shared).await,
        Err(error @ (Error::WrongCluster | Error::Expired)) => {
            shared.door.note_refusal(None, from, error.to_string());
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    drop(stranger);
    let (reader, writer) = tokio::io::split(stream);
    let mut link = Link { id, peer, receiver: Receiver::new(reader), writer, shared: shared.clone() };
    let Hello { service, seen } = link.receiver.next().await?;
    // First, as the commits that are lost may be those that made it a member.
    if !shared.watermarks.agrees_with(&link.peer.name, seen) {
        return Ok(());
    }
    // Before it is vouched for, so that a revocation either comes first or finds the link.
    let mut presence = shared.door.enter(id, &link.peer);
    let member = match members::vouch(&shared, &link.peer).await {
        Ok(member) => member,
        Err(refusal) => {
            shared.door.note_refusal(Some(&link.peer.name), from, refusal.detail.clone());
            return link.welcome(Err(refusal)).await.or(Ok(()));
        }
    };
    // A link for notices is slow to be missed, so it does not keep others from the name.
    if !matches!(service, Some(Service::Notices(_))) {
        presence.hold_name();
    }
    let name = link.peer.name.clone();
    tokio::select! {
        result = dispatch(link, service, member, from) => return result,
        _ = &mut presence.cut => {}
    }
    // The link was not left to say so itself.
    shared.tell(Input::GatewayGone(id)).await;
    shared.tell(Input::NodeGone { link: id, name: name.clone() }).await;
    Err(Error::Revoked(name))
}

async fn dispatch(
    mut link: Link,
    service: Option<Service>,
    member: Option<Member>,
    from: SocketAddr,
) -> Result<(), Error> {
    // Every host runs compute, but only some may be nodes.
    let node = Roles { compute: true, ..Roles::default() };
    let may_be_node = member.is_none_or(|member| member.daemon() == Daemon::Compute && member.roles.covers(node));
    match (service, link.peer.role) {
        (Some(Service::Gateway(_)), Role::Login | Role::Compute) => {
            gateway::serve(link, from.ip().to_canonical()).await
        }
        (Some(Service::Node(mut hello)), Role::Compute) if may_be_node || hello.offers_nothing() => {
            // A node that listens everywhere is reached where it comes from, so it needs no name in DNS.
            if let Some(all) = hello.spec.address.parse::<SocketAddr>().ok().filter(|at| at.ip().is_unspecified()) {
                hello.spec.address = SocketAddr::new(from.ip().to_canonical(), all.port()).to_string();
            }
            node::serve(link, hello).await
        }
        // It would misread facts, and its cursor would pass them for good.
        (Some(Service::Accounts(hello)), Role::Dbd) if hello.journal_format() < store::journal::FORMAT => {
            let detail =
                "this dbd is of an earlier release than the controller, which keeps the journal until it is upgraded";
            link.welcome(Err(RefusalKind::NoAccounts.because(detail))).await
        }
        (Some(Service::Accounts(_)), Role::Dbd) => accounts::serve(link).await,
        (Some(Service::Notices(hello)), _) => members::notify(link, hello).await,
        (_, role) => {
            let role = if may_be_node || role != Role::Compute { role.name() } else { "of a host that is no node" };
            let detail = format!("the certificate of {} has the role {role}, which may not do that", link.peer.name);
            link.welcome(Err(RefusalKind::AccessDenied.because(detail))).await
        }
    }
}
