//! The daemon that tells who a local user is, and relays. It has no state, and reads nothing of what it passes on.
//!
//! The kernel vouches for the caller of its socket, and its certificate vouches for it to the controller.

mod credentials;
mod quota;
mod session;
mod uplink;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use wire::daemon::Identity;

pub struct Options {
    /// Holds its certificate.
    pub state: PathBuf,
    pub controller: String,
    /// Where the commands connect.
    pub socket: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wire(#[from] wire::daemon::Error),
    #[error("cannot listen on {}: {source}", path.display())]
    Listen { path: PathBuf, source: std::io::Error },
}

/// What every caller's session uses.
struct Gateway {
    identity: Identity,
    uplink: uplink::Uplink,
    quotas: quota::Quotas,
}

pub async fn run(options: Options) -> Result<Infallible, Error> {
    let identity = Identity::open(&options.state)?;
    let listener = wire::socket::listen(&options.socket).and_then(|listener| {
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    });
    let listener = listener.map_err(|source| Error::Listen { path: options.socket.clone(), source })?;
    tracing::info!(socket = %options.socket.display(), "listening");
    let gateway =
        Arc::new(Gateway { identity, uplink: uplink::Uplink::new(options.controller), quotas: Default::default() });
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
    Ok(tokio::select! { never = accept => never, never = gateway.uplink.maintain(&gateway.identity) => never })
}
