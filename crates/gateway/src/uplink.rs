//! The one link to the controller, which carries every local user's requests.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use api::GatewayStatus;
use model::{Caller, Refusal, RefusalKind};
use tokio::sync::{mpsc, oneshot, watch};
use transport::{
    Answered, Backoff, Error, Identity, Relay, Relayed, RelayedKind, Service, Session, link, reach_controller,
};

/// How long a call waits here for a link, before its caller is told why there is none and asks again.
const LINK_WAIT: Duration = Duration::from_millis(500);

pub struct Uplink {
    /// Where the controller was last found, or else where it is looked for.
    address: Mutex<String>,
    /// The link, or why there is none.
    link: watch::Sender<Result<Arc<Link>, Refusal>>,
    next_id: AtomicU64,
}

struct Link {
    outbox: mpsc::Sender<Relayed>,
    calls: Mutex<Calls>,
}

struct Calls {
    waiting: HashMap<u64, oneshot::Sender<Vec<u8>>>,
    clock: ControllerClock,
}

/// The last that the controller said of its uptime.
struct ControllerClock {
    uptime_ms: u64,
    heard: Instant,
}

impl ControllerClock {
    fn heard_now(uptime_ms: u64) -> Self {
        Self { uptime_ms, heard: Instant::now() }
    }

    fn uptime_ms_at(&self, moment: Instant) -> u64 {
        self.uptime_ms.saturating_add(moment.saturating_duration_since(self.heard).as_millis() as u64)
    }
}

/// A request on its way. Dropped before its reply, it tells the controller that the caller has gone.
pub struct PendingCall {
    link: Arc<Link>,
    id: u64,
    reply: oneshot::Receiver<Vec<u8>>,
}

impl Link {
    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PendingCall {
    /// An encoded `Reply`.
    pub async fn reply(&mut self) -> Result<Vec<u8>, Refusal> {
        let broken = || RefusalKind::Unavailable.because("the link to the controller broke");
        tokio::select! {
            biased;
            reply = &mut self.reply => reply.map_err(|_| broken()),
            () = self.link.outbox.closed() => Err(broken()),
        }
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        if self.link.calls().waiting.remove(&self.id).is_some() {
            let outbox = self.link.outbox.clone();
            let abandoned = Relayed { id: self.id, kind: RelayedKind::Abandoned };
            tokio::spawn(async move { outbox.send(abandoned).await });
        }
    }
}

impl Default for Uplink {
    fn default() -> Self {
        Self {
            address: Mutex::default(),
            link: watch::Sender::new(Err(RefusalKind::Stale.because("it has not been reached yet"))),
            next_id: AtomicU64::new(0),
        }
    }
}

impl Uplink {
    fn address(&self) -> MutexGuard<'_, String> {
        self.address.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says why there is no link for now. A request goes nowhere, so its caller need not wonder whether it took effect.
    pub fn set_down(&self, cause: String) {
        _ = self.link.send_replace(Err(RefusalKind::Stale.because(cause)));
    }

    /// Where to dial a node. One that the controller knows by a loopback address is on the controller's host.
    pub fn node_address(&self, node: String) -> String {
        match (node.parse::<SocketAddr>(), self.address().parse::<SocketAddr>()) {
            (Ok(node), Ok(controller)) if node.ip().is_loopback() && !controller.ip().is_loopback() => {
                SocketAddr::new(controller.ip(), node.port()).to_string()
            }
            _ => node,
        }
    }

    pub fn status(&self) -> GatewayStatus {
        GatewayStatus {
            fault: self.link.borrow().as_ref().err().map(|refusal| refusal.detail.clone()),
            controller_address: self.address().clone(),
        }
    }

    pub async fn send(
        &self,
        caller: &Caller,
        request: Vec<u8>,
        patience_ms: Option<u32>,
        repeated: bool,
    ) -> Result<PendingCall, Refusal> {
        let asked = Instant::now();
        let mut links = self.link.subscribe();
        let patience = patience_ms.map(|patience| Duration::from_millis(patience.into()));
        // A caller who is about to give up should hear the cause first.
        let link_wait = patience.map_or(LINK_WAIT, |patience| LINK_WAIT.min(patience / 4));
        let _ = tokio::time::timeout(link_wait, links.wait_for(Result::is_ok)).await;
        let unsent = |refusal: Refusal| match self.address().as_str() {
            "" => refusal,
            address => refusal.kind.because(format!("the controller at {address}: {}", refusal.detail)),
        };
        let link = links.borrow().clone().map_err(unsent)?;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (answer, reply) = oneshot::channel();
        let expires_ms = patience.map(|patience| link.calls().clock.uptime_ms_at(asked + patience));
        let relay = Relay { caller: caller.clone(), request, expires_ms, repeated };
        let slot = link.outbox.reserve().await.map_err(|_| unsent(RefusalKind::Stale.because("the link broke")))?;
        link.calls().waiting.insert(id, answer);
        slot.send(Relayed { id, kind: RelayedKind::Relay(relay) });
        Ok(PendingCall { link, id, reply })
    }

    pub async fn maintain(&self, identity: &Identity, addresses: String) -> Infallible {
        self.address().clone_from(&addresses);
        let mut backoff = Backoff::default();
        loop {
            let error = match reach_controller(identity, &addresses, Service::Gateway).await {
                Ok((session, address)) => {
                    tracing::info!(%address, "connected to the controller");
                    *self.address() = address.to_string();
                    backoff.reset();
                    self.relay_until_broken(identity, session).await
                }
                Err(error) => error,
            };
            match &error {
                // Waiting will not mend this, so the commands are told at once.
                Error::Refused(refusal) if refusal.kind == RefusalKind::AccessDenied => {
                    _ = self.link.send_replace(Err(refusal.clone()));
                }
                error => self.set_down(error.to_string()),
            }
            backoff.pause("no link to the controller", error).await;
        }
    }

    async fn relay_until_broken(
        &self,
        identity: &Identity,
        Session { welcome, mut receiver, writer }: Session,
    ) -> Error {
        let _linked = transport::metrics::LINKS.hold();
        let (outbox, queued) = mpsc::channel(64);
        let calls = Calls { waiting: HashMap::new(), clock: ControllerClock::heard_now(welcome.uptime_ms) };
        let link = Arc::new(Link { outbox, calls: calls.into() });
        _ = self.link.send_replace(Ok(link.clone()));
        let listen = async {
            loop {
                let Answered { id, reply, uptime_ms, watermark } = receiver.next().await?;
                identity.watermark_file().save(watermark);
                let mut calls = link.calls();
                calls.clock = ControllerClock::heard_now(uptime_ms);
                if let Some(caller) = calls.waiting.remove(&id) {
                    let _ = caller.send(reply);
                }
            }
        };
        let result = tokio::select! { result = listen => result, result = link::send_all(writer, queued) => result };
        result.err().unwrap_or_else(|| std::io::ErrorKind::BrokenPipe.into()).into()
    }
}
