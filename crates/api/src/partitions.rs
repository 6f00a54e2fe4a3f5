//! Which partitions and jobs a listing leaves out for this process's user, and what a partition has.

use std::collections::BTreeSet;

use model::{Gid, NodeView, Partition, Policy, Tres, Uid};
use nix::unistd;

use crate::{JobView, names};

/// Those that are listed only on request: the hidden ones, and those closed to all of this user's groups. An
/// administrator is shown everything.
pub fn unlisted(policy: &Policy) -> BTreeSet<String> {
    if policy.is_administrator(names::me()) {
        return BTreeSet::new();
    }
    let groups = unistd::getgroups().unwrap_or_default().into_iter().chain([unistd::getgid()]);
    let mine: Vec<Gid> = groups.map(|gid| Gid(gid.as_raw())).collect();
    let is_closed = |allowed: &[Gid]| !allowed.is_empty() && !allowed.iter().any(|gid| mine.contains(gid));
    let unlisted = policy.partitions.iter().filter(|one| one.hidden || is_closed(&one.allow_groups));
    unlisted.map(|one| one.name.clone()).collect()
}

/// Whether a job is left out with its partitions. Unlike in Slurm one's own never is, as a script that lists its jobs
/// takes one that is missing to have ended.
pub fn hides(unlisted: &BTreeSet<String>, job: &JobView) -> bool {
    !unlisted.is_empty() && hides_in(unlisted, job.uid, &job.partition())
}

/// As [`hides`], by the job's owner and its comma-separated partitions.
pub fn hides_in(unlisted: &BTreeSet<String>, owner: Uid, partitions: &str) -> bool {
    partitions.split(',').all(|name| unlisted.contains(name)) && owner != names::me()
}

/// Those of `nodes` that are in it.
pub fn members<'a>(partition: &Partition, nodes: &'a [NodeView]) -> Vec<&'a NodeView> {
    nodes.iter().filter(|view| view.partitions.contains(&partition.name)).collect()
}

/// All that its members have, and what that would be billed as.
pub fn tres(policy: &Policy, partition: &Partition, nodes: &[&NodeView]) -> Tres {
    let inventories = || nodes.iter().map(|view| &view.node.spec.inventory);
    let mut tres = Tres::configured(inventories());
    tres.nodes = nodes.len() as u64;
    if let Some(weights) = &partition.billing_weights {
        let bill = |inventory| {
            let mut of_node = Tres::configured([inventory]);
            of_node.nodes = 1;
            weights.bill(of_node, policy.priority.bills_largest_tres)
        };
        tres.billing = inventories().map(bill).sum::<f64>() as u64;
    }
    tres
}
