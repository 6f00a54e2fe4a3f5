//! The daemon that owns the queue. It decides, records, and only then acts.
//!
//! One task, the engine, owns the state and the journal. Each link to another daemon is a task that turns frames into
//! the engine's inputs. It knows users by number, and never touches a path of theirs.

mod blobs;
mod engine;
mod ledger;
mod links;
pub mod metrics;
mod quota;
pub mod restore;
mod snapshot;
pub mod spool_folders;
mod term;
mod watermark;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use store::journal::SCHEMA;
use store::{Database, Location};
use wire::daemon::{Authority, Backoff, Identity};

use engine::Handover;
pub use engine::site::Programs;

/// After handing over, so that a standby gets the lease first.
const GIVING_WAY: Duration = Duration::from_secs(2);
/// When a controller has handed over this often within the time that it would doubt itself, the nodes are really gone.
const HANDOVERS: usize = 2;

const RESTORE: &str = "use `stokehold restore BACKUP --replace`";
const RECOVER: &str = "or, to go on without what is lost, `stokehold recover`";

pub struct Options {
    /// Holds the CA, the controller's own certificate, and the journal and the spool unless a server does.
    pub state: PathBuf,
    pub database: model::database::Database,
    pub listen: String,
    pub policy: model::Policy,
    /// What one user's jobs may take up.
    pub queue_quota: model::Megabytes,
    pub programs: Programs,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(store::Error),
    #[error(transparent)]
    Wire(#[from] wire::daemon::Error),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: std::io::Error },
    #[error(
        "the journal is damaged at position {position}: {cause}. Stop the controllers and dbd, and {RESTORE} {RECOVER}"
    )]
    Damaged { position: u64, cause: String },
    #[error(
        "{0}. Stop the controllers and dbd, and {RESTORE}. With no backup, move the journal away and use \
         `stokehold recover`, which then starts anew: with no job, account, limit, reservation or joined host"
    )]
    Unreadable(store::Error),
    #[error(
        "the journal has lost commits: it ends at position {has}, and later ones were seen by {by}. Acknowledged jobs \
         may be missing, and their ids would be given out again. Check controller.database. If that is right, stop the \
         controllers and dbd, and {RESTORE} {RECOVER}"
    )]
    Behind { has: u64, by: String },
    #[error("a later release wrote position {position} of the journal, and only such a release can read it")]
    Unknown { position: u64 },
    #[error("cannot move {} into the database: {source}", path.display())]
    SpoolFolder { path: PathBuf, source: std::io::Error },
    #[error(
        "the spool cannot be used: {0}. If it is damaged, {RESTORE}, or move spool.db away; jobs that need its files then fail"
    )]
    Spool(store::Error),
    #[error("most of the nodes cannot reach this controller")]
    CutOff,
    #[error("the system failed the controller: {0}")]
    Runtime(std::io::Error),
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Corrupt(_) => Self::Unreadable(error),
            error if error.is_malformed() => Self::Unreadable(error),
            error => Self::Store(error),
        }
    }
}

/// With a server's database, it stands by whenever it does not lead, and listens only while it does.
pub async fn run(options: Options) -> Result<Infallible, Error> {
    // A standby that could not lead should say so now, and not when it is needed.
    let (identity, _) = (Identity::open(&options.state)?, Authority::open(&options.state)?);
    let location = SCHEMA.location(&options.database, &options.state);
    let is_shared = matches!(location, Location::Server { .. });
    let spool_location = store::spool::SCHEMA.location(&options.database, &options.state);
    let databases = term::Databases {
        journal: Database::new(&SCHEMA, location, &options.state)?,
        spool: Database::new(&store::spool::SCHEMA, spool_location, &options.state)?,
    };
    let options = Arc::new(options);
    let mut backoff = Backoff::default();
    let mut handovers: Vec<Instant> = Vec::new();
    let doubt = Duration::from_secs(options.policy.doubt_seconds());
    loop {
        let lease = databases.journal.lead(&identity.me().name).await;
        let began = Instant::now();
        handovers.retain(|at| at.elapsed() < doubt);
        let handover = Handover { is_possible: is_shared, is_last_resort: handovers.len() >= HANDOVERS, cut_off: None };
        match term::serve(&options, &databases, lease, handover).await {
            error @ Error::CutOff => {
                tracing::warn!("handing over to a standby: {error}");
                handovers.push(Instant::now());
                tokio::time::sleep(GIVING_WAY).await;
            }
            Error::Store(error) | Error::Spool(error) if is_shared && error.is_passing() => {
                if began.elapsed().as_secs() > 1 {
                    backoff.reset();
                }
                backoff.pause("no longer leading", error).await;
            }
            error => return Err(error),
        }
    }
}
