//! The D-Bus interface, on the system bus or peer to peer.

use crate::cgroup::{self, Counters, Limits};
use crate::error::{Context, Error, Result, failure};
use crate::steps::{KILL_TIMEOUT, Listed, Purpose, Steps};
use crate::{caller, key::Key, key::WireKey};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::{fs, path::Path, sync::Arc};
use tokio::{net::UnixListener, sync::Mutex};
use zbus::{Connection, Guid, OwnedFd, connection::Builder, fdo, message::Header};

const NAME: &str = "org.stokehold.Helper";
const PATH: &str = "/org/stokehold/Helper";

struct Helper {
    steps: Arc<Steps>,
    /// Absent peer to peer, where the caller was checked when it connected.
    bus: Option<Connection>,
    /// The last caller to pass the check. A bus never gives a unique name out twice.
    trusted: Mutex<Option<String>>,
}

impl Helper {
    async fn authorise(&self, call: &Header<'_>) -> Result<()> {
        let Some(bus) = &self.bus else { return Ok(()) };
        let sender = call.sender().ok_or_else(|| Error::Caller("this call has no sender".into()))?;
        if self.trusted.lock().await.as_deref() != Some(sender.as_str()) {
            caller::check(bus, sender).await?;
            *self.trusted.lock().await = Some(sender.to_string());
        }
        Ok(())
    }
}

#[zbus::interface(name = "org.stokehold.Helper")]
impl Helper {
    async fn start(
        &self,
        #[zbus(header)] call: Header<'_>,
        key: WireKey,
        uid: u32,
        gid: u32,
        limits: Limits,
        description: OwnedFd,
    ) -> fdo::Result<u32> {
        self.authorise(&call).await?;
        Ok(self.steps.start(&Key::new(key)?, Purpose::Job { uid, gid }, &limits, description.into()).await?)
    }

    async fn start_trial(
        &self,
        #[zbus(header)] call: Header<'_>,
        key: WireKey,
        limits: Limits,
        verdict: OwnedFd,
    ) -> fdo::Result<u32> {
        self.authorise(&call).await?;
        Ok(self.steps.start(&Key::new(key)?, Purpose::Trial, &limits, verdict.into()).await?)
    }

    async fn pass_on(&self, #[zbus(header)] call: Header<'_>, from: WireKey, to: WireKey) -> fdo::Result<()> {
        self.authorise(&call).await?;
        Ok(self.steps.pass_on(&Key::new(from)?, &Key::new(to)?).await?)
    }

    #[zbus(out_args("incarnation", "controllers", "steps"))]
    async fn list(&self, #[zbus(header)] call: Header<'_>, node: &str) -> fdo::Result<(&str, &[&str], Vec<Listed>)> {
        self.authorise(&call).await?;
        let controllers = self.steps.cgroups.as_ref().map(|cgroups| &cgroups.controllers[..]).unwrap_or_default();
        Ok((&self.steps.records.incarnation, controllers, self.steps.list(node).await))
    }

    async fn measure(&self, #[zbus(header)] call: Header<'_>, key: WireKey) -> fdo::Result<Counters> {
        self.authorise(&call).await?;
        Ok(self.steps.find(&Key::new(key)?).await?.measure()?)
    }

    async fn kill(&self, #[zbus(header)] call: Header<'_>, key: WireKey, with_step: bool) -> fdo::Result<Counters> {
        self.authorise(&call).await?;
        let step = self.steps.find(&Key::new(key)?).await?;
        // If time runs out, the counters say what is left.
        tokio::time::timeout(KILL_TIMEOUT, step.kill(with_step)).await.unwrap_or(Ok(()))?;
        Ok(step.measure()?)
    }

    async fn release(&self, #[zbus(header)] call: Header<'_>, key: WireKey) -> fdo::Result<()> {
        self.authorise(&call).await?;
        Ok(self.steps.release(&Key::new(key)?).await?)
    }
}

/// Fails when the bus or the scope goes away, so that systemd starts a helper that asks for them again.
pub async fn serve_bus(steps: Arc<Steps>, bus: Connection) -> Result<()> {
    let events = steps.cgroups.as_ref().and_then(|cgroups| fs::File::open(cgroups.base.join("cgroup.events")).ok());
    let scope_ended = async { Some(cgroup::emptied(events?).await) };
    let helper = Helper { steps, bus: Some(bus), trusted: None.into() };
    // A new connection, since one that is already open can lose the calls that arrive just as it begins to serve.
    let builder = Builder::system().serve_at(PATH, helper).allow_name_replacements(false).replace_existing_names(false);
    let bus = builder.name(NAME).build().await.doing(format_args!("own {NAME}"))?;
    tokio::select! {
        () = bus.closed() => failure("go on", "the system bus has closed"),
        Some(_) = scope_ended => failure("go on", "the steps' scope has ended"),
    }
}

pub async fn serve_socket(steps: Arc<Steps>, socket: &Path) -> Result<()> {
    let action = format!("listen on {}", socket.display());
    if fs::symlink_metadata(socket).is_ok_and(|old| old.file_type().is_socket()) {
        fs::remove_file(socket).doing(&action)?;
    }
    let listener = UnixListener::bind(socket).doing(&action)?;
    fs::set_permissions(socket, fs::Permissions::from_mode(0o600)).doing(&action)?;
    loop {
        let (stream, _) = listener.accept().await.doing(&action)?;
        let uid = stream.peer_cred().doing(&action)?.uid();
        if uid != nix::unistd::geteuid().as_raw() {
            tracing::warn!("{}", Error::Caller(format!("a caller has uid {uid}")));
            continue;
        }
        let helper = Helper { steps: steps.clone(), bus: None, trusted: None.into() };
        let builder = Builder::unix_stream(stream.into_std().doing(&action)?).server(Guid::generate()).p2p();
        let connecting = builder.serve_at(PATH, helper).build();
        tokio::spawn(async {
            if let Ok(peer) = connecting.await {
                peer.closed().await;
            }
        });
    }
}
