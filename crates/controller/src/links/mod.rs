//! The controller's one port. A daemon's certificate names its role, and its first frame the service that it wants.

mod accounting;
mod compute;
mod connections;
mod files;
mod gateway;
mod health;
mod link;
mod members;
mod reports;
mod rule_worker;
mod screening;
mod settings;
mod spool;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use model::{Daemon, Member, RefusalKind, Roles};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use transport::link::Receiver;
use transport::{Error, Hello, Role, Service};

use self::link::Link;
pub use self::link::Shared;
pub use self::spool::Spool;
use crate::call::LinkId;
use crate::input::Input;

/// How many connections may be at their handshake, or joining. Anybody on the network can open one.
const UNAUTHENTICATED: usize = 4096;

pub async fn listen(address: &str) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address).await?;
    // After a restart every node dials at once. Those beyond tokio's backlog of 128 would wait seconds to try again.
    rustix::net::listen(&listener, UNAUTHENTICATED as i32)?;
    Ok(listener)
}

pub async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    tokio::spawn(files::sweep(shared.clone()));
    tokio::spawn(members::drive_rotations(shared.clone()));
    tokio::spawn(follow_settings(shared.clone()));
    let permits = Arc::new(Semaphore::new(UNAUTHENTICATED));
    for id in (0..).map(LinkId) {
        let Ok(permit) = permits.clone().acquire_owned().await else { return };
        match listener.accept().await {
            Ok((socket, address)) => {
                let shared = shared.clone();
                tokio::spawn(async move {
                    if let Err(error) = greet(id, socket, address, permit, shared).await {
                        tracing::info!(%address, "a link ended: {error}");
                    }
                });
            }
            Err(error) => {
                // Out of descriptors, most likely, which trying again at once would not help.
                tracing::warn!("cannot accept a link: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn follow_settings(shared: Arc<Shared>) {
    let mut changes = shared.live_settings.clone();
    let mut name = changes.borrow_and_update().policy.cluster.clone();
    while changes.changed().await.is_ok() {
        shared.connections.notice_changed.send_replace(());
        // A daemon learns the cluster's name as its link begins.
        if std::mem::replace(&mut name, shared.settings().policy.cluster.clone()) != name {
            shared.connections.end_all();
        }
    }
}

async fn greet(
    id: LinkId,
    socket: TcpStream,
    from: SocketAddr,
    permit: OwnedSemaphorePermit,
    shared: Arc<Shared>,
) -> Result<(), Error> {
    let mut all_ended = shared.connections.watch_for_end();
    let (stream, peer) = match shared.identity.accept_any(socket).await {
        Ok((stream, Some(peer))) => (stream, peer),
        Ok((stream, None)) => return members::enrol(stream, from, &shared).await,
        Err(error @ (Error::WrongCluster | Error::Expired)) => {
            shared.connections.note_refusal(None, from, error.to_string());
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    drop(permit);
    let (reader, writer) = tokio::io::split(stream);
    let mut link = Link { id, peer, receiver: Receiver::new(reader), writer, shared: shared.clone() };
    let Hello { service, protocol, seen } = link.receiver.next().await?;
    // First, as the commits that are lost may be those that made it a member.
    if !shared.watermarks.agrees_with(&link.peer.name, seen) {
        return Ok(());
    }
    // Before its membership is checked, so that a revocation either comes first or finds the link.
    let mut entry = shared.connections.enter(id, &link.peer);
    let member = match members::find_member(&shared, &link.peer).await {
        Ok(member) => member,
        Err(refusal) => {
            shared.connections.note_refusal(Some(&link.peer.name), from, refusal.detail.clone());
            return link.welcome(Err(refusal)).await.or(Ok(()));
        }
    };
    // A link for notices is slow to be missed, so it does not keep others from the name.
    if !matches!(service, Service::Notices(_)) {
        entry.hold_name();
    }
    let name = link.peer.name.clone();
    let outcome = tokio::select! {
        biased;
        _ = all_ended.changed() => Ok(()),
        _ = &mut entry.revoked => Err(Error::Revoked { name: name.clone() }),
        result = dispatch(link, service, protocol, member, from) => return result,
    };
    // The link was not left to say so itself.
    shared.inbox.send(Input::GatewayGone(id)).await;
    shared.inbox.send(Input::NodeGone { link: id, name }).await;
    outcome
}

async fn dispatch(
    mut link: Link,
    service: Service,
    protocol: u32,
    member: Option<Member>,
    from: SocketAddr,
) -> Result<(), Error> {
    // Every host runs compute, but only some may be nodes.
    let node = Roles { compute: true, ..Roles::default() };
    let may_be_node = member.is_none_or(|member| member.daemon == Daemon::Compute && member.roles.covers(node));
    match (service, link.peer.role) {
        (Service::Gateway, Role::Login | Role::Compute) => gateway::serve(link, from.ip().to_canonical()).await,
        (Service::Node(mut hello), Role::Compute) if may_be_node || hello.offers_nothing => {
            // A node that listens everywhere is reached where it comes from, so it needs no name in DNS.
            if let Ok(all) = hello.spec.address.parse::<SocketAddr>()
                && all.ip().is_unspecified()
            {
                hello.spec.address = SocketAddr::new(from.ip().to_canonical(), all.port()).to_string();
            }
            compute::serve(link, *hello, protocol).await
        }
        // It would misread facts, and its cursor would pass them for good.
        (Service::Accounts, Role::Dbd) if protocol < transport::PROTOCOL => {
            let detail =
                "this dbd is of an earlier release than the controller, which keeps the journal until it is upgraded";
            link.welcome(Err(RefusalKind::NoAccounts.because(detail))).await
        }
        (Service::Accounts, Role::Dbd) => accounting::serve(link).await,
        (Service::Notices(hello), _) => members::send_notices(link, *hello).await,
        (_, role) => {
            let role = if may_be_node || role != Role::Compute { role.name() } else { "of a host that is no node" };
            let detail = format!("the certificate of {} has the role {role}, which may not do that", link.peer.name);
            link.welcome(Err(RefusalKind::AccessDenied.because(detail))).await
        }
    }
}
