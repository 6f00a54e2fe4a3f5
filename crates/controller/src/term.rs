//! One spell as the leader, from taking the lease to losing it.
//!
//! Each term has a runtime of its own. Dropping that ends every task and closes every link, so nothing of one term is
//! left to act in the next, and whoever was waiting for an answer asks again.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use store::{Database, Lease};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use wire::daemon::{Authority, Identity};

use crate::{Error, Options, engine, ledger, links};

/// How many inputs may wait for the engine before the links stop reading.
const INBOX: usize = 1024;

/// Gives the lease up however the term ends, so that on a planned stop a standby need not wait for it.
struct Office(Database, Lease);

impl Drop for Office {
    fn drop(&mut self) {
        self.1.resign_now(self.0.location());
    }
}

/// Returns why it ended.
pub async fn serve(options: &Arc<Options>, database: &Database, lease: Lease) -> Error {
    let _office = Office(database.clone(), lease.clone());
    let (options, database) = (options.clone(), database.clone());
    let term = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
        let outcome = runtime.block_on(while_held(&lease, lead(&options, &database, &lease)));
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

async fn lead(options: &Options, database: &Database, lease: &Lease) -> Result<Infallible, Error> {
    let (identity, authority) = (Identity::open(&options.state)?, Authority::open(&options.state)?);
    let ledger = ledger::Ledger::open(database, lease).await?;
    let bound = TcpListener::bind(&options.listen).await;
    let listener = bound.map_err(|source| Error::Listen { address: options.listen.clone(), source })?;
    let (jobs, position, epoch) = (ledger.state().job_count(), ledger.position(), ledger.journal.epoch());
    tracing::info!(address = options.listen, jobs, position, epoch, "listening");
    let (inbox, inputs) = mpsc::channel(INBOX);
    crate::metrics::attend(&inbox);
    let shared = links::Shared::new(identity.clone(), inbox, options.policy.cluster.clone(), &ledger);
    let (policy, host) = (options.policy.clone(), identity.me().name.clone());
    let engine = engine::Engine::new(ledger, authority, policy, host, shared.started);
    tokio::spawn(links::serve(listener, shared));
    engine.with_programs(options.programs.clone()).run(inputs).await
}
