//! The clusters that dbd follows, and what keeps one from passing for another.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::{Mutex, MutexGuard, PoisonError};

use api::ClusterRecord;
use store::Lease;
use store::accounts::Journal;

use crate::cost::Pricing;
use crate::{Error, Options};

/// What the links to all the clusters share, for as long as one lease lasts.
pub struct Clusters<'a> {
    pub options: &'a Options,
    pub lease: &'a Lease,
    pub pricing: Pricing,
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
            pricing: Pricing::new(options.currency.clone(), options.prices_ca.clone()),
            known: Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that dbd belongs to the cluster of this CA.
    pub fn add_authority(&self, authority: &[u8]) {
        self.known().authorities.insert(authority.to_vec());
    }

    /// Rows are keyed by a cluster's name, so it stays with one CA for as long as dbd belongs to that CA's cluster.
    pub fn claim_name(&self, cluster: &str, ours: &[u8], journals: &[Journal], address: String) -> Result<(), Error> {
        let mut known = self.known();
        let name = cluster.to_ascii_lowercase();
        let is_anothers = |journal: &Journal| {
            let owner = journal.authority.as_ref().filter(|_| journal.cluster.eq_ignore_ascii_case(cluster));
            journal.replaced.is_none() && owner.is_some_and(|owner| owner != ours && known.authorities.contains(owner))
        };
        if known.controllers.contains_key(&name) || journals.iter().any(is_anothers) {
            return Err(Error::NameTaken { cluster: cluster.to_owned(), address });
        }
        known.controllers.insert(name, address);
        Ok(())
    }

    /// When the link to its controller has ended.
    pub fn release_name(&self, cluster: &str) {
        self.known().controllers.remove(&cluster.to_ascii_lowercase());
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
