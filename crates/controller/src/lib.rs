//! The daemon that owns the queue. It decides, records, and only then acts.
//!
//! One task, the engine, owns the state and the journal. Each link to another daemon is a task that turns frames into
//! the engine's inputs. It knows users by number, and never touches a path of theirs.

mod blobs;
mod engine;
mod ledger;
mod links;

use std::convert::Infallible;
use std::path::PathBuf;

use tokio::net::TcpListener;
use tokio::sync::mpsc;
use wire::daemon::{Authority, Identity};

pub use engine::site::Programs;

pub struct Options {
    /// Holds the journal, the CA and the controller's own certificate.
    pub state: PathBuf,
    pub listen: String,
    pub policy: model::Policy,
    pub programs: Programs,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Wire(#[from] wire::daemon::Error),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: std::io::Error },
    #[error("the journal is damaged at position {position}: {cause}")]
    Damaged { position: u64, cause: String },
}

/// How many inputs may wait for the engine before the links stop reading.
const INBOX: usize = 1024;

pub async fn run(options: Options) -> Result<Infallible, Error> {
    let (identity, authority) = (Identity::open(&options.state)?, Authority::open(&options.state)?);
    let ledger = ledger::Ledger::open(&options.state).await?;
    let bound = TcpListener::bind(&options.listen).await;
    let listener = bound.map_err(|source| Error::Listen { address: options.listen.clone(), source })?;
    let (jobs, position) = (ledger.state().job_count(), ledger.position());
    tracing::info!(address = options.listen, jobs, position, "listening");
    let (inbox, inputs) = mpsc::channel(INBOX);
    let shared = links::Shared::new(identity.clone(), inbox, options.policy.cluster.clone(), &ledger);
    let engine = engine::Engine::new(ledger, authority, options.policy, identity.me().name.clone(), shared.started);
    tokio::spawn(links::serve(listener, shared));
    engine.with_programs(options.programs).run(inputs).await
}
