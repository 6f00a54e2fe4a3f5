//! Standing by and leading. A term lasts from taking the journal's lease to losing it.
//!
//! Each term has a runtime of its own. Dropping that ends every task and closes every link, so nothing of one term is
//! left to act in the next, and whoever was waiting for an answer asks again.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use store::spool::Spool;
use store::{Database, Lease, Location};
use tokio::sync::{mpsc, watch};
use transport::{Authority, Backoff, Identity};

use crate::commit_loop::CommitLoop;
use crate::decider::Decider;
use crate::durable_state::DurableState;
use crate::error::Error;
use crate::handover::Handover;
use crate::input::Inbox;
use crate::settings::{self, Options};
use crate::standby::{self, Followed};
use crate::watermark::Watermarks;
use crate::{links, metrics, spool_folders};

/// How many inputs may wait for the commit loop before the links stop reading.
const INBOX: usize = 1024;
/// So that a standby gets the lease first.
const PAUSE_AFTER_HANDOVER: Duration = Duration::from_secs(2);
/// When a controller has handed over this often within the time that it would doubt itself, the nodes are really gone.
const MOST_HANDOVERS: usize = 2;

/// The journal's lease holds for both.
#[derive(Clone)]
struct Databases {
    journal: Database,
    spool: Database,
}

impl Databases {
    fn new(options: &Options) -> Result<Self, Error> {
        let database = |schema: &'static store::Schema| {
            Database::new(schema, schema.location(&options.database, &options.state), &options.state)
        };
        Ok(Self { journal: database(&store::journal::SCHEMA)?, spool: database(&store::spool::SCHEMA)? })
    }
}

/// Gives the lease up however the term ends, so that on a planned stop a standby need not wait for it.
struct LeaseGuard {
    database: Database,
    lease: Lease,
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        self.lease.resign_now(self.database.location());
    }
}

/// With a server's database, it stands by whenever it does not lead, and listens only while it does.
pub async fn run(options: Options) -> Result<Infallible, Error> {
    // A standby that could not lead should say so now, and not when it is needed.
    let identity = Identity::open(&options.state)?;
    Authority::open(&options.state)?;
    let databases = Databases::new(&options)?;
    let is_shared = matches!(databases.journal.location(), Location::Server { .. });
    let options = Arc::new(options);
    let mut backoff = Backoff::default();
    // Until when each counts.
    let mut handovers: Vec<Instant> = Vec::new();
    loop {
        let turn = databases.journal.lead(&identity.me().name);
        let (lease, followed) = if is_shared {
            standby::follow_until(&databases.journal, &options.faults, turn).await
        } else {
            (turn.await, None)
        };
        let began = Instant::now();
        handovers.retain(|until| *until > began);
        let handover = match handovers.len() {
            _ if !is_shared => Handover::Impossible,
            MOST_HANDOVERS.. => Handover::Suspended,
            _ => Handover::Ready,
        };
        match serve_term(&options, &databases, lease, handover, followed).await {
            error @ Error::CutOff { doubt } => {
                tracing::warn!("handing over to a standby: {error}");
                handovers.push(Instant::now() + doubt);
                tokio::time::sleep(PAUSE_AFTER_HANDOVER).await;
            }
            error @ Error::OutdatedAuthority if is_shared => {
                tracing::warn!("not leading: {error}");
                tokio::time::sleep(PAUSE_AFTER_HANDOVER).await;
            }
            Error::Store(error) | Error::Spool(error) if is_shared && error.is_transient() => {
                if began.elapsed().as_secs() > 1 {
                    backoff.reset();
                }
                backoff.pause("no longer leading", error).await;
            }
            error => return Err(error),
        }
    }
}

/// Returns why it ended.
async fn serve_term(
    options: &Arc<Options>,
    databases: &Databases,
    lease: Lease,
    handover: Handover,
    followed: Option<Followed>,
) -> Error {
    let _guard = LeaseGuard { database: databases.journal.clone(), lease: lease.clone() };
    let options = options.clone();
    let databases = databases.clone();
    let term = tokio::task::spawn_blocking(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Runtime)?;
        let outcome = runtime.block_on(while_held(&lease, lead(&options, &databases, &lease, handover, followed)));
        runtime.shutdown_background();
        outcome
    });
    match term.await {
        Ok(Err(error)) => error,
        Err(error) => Error::Runtime(error.into()),
    }
}

/// The lease is looked at each time before the commit loop runs. The links share its thread, so whatever it then
/// answers had arrived while nobody else could be leading, even if the process is frozen a moment later.
async fn while_held(lease: &Lease, work: impl Future<Output = Result<Infallible, Error>>) -> Result<Infallible, Error> {
    let mut work = pin!(work);
    let mut lapsed = pin!(lease.lapsed());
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
    followed: Option<Followed>,
) -> Result<Infallible, Error> {
    let identity = Identity::open(&options.state)?;
    let durable = DurableState::open(&databases.journal, lease, followed).await?;
    let authority = watch::Sender::new(Arc::new(open_authority(options, &durable)?));
    let watermarks = Arc::new(Watermarks::open(&options.state, &durable, authority.subscribe())?);
    let mut spool = Spool::under(&databases.spool, lease).await.map_err(Error::Spool)?;
    spool_folders::migrate(&options.state, &mut spool).await?;

    let bound = links::listen(&options.listen).await;
    let listener = bound.map_err(|source| Error::Listen { address: options.listen.clone(), source })?;
    let epoch = durable.journal.epoch();
    let jobs = durable.state().job_count();
    tracing::info!(address = options.listen, jobs, position = durable.position(), epoch, "listening");

    let (inbox, inputs) = mpsc::channel(INBOX);
    metrics::connect(&inbox);
    let host = &identity.me().name;
    let cluster = settings::at_start(durable.state().cluster_settings(), options, host);
    let journal_id = durable.journal.id().to_owned();
    let decider = Decider::new(durable, cluster, host)?;
    let shared = links::Shared {
        identity,
        inbox: Inbox(inbox),
        live_settings: decider.published.subscribe(),
        authority: authority.clone(),
        faults: options.faults.clone(),
        journal_id,
        epoch,
        watermarks: watermarks.clone(),
        accounting: decider.consumers.accounting.cursor.clone(),
        connections: Arc::default(),
        spool: links::Spool::new(spool),
        screen: Default::default(),
    };
    tokio::spawn(links::serve(listener, Arc::new(shared)));
    let commit_loop = CommitLoop::new(decider, handover, authority.subscribe(), watermarks.clone());
    tokio::select! {
        biased;
        loss = watermarks.loss() => Err(loss),
        ended = commit_loop.run(inputs) => ended,
    }
}

/// The one that the journal names, which this controller may still hold as the next.
fn open_authority(options: &Options, durable: &DurableState) -> Result<Authority, Error> {
    let Some(key) = &durable.state().members().authority else { return Ok(Authority::open(&options.state)?) };
    Authority::promote(&options.state, key)?;
    Some(Authority::open(&options.state)?).filter(|own| own.public_key() == key).ok_or(Error::OutdatedAuthority)
}
