//! What the site has laid down: its settings with what `scontrol` made of them, who may do what, and prices.

use model::associations::{Associations, RemoteLicense};
use model::grammar::hostlist;
use model::{AdminLevel, Caller, Job, Money, NodeAllocation, NodeSpec, Partition, Policy, Receipt, Token, Uid};

use super::State;
use crate::priority::Priorities;

/// The weights that are left to us, once the site has accounts.
const FAIR_SHARE_WEIGHT: u32 = 10_000;
const AGE_WEIGHT: u32 = 1000;
/// How many cluster orders are remembered, so that a repeated one is recognised.
const RECEIPTS: usize = 256;

/// For a partition that is in force, whose nodes are in order.
pub fn includes(partition: &Partition, node: &str) -> bool {
    partition
        .nodes
        .as_ref()
        .is_none_or(|nodes| nodes.names.binary_search_by(|name| hostlist::compare(name, node)).is_ok())
}

impl State {
    /// As it is in force: with the partitions as `scontrol` has left them, with the remote licenses, and no weight
    /// absent.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn associations(&self) -> &Associations {
        &self.accounting.associations
    }

    /// Counts the edits of the associations.
    pub fn associations_version(&self) -> u64 {
        self.accounting.version
    }

    pub fn level(&self, uid: Uid) -> AdminLevel {
        if self.policy.is_administrator(uid) { AdminLevel::Administrator } else { self.associations().level(uid) }
    }

    /// Or an administrator.
    pub fn is_operator(&self, uid: Uid) -> bool {
        self.level(uid) != AdminLevel::None
    }

    /// Whether the caller may see what is otherwise the owner's alone.
    pub fn shows_private_fields(&self, caller: &Caller, job: &Job) -> bool {
        caller.uid == job.uid || self.is_operator(caller.uid)
    }

    /// Whether the caller may act on the job.
    pub fn trusts(&self, caller: &Caller, job: &Job) -> bool {
        self.shows_private_fields(caller, job) || self.associations().coordinates(caller.uid, job.spec.account.as_str())
    }

    /// Whether the caller may see that there is such a job.
    pub fn shows(&self, caller: &Caller, job: &Job) -> bool {
        !self.policy.private_jobs || self.trusts(caller, job)
    }

    /// The accounts whose jobs the caller sees beside its own, or None if it sees all.
    pub fn visible_accounts(&self, caller: &Caller) -> Option<Vec<String>> {
        let coordinated =
            self.associations().accounts.keys().filter(|name| self.associations().coordinates(caller.uid, name));
        (self.policy.has_private_history() && !self.is_operator(caller.uid)).then(|| coordinated.cloned().collect())
    }

    pub fn currency(&self) -> &str {
        &self.rates.currency
    }

    /// For an hour of all of the node.
    pub(crate) fn price(&self, node: &NodeSpec) -> Option<Money> {
        let pricing = node.pricing.as_ref()?;
        let listed = || self.rates.rates.iter().find(|rate| Some(&rate.product) == pricing.product.as_ref());
        pricing.price.or_else(|| listed().map(|rate| rate.price))
    }

    /// For an hour, if all of the nodes have a price.
    pub(crate) fn rate(&self, allocation: &[NodeAllocation]) -> Option<Money> {
        allocation.iter().try_fold(Money(0), |sum, on_node| {
            let node = &self.node(&on_node.node)?.spec;
            let price = self.price(node)?;
            let (part, whole) = on_node.largest_part(node);
            Some(sum.plus(price.part(part.into(), whole.into())))
        })
    }

    /// For an hour of those that have a price, if any has. Budgets count by this, so one unpriced node makes no job
    /// free.
    pub(crate) fn known_rate(&self, allocation: &[NodeAllocation]) -> Option<Money> {
        allocation.chunks(1).filter_map(|one| self.rate(one)).reduce(|sum, rate| sum.plus(rate))
    }

    /// Of an order that has been carried out lately.
    pub fn receipt(&self, token: Token) -> Option<&Receipt> {
        self.receipts.iter().find(|receipt| receipt.token == token)
    }

    pub(super) fn keep_receipt(&mut self, receipt: Receipt) {
        self.receipts.push_front(receipt);
        self.receipts.truncate(RECEIPTS);
    }

    pub(crate) fn priorities(&self) -> Priorities<'_> {
        Priorities { policy: &self.policy, accounting: &self.accounting, hosts: &self.hosts }
    }

    /// What `scontrol` made of a partition stands until the settings say something new about that partition.
    pub(super) fn configure(&mut self, settings: Policy) {
        let default =
            |policy: &Policy| policy.partitions.iter().find(|each| each.default).map(|each| each.name.clone());
        self.partitions.retain(|name, _| self.settings.partition(name) == settings.partition(name));
        if default(&settings).is_some_and(|name| Some(name) != default(&self.settings)) {
            for partition in self.partitions.values_mut().flatten() {
                partition.default = false;
            }
        }
        self.settings = settings;
        self.enforce();
    }

    /// Makes again all that follows from the settings, the partitions and the associations.
    pub(super) fn enforce(&mut self) {
        let mut policy = self.settings.clone();
        let changed = |partition: Partition| self.partitions.get(&partition.name).cloned().unwrap_or(Some(partition));
        let added = self.partitions.values().flatten().filter(|each| self.settings.partition(&each.name).is_none());
        policy.partitions = policy.partitions.into_iter().filter_map(changed).chain(added.cloned()).collect();
        if let Some(chosen) = self.partitions.values().flatten().find(|partition| partition.default) {
            for partition in &mut policy.partitions {
                partition.default = partition.name == chosen.name;
            }
        }
        for nodes in policy.partitions.iter_mut().filter_map(|partition| partition.nodes.as_mut()) {
            nodes.names.sort_by(|left, right| hostlist::compare(left, right));
        }
        let remote = self.associations().licenses.values().filter_map(RemoteLicense::of_cluster);
        policy.licenses.extend(remote.filter(|it| self.settings.licenses.iter().all(|local| local.name != it.name)));
        let weights = &mut policy.priority.weights;
        let has_accounts = u32::from(self.accounting.summary.has_accounts);
        weights.fair_share.get_or_insert(FAIR_SHARE_WEIGHT * has_accounts);
        weights.age.get_or_insert(AGE_WEIGHT * has_accounts);
        self.hosts.follow(&policy);
        self.policy = policy;
        self.counters.regroup(&self.accounting, &self.policy);
        self.regrade();
    }

    pub(super) fn regrade(&mut self) {
        self.queue
            .regrade(&Priorities { policy: &self.policy, accounting: &self.accounting, hosts: &self.hosts }, |id| {
                self.jobs.peek(id)
            });
    }
}
