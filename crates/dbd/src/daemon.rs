//! Waits for the lease, and while it lasts follows each cluster that dbd has joined, so that none waits for another.

use std::convert::Infallible;

use futures_util::future::try_join_all;
use store::Database;
use store::accounts::{Accounts, SCHEMA};
use tokio::sync::watch;
use transport::{Backoff, Identity, JoinStatus, Membership, Service, reach_controller};

use crate::clusters::Clusters;
use crate::{Error, Options, expiry, session};

/// Each cluster comes with its own identity and controllers. Returns only if it cannot start. The folder and the
/// database are those of the first options.
pub async fn serve(mut live: watch::Receiver<Options>, join_statuses: Vec<JoinStatus>) -> Result<Infallible, Error> {
    let first = live.borrow().clone();
    let database = Database::new(&SCHEMA, SCHEMA.location(&first.database, &first.state), &first.state)?;
    // What a server refuses, such as a right that has not been granted yet, is mended there.
    let is_refusal = |error: &store::Error| first.database.url.is_some() && matches!(error, store::Error::Database(_));
    let mut backoff = Backoff::default();
    loop {
        let lease = database.lead(&first.name).await;
        let options = live.borrow_and_update().clone();
        let clusters = Clusters::new(&options, &lease);
        // A daemon that was frozen must see that it has lost the lease before it does anything else.
        let error = tokio::select! {
            biased;
            () = lease.lapsed() => Some(store::Error::Deposed.into()),
            Ok(()) = live.changed() => None,
            Err(error) = lead(&database, &clusters, &join_statuses) => Some(error),
        };
        lease.resign(database.location()).await;
        let Some(error) = error else { continue };
        match error {
            Error::Store(error) if error.is_transient() || is_refusal(&error) => {
                backoff.pause("cannot keep the accounts", error).await;
            }
            error => return Err(error),
        }
    }
}

/// Each cluster has a connection of its own, so that one's long question does not hold up another's journal.
async fn lead(database: &Database, clusters: &Clusters<'_>, join_statuses: &[JoinStatus]) -> Result<Infallible, Error> {
    let mut links = Vec::new();
    let _leading = transport::metrics::DBD_LEADS.hold();
    for join_status in join_statuses {
        links.push(follow(clusters, join_status.clone(), Accounts::under(database, clusters.lease).await?));
    }
    tracing::info!(epoch = clusters.lease.epoch(), "keeping the accounts in {}", database.location());
    let expiry = async {
        let Some(keep) = clusters.options.purge_after else { return std::future::pending().await };
        Ok::<_, Error>(expiry::run(Accounts::under(database, clusters.lease).await?, keep).await)
    };
    Ok(tokio::try_join!(try_join_all(links), expiry)?.1)
}

/// Returns only if the identity cannot be read.
async fn follow(clusters: &Clusters<'_>, join_status: JoinStatus, mut accounts: Accounts) -> Result<Infallible, Error> {
    let Membership { folder, controllers } = join_status.joined(|_| ()).await;
    let identity = Identity::open(&folder)?;
    clusters.add_authority(identity.cluster_id());
    let mut backoff = Backoff::default();
    loop {
        if let Err(error) = follow_one_link(clusters, &mut accounts, &identity, &controllers, &mut backoff).await {
            backoff.pause("cannot follow the controller", error).await;
        }
    }
}

async fn follow_one_link(
    clusters: &Clusters<'_>,
    accounts: &mut Accounts,
    identity: &Identity,
    controllers: &str,
    backoff: &mut Backoff,
) -> Result<(), Error> {
    let journals = accounts.journals().await?;
    // A new link would take the place of the next leader's.
    if !clusters.lease.is_held() {
        return Err(store::Error::Deposed.into());
    }
    let (link, address) = reach_controller(identity, controllers, Service::Accounts).await?;
    let cluster = link.welcome.cluster.clone();
    clusters.claim_name(&cluster, identity.cluster_id(), &journals, address.to_string())?;
    let served = session::serve(accounts, clusters, identity.cluster_id(), link, backoff).await;
    clusters.release_name(&cluster);
    served
}
