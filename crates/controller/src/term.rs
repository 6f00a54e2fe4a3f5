//! One spell as the leader, from taking the lease to losing it.
//!
//! Each term has a runtime of its own. Dropping that ends every task and closes every link, so nothing of one term is
//! left to act in the next, and whoever was waiting for an answer asks again.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use store::spool::Spool;
use store::{Database, Lease};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use wire::daemon::{Authority, Identity};

use crate::engine::Handover;
use crate::watermark::Watermarks;
use crate::{Error, Options, engine, ledger, links, spool_folders};

/// How many inputs may wait for the engine before the links stop reading.
const INBOX: usize = 1024;

/// The journal's lease holds for both.
#[derive(Clone)]
pub struct Databases {
    pub journal: Database,
    pub spool: Database,
}

/// Gives the lease up however the term ends, so that on a planned stop a standby need not wait for it.
struct Office(Database, Lease);

impl Drop for Office {
    fn drop(&mut self) {
        self.1.resign_now(self.0.location());
    }
}

/// Returns why it ended.
pub async fn serve(options: &Arc<Options>, databases: &Databases, lease: Lease, handover: Handover) -> Error {
    let _office = Office(databases.journal.clone(), lease.clone());
    let (options, databases) = (options.clone(), databases.clone());
    let term = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
        let outcome = runtime.block_on(while_held(&lease, lead(&options, &databases, &lease, handover)));
        runtime.shutdown_background();
        outcome
    });
    match term.await {
        Ok(Err(error)) => error,
        Err(error) => Error::Runtime(error.into()),
    }
}

/// The lease is looked at each time before the engine runs. The links share its thread, so whatever it then answers had
/// arrived while nobody else could be leading, even if the process is frozen a moment later.
async fn while_held(lease: &Lease, work: impl Future<Output = Result<Infallible, Error>>) -> Result<Infallible, Error> {
    let (mut work, mut lapsed) = (pin!(work), pin!(lease.lapsed()));
    let guarded = std::future::poll_fn(|context| match lapsed.as_mut().poll(context) {
        Poll::Pending if lease.is_held() => work.as_mut().poll(context),
        _ => Poll::Ready(Err(store::Error::Deposed.into())),
    });
    guarded.await
}

async fn lead(
    options: &Options,
    databases: &Databases,
    lease: &Lease,
    handover: Handover,
) -> Result<Infallible, Error> {
    let (identity, authority) = (Identity::open(&options.state)?, Authority::open(&options.state)?);
    let ledger = ledger::Ledger::open(&databases.journal, lease).await?;
    let watermarks = Arc::new(Watermarks::open(&options.state, &ledger)?);
    let mut spool = Spool::under(&databases.spool, lease).await.map_err(Error::Spool)?;
    spool_folders::migrate(&options.state, &mut spool).await?;
    let bound = TcpListener::bind(&options.listen).await;
    let listener = bound.map_err(|source| Error::Listen { address: options.listen.clone(), source })?;
    let (jobs, position, epoch) = (ledger.state().job_count(), ledger.position(), ledger.journal.epoch());
    tracing::info!(address = options.listen, jobs, position, epoch, "listening");
    let (inbox, inputs) = mpsc::channel(INBOX);
    crate::metrics::attend(&inbox);
    let shared =
        links::Shared::new(identity, inbox, options.policy.cluster.clone(), &ledger, watermarks.clone(), spool);
    let engine = engine::Engine::new(ledger, authority, options, &shared, handover);
    tokio::spawn(links::serve(listener, shared));
    tokio::select! {
        biased;
        loss = watermarks.loss() => Err(loss),
        ended = engine.with_programs(options.programs.clone()).run(inputs) => ended,
    }
}
