//! The daemon that tells who a local user is, and relays. It has no state, and reads nothing of what it passes on.
//!
//! The kernel vouches for the caller of its socket, and its certificate vouches for it to the controller.

mod credentials;
mod quota;
mod session;
mod uplink;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::net::UnixListener;
use transport::{Identity, Membership, Standing};

pub struct Options {
    /// Where the commands connect.
    pub socket: PathBuf,
    /// Until the host has joined, the commands are told why it has not.
    pub standing: Standing,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wire(#[from] transport::Error),
    #[error("cannot listen on {}: {source}", path.display())]
    Listen { path: PathBuf, source: std::io::Error },
}

/// What every caller's session uses.
struct Gateway {
    identity: OnceLock<Identity>,
    uplink: uplink::Uplink,
    quotas: quota::Quotas,
}

pub async fn run(options: Options) -> Result<Infallible, Error> {
    let listener = ipc::socket::listen(&options.socket).and_then(|listener| {
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    });
    let listener = listener.map_err(|source| Error::Listen { path: options.socket.clone(), source })?;
    tracing::info!(socket = %options.socket.display(), "listening");
    let gateway =
        Arc::new(Gateway { identity: OnceLock::new(), uplink: uplink::Uplink::new(), quotas: Default::default() });
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => _ = tokio::spawn(session::serve(gateway.clone(), stream)),
                Err(error) => {
                    // Out of descriptors, most likely, which trying again at once would not mend.
                    tracing::warn!("cannot accept a caller: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    let relay = async {
        let Membership { folder, controllers } =
            options.standing.settled(|cause| gateway.uplink.excuse(cause.into())).await;
        let identity = Identity::open(&folder)?;
        Ok(gateway.uplink.maintain(gateway.identity.get_or_init(|| identity), controllers).await)
    };
    tokio::select! { never = accept => never, failed = relay => failed }
}
