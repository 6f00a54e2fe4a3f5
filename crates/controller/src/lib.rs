//! The daemon that owns the queue. It decides, records, and only then acts.
//!
//! One task, the engine, owns the state and the journal. Each link to another daemon is a task that turns frames into
//! the engine's inputs. It knows users by number, and never touches a path of theirs.

mod blobs;
mod engine;
mod ledger;
mod links;
pub mod metrics;
pub mod restore;
mod snapshot;
mod term;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use store::journal::SCHEMA;
use store::{Database, Location};
use wire::daemon::{Authority, Backoff, Identity};

pub use engine::site::Programs;

pub struct Options {
    /// Holds the CA, the controller's own certificate, and the journal unless a server does.
    pub state: PathBuf,
    pub database: model::database::Database,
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
    #[error("the system failed the controller: {0}")]
    Runtime(std::io::Error),
}

/// With a server's database, it stands by whenever it does not lead, and listens only while it does.
pub async fn run(options: Options) -> Result<Infallible, Error> {
    // A standby that could not lead should say so now, and not when it is needed.
    let (identity, _) = (Identity::open(&options.state)?, Authority::open(&options.state)?);
    let location = SCHEMA.location(&options.database, &options.state);
    let is_shared = matches!(location, Location::Server { .. });
    let (database, options) = (Database::new(&SCHEMA, location, &options.state)?, Arc::new(options));
    let mut backoff = Backoff::default();
    loop {
        let (lease, began) = (database.lead(&identity.me().name).await, std::time::Instant::now());
        match term::serve(&options, &database, lease).await {
            Error::Store(error) if is_shared && error.is_passing() => {
                if began.elapsed().as_secs() > 1 {
                    backoff.reset();
                }
                backoff.pause("no longer leading", error).await;
            }
            error => return Err(error),
        }
    }
}
