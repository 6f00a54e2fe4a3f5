//! Starts the gateway: its socket for commands, and its link to the controller.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use transport::{Identity, JoinStatus, Membership};

use crate::session::{self, Gateway};

pub struct Options {
    /// Where the commands connect.
    pub socket: PathBuf,
    /// Until the host has joined, the commands are told why it has not.
    pub join_status: JoinStatus,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error("cannot listen on {}: {source}", path.display())]
    Listen { path: PathBuf, source: io::Error },
}

pub async fn run(options: Options) -> Result<Infallible, Error> {
    let Options { socket, join_status } = options;
    let listener = listen(&socket).map_err(|source| Error::Listen { path: socket.clone(), source })?;
    tracing::info!(socket = %socket.display(), "listening");
    let gateway = Arc::new(Gateway::default());
    tokio::select! {
        never = accept_callers(&gateway, listener) => match never {},
        failed = link_to_controller(&gateway, join_status) => failed,
    }
}

fn listen(socket: &Path) -> io::Result<UnixListener> {
    let listener = ipc::socket::listen(socket)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

async fn accept_callers(gateway: &Arc<Gateway>, listener: UnixListener) -> Infallible {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                tokio::spawn(session::serve(gateway.clone(), stream));
            }
            Err(error) => {
                // Out of descriptors, most likely, which trying again at once would not mend.
                tracing::warn!("cannot accept a caller: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn link_to_controller(gateway: &Gateway, join_status: JoinStatus) -> Result<Infallible, Error> {
    let Membership { folder, controllers } = join_status.joined(|cause| gateway.uplink.set_down(cause.into())).await;
    let identity = Identity::open(&folder)?;
    let identity = gateway.identity.get_or_init(|| identity);
    Ok(gateway.uplink.maintain(identity, controllers).await)
}
