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
const AGAIN: Duration = Duration::from_millis(300);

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
    let needs_same_protocol = service.needs_same_protocol();
    let hello = Arc::new(Hello { service, protocol: PROTOCOL, seen: identity.witness().last() });
    // A second hello to one controller, by another of its addresses, would take the first one's place there.
    let turns = Arc::new(Mutex::new(BTreeMap::<Vec<u8>, Arc<Mutex<()>>>::new()));
    let attempt = |address: String| {
        let (identity, hello, turns) = (identity.clone(), hello.clone(), turns.clone());
        async move {
            let (stream, peer) = identity.meet(&address, Role::Controller).await?;
            let found = stream.get_ref().0.peer_addr()?;
            let turn = turns.lock().await.entry(peer.key).or_default().clone();
            let turn = turn.lock_owned().await;
            let (reader, mut writer) = tokio::io::split(stream);
            link::write(&mut writer, &*hello).await?;
            let mut receiver = Receiver::new(reader);
            let mut welcome: Welcome = receiver.next().await.map_err(super::identity::explain)?;
            identity.epochs.admit(&welcome.journal, welcome.epoch)?;
            if let Some(refusal) = welcome.refusal {
                return Err(Error::Refused(refusal));
            }
            if needs_same_protocol && welcome.protocol < PROTOCOL {
                return Err(Error::OldController);
            }
            identity.witness().note(welcome.watermark.take());
            Ok((Session { welcome, receiver, writer }, found, turn))
        }
    };
    let me = identity.me();
    let known = notice::addresses(identity.folder(), addresses, (!me.joined).then_some(&me.name));
    let (session, found, _) = race(&known, attempt).await?;
    Ok((session, found))
}

/// The first success. It fails once every address has, and until then tries those again that have: a standby may
/// take over while the last leader is still not answering.
pub(super) async fn race<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
    addresses: &[String],
    attempt: impl Fn(String) -> F,
) -> Result<T, Error> {
    if let [only] = addresses {
        return attempt(only.clone()).await;
    }
    let after = |pause: Duration, at: usize| {
        let attempt = attempt(addresses[at].clone());
        async move {
            tokio::time::sleep(pause).await;
            (at, attempt.await)
        }
    };
    let mut tries: JoinSet<_> = (0..addresses.len()).map(|at| after(STAGGER * at.min(10) as u32, at)).collect();
    let mut failures = BTreeMap::new();
    while failures.len() < addresses.len()
        && let Some(Ok((at, outcome))) = tries.join_next().await
    {
        match outcome {
            Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::AccessDenied => {
                return Err(Error::Refused(refusal));
            }
            Err(error) => _ = failures.insert(at, error),
            Ok(found) => return Ok(found),
        }
        tries.spawn(after(AGAIN, at));
    }
    let each: Vec<String> = failures.iter().map(|(at, error)| format!("{}: {error}", addresses[*at])).collect();
    Err(Error::Unreached(if each.is_empty() { "no controller's address is known".into() } else { each.join("; ") }))
}

/// The pauses between tries at something that is expected back: short at first, and never long.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
    last_cause: String,
}

impl Backoff {
    /// Logs the cause, unless it is the same as the time before, and waits.
    pub async fn pause(&mut self, what: &str, cause: impl std::fmt::Display) {
        let cause = cause.to_string();
        // A count of seconds that has grown is no news.
        let words = |cause: &str| cause.replace(|letter: char| letter.is_ascii_digit(), "");
        if words(&cause) != words(&self.last_cause) {
            tracing::warn!("{what}: {cause}; trying again");
            self.last_cause = cause;
        }
        self.wait().await;
    }

    /// Without a word.
    pub async fn wait(&mut self) {
        let longest = (10_u64 << self.failures.min(7)).min(1000);
        // Spread out, so that a whole site does not come back in the same instant.
        let spread = ipc::random::bytes().map_or(0, u64::from_ne_bytes) % (longest / 2);
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(Duration::from_millis(longest - spread)).await;
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}
