//! How every other daemon reaches the controller.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use model::RefusalKind;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::link::{self, Receiver};
use super::{Error, Identity, Role, Stream, notice};
use crate::{Hello, PROTOCOL, Service, Welcome};

/// Between the first tries at one address and the next, so that a controller with many is seldom dialled twice.
const STAGGER: Duration = Duration::from_millis(20);
/// Between tries at an address that has failed, while another has not answered.
const RETRY_PAUSE: Duration = Duration::from_millis(300);

/// A link that the controller has accepted. Hand `writer` to [`link::send_all`], which keeps it alive.
pub struct Session {
    pub welcome: Welcome,
    pub receiver: Receiver<ReadHalf<Stream>>,
    pub writer: WriteHalf<Stream>,
}

/// `addresses` are HOST:PORT, between commas. They, and those that the daemon has learnt, are all tried at once.
pub async fn dial_controller(identity: &Identity, addresses: &str, service: Service) -> Result<Session, Error> {
    Ok(reach_controller(identity, addresses, service).await?.0)
}

/// As [`dial_controller`], and says where it was found.
pub async fn reach_controller(
    identity: &Identity,
    addresses: &str,
    service: Service,
) -> Result<(Session, SocketAddr), Error> {
    let hello = Arc::new(Hello { service, protocol: PROTOCOL, seen: identity.watermark_file().last() });
    // A second hello to one controller, by another of its addresses, would take the first one's place there.
    let turns = Arc::new(Mutex::new(BTreeMap::<Vec<u8>, Arc<Mutex<()>>>::new()));
    let attempt = |address: String| {
        let identity = identity.clone();
        let hello = hello.clone();
        let turns = turns.clone();
        async move {
            let (stream, peer) = identity.handshake(&address, Role::Controller).await?;
            let found = stream.get_ref().0.peer_addr()?;
            let turn = turns.lock().await.entry(peer.key).or_default().clone();
            let turn = turn.lock_owned().await;
            let session = greet(&identity, stream, &hello).await?;
            Ok((session, found, turn))
        }
    };
    let me = identity.me();
    let known = notice::addresses(identity.folder(), addresses, (!me.joined).then_some(&me.name));
    let (session, found, _) = race(&known, attempt).await?;
    Ok((session, found))
}

/// Sends the hello, and checks that the answer is that of a leader which this daemon can work with.
async fn greet(identity: &Identity, stream: Stream, hello: &Hello) -> Result<Session, Error> {
    let (reader, mut writer) = tokio::io::split(stream);
    link::write(&mut writer, hello).await?;
    let mut receiver = Receiver::new(reader);
    let mut welcome: Welcome = receiver.next().await.map_err(super::identity::explain)?;
    identity.epochs.check_and_record(&welcome.journal, welcome.epoch)?;
    if let Some(refusal) = welcome.refusal {
        return Err(Error::Refused(refusal));
    }
    if let Some(settings) = welcome.other_settings {
        return Err(Error::OtherSettings(settings));
    }
    // A node would misread an earlier controller's assignments. dbd and a gateway can serve one.
    if matches!(hello.service, Service::Node(_)) && welcome.protocol < PROTOCOL {
        return Err(Error::OldController);
    }
    identity.watermark_file().save(welcome.watermark.take());
    Ok(Session { welcome, receiver, writer })
}

/// The first success. It fails once every address has, and until then tries those again that have: a standby may
/// take over while the last leader is still not answering.
pub(super) async fn race<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
    addresses: &[String],
    attempt: impl Fn(String) -> F,
) -> Result<T, Error> {
    match addresses {
        [] => return Err(Error::NoAddress),
        [only] => return attempt(only.clone()).await,
        _ => {}
    }
    let attempt_after = |pause: Duration, index: usize| {
        let attempt = attempt(addresses[index].clone());
        async move {
            tokio::time::sleep(pause).await;
            (index, attempt.await)
        }
    };
    let mut attempts = JoinSet::new();
    for index in 0..addresses.len() {
        attempts.spawn(attempt_after(STAGGER * index.min(10) as u32, index));
    }
    let mut failures = BTreeMap::new();
    while failures.len() < addresses.len()
        && let Some(Ok((index, outcome))) = attempts.join_next().await
    {
        match outcome {
            Ok(found) => return Ok(found),
            Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::AccessDenied => {
                return Err(Error::Refused(refusal));
            }
            Err(error @ Error::OtherSettings(_)) => return Err(error),
            Err(error) => {
                failures.insert(index, (addresses[index].clone(), error));
                attempts.spawn(attempt_after(RETRY_PAUSE, index));
            }
        }
    }
    Err(Error::Unreached(failures.into_values().collect()))
}
