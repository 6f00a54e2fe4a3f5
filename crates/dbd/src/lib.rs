//! The accounting daemon. It follows the journals of one or more clusters into tables, and answers questions from them.
//!
//! It decides nothing, and no controller waits for it: after an outage it goes on from its cursors. Of several that
//! share a server's database, only the one that has the lease dials a controller or writes.

mod answer;
mod archive;
mod clusters;
mod cost;
mod expiry;
mod page;
mod search;
mod session;
mod sight;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::try_join_all;
use store::Database;
use store::accounts::{Accounts, SCHEMA};
use transport::{Backoff, Membership, Standing};

use crate::clusters::Clusters;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Its folder, which holds its identity and `accounts.db`.
    pub state: PathBuf,
    /// HOST:PORT.
    pub controller: String,
    /// What a standby says that it waits for.
    pub name: String,
    pub database: model::database::Database,
    /// How long a job is kept after its end. For ever, if absent.
    pub purge_after: Option<Duration>,
    /// A uid is the same person in every cluster, and an administrator of one is trusted in all.
    pub shared_users: bool,
    /// Of prices and bills, such as `USD`.
    pub currency: String,
    /// CAs to trust when prices are fetched, as well as the system's.
    pub prices_ca: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Link(#[from] transport::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("two clusters are called {cluster}; give the one at {address} a cluster-name of its own")]
    NameTaken { cluster: String, address: String },
}

/// For the one cluster whose identity is in `options.state`.
pub async fn run(options: Options) -> Result<Infallible, Error> {
    let only = Membership { folder: options.state.clone(), controllers: options.controller.clone() };
    serve(options, vec![only.into()]).await
}

/// For several clusters, each with its own identity and controllers. Returns only if it cannot start.
pub async fn serve(options: Options, standings: Vec<Standing>) -> Result<Infallible, Error> {
    let database = Database::new(&SCHEMA, SCHEMA.location(&options.database, &options.state), &options.state)?;
    // What a server refuses, such as a right that has not been granted yet, is mended there.
    let is_refusal =
        |error: &store::Error| options.database.url.is_some() && matches!(error, store::Error::Database(_));
    let mut backoff = Backoff::default();
    loop {
        let lease = database.lead(&options.name).await;
        let clusters = Clusters::new(&options, &lease);
        // A daemon that was frozen must see that it has lost the lease before it does anything else.
        let error = tokio::select! {
            biased;
            () = lease.lapsed() => store::Error::Deposed.into(),
            Err(error) = lead(&database, &clusters, &standings) => error,
        };
        lease.resign(database.location()).await;
        match error {
            Error::Store(error) if error.is_passing() || is_refusal(&error) => {
                backoff.pause("cannot keep the accounts", error).await;
            }
            error => return Err(error),
        }
    }
}

/// Each cluster has a connection of its own, so that one's long question does not hold up another's journal.
async fn lead(database: &Database, clusters: &Clusters<'_>, standings: &[Standing]) -> Result<Infallible, Error> {
    let (mut links, _leading) = (Vec::new(), transport::metrics::DBD_LEADS.hold());
    for standing in standings {
        links.push(clusters.follow(standing.clone(), Accounts::under(database, clusters.lease).await?));
    }
    tracing::info!(epoch = clusters.lease.epoch(), "keeping the accounts in {}", database.location());
    let expiry = async {
        let Some(keep) = clusters.options.purge_after else { return std::future::pending().await };
        Ok::<_, Error>(expiry::run(Accounts::under(database, clusters.lease).await?, keep).await)
    };
    Ok(tokio::try_join!(try_join_all(links), expiry)?.1)
}
