//! Follows each cluster that dbd has joined, so that none waits for another, and none can pass for another.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};

use api::ClusterRecord;
use store::Lease;
use store::accounts::{Accounts, Journal};
use transport::{Backoff, Identity, Membership, Service, Standing, reach_controller};

use crate::cost::Desk;
use crate::{Error, Options, session};

/// What the links to all the clusters share, for as long as one lease lasts.
pub struct Clusters<'a> {
    pub options: &'a Options,
    pub lease: &'a Lease,
    pub desk: Desk,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// The CA of each cluster that dbd belongs to.
    authorities: BTreeSet<Vec<u8>>,
    /// The controller of each that is being followed, by the cluster's name in lower case.
    controllers: BTreeMap<String, String>,
}

impl<'a> Clusters<'a> {
    pub fn new(options: &'a Options, lease: &'a Lease) -> Self {
        Self {
            options,
            lease,
            desk: Desk::new(options.currency.clone(), options.prices_ca.clone()),
            known: Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns only if the identity cannot be read.
    pub async fn follow(&self, standing: Standing, mut accounts: Accounts) -> Result<Infallible, Error> {
        let Membership { folder, controllers } = standing.settled(|_| ()).await;
        let (identity, mut backoff) = (Identity::open(&folder)?, Backoff::default());
        self.known().authorities.insert(identity.authority().to_vec());
        loop {
            if let Err(error) = self.link(&mut accounts, &identity, &controllers, &mut backoff).await {
                backoff.pause("cannot follow the controller", error).await;
            }
        }
    }

    async fn link(
        &self,
        accounts: &mut Accounts,
        identity: &Identity,
        controllers: &str,
        backoff: &mut Backoff,
    ) -> Result<(), Error> {
        let journals = accounts.journals().await?;
        // A new link would take the place of the next leader's.
        if !self.lease.is_held() {
            return Err(store::Error::Deposed.into());
        }

        let (link, address) = reach_controller(identity, controllers, Service::Accounts).await?;
        let name = self.take_name(&link.welcome.cluster, identity.authority(), &journals, address.to_string())?;
        let served = session::serve(accounts, self, identity.authority(), link, backoff).await;
        self.known().controllers.remove(&name);
        served
    }

    /// Rows are keyed by a cluster's name, so it stays with one CA for as long as dbd belongs to that CA's cluster.
    fn take_name(&self, cluster: &str, ours: &[u8], journals: &[Journal], address: String) -> Result<String, Error> {
        let (mut known, name) = (self.known(), cluster.to_ascii_lowercase());
        let is_anothers = |journal: &Journal| {
            let owner = journal.authority.as_ref().filter(|_| journal.cluster.eq_ignore_ascii_case(cluster));
            journal.replaced.is_none() && owner.is_some_and(|owner| owner != ours && known.authorities.contains(owner))
        };
        if known.controllers.contains_key(&name) || journals.iter().any(is_anothers) {
            return Err(Error::NameTaken { cluster: cluster.to_owned(), address });
        }
        known.controllers.insert(name.clone(), address);
        Ok(name)
    }

    pub fn list(&self, mut journals: Vec<Journal>) -> Vec<ClusterRecord> {
        journals.dedup_by(|left, right| left.cluster == right.cluster);
        let record = |journal: Journal| {
            let controller = self.known().controllers.get(&journal.cluster.to_ascii_lowercase()).cloned();
            ClusterRecord { name: journal.cluster, controller }
        };
        journals.into_iter().map(record).collect()
    }
}
