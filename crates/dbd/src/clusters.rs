//! Follows each cluster that dbd has joined, so that none waits for another.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::{Mutex, PoisonError};

use model::Nothing;
use store::accounts::Accounts;
use wire::daemon::{Backoff, Identity, Membership, Standing, dial_controller};
use wire::hello::Service;

use crate::{Error, session};

/// The CA of each cluster's name. Rows are keyed by that name, so two clusters must not share one.
type Names = Mutex<BTreeMap<String, Vec<u8>>>;

/// Each has a connection of its own to the accounts. Returns only if an identity cannot be read.
pub async fn follow_all(clusters: Vec<(Standing, Accounts)>) -> Result<Infallible, Error> {
    let names = Names::default();
    let each = clusters.into_iter().map(|(standing, accounts)| follow(standing, accounts, &names));
    futures_util::future::try_join_all(each).await?;
    std::future::pending().await
}

async fn follow(standing: Standing, mut accounts: Accounts, names: &Names) -> Result<Infallible, Error> {
    let Membership { folder, controllers } = standing.settled(|_| ()).await;
    let (identity, mut backoff) = (Identity::open(&folder)?, Backoff::default());
    let owns = |name: &str| {
        let mut names = names.lock().unwrap_or_else(PoisonError::into_inner);
        names.entry(name.to_owned()).or_insert_with(|| identity.authority().to_vec()) == identity.authority()
    };
    loop {
        let served = match dial_controller(&identity, &controllers, Service::Accounts(Nothing {})).await {
            Ok(link) if owns(&link.welcome.cluster) => session::serve(&mut accounts, link, &mut backoff).await,
            Ok(link) => {
                let name = link.welcome.cluster;
                Err(io::Error::other(format!("two clusters are called {name}; give each its own cluster-name")).into())
            }
            Err(error) => Err(error.into()),
        };
        if let Err(error) = served {
            backoff.pause("cannot follow the controller", error).await;
        }
    }
}
