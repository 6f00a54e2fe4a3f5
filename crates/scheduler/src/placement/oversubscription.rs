//! Placement on CPUs that other jobs have, in a partition with `OverSubscribe=YES` or `FORCE`.
//!
//! Idle CPUs are tried first, then those with one job, and so on. Memory, disk and devices are never shared.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use model::{NodeAllocation, Partition};

use super::{Blocked, Candidate, Neighbour, Placed, Search, Supply};
use crate::layout::FreeInventory;
use crate::limits::Limits;

impl<'s> Search<'s> {
    /// For a job that is `blocked` on the idle CPUs.
    pub(super) fn oversubscribe<'a>(
        &self,
        partition: &Partition,
        supply: Supply<'_, 's>,
        limits: Option<&Limits<'a, '_>>,
        is_patient: bool,
        mut blocked: Blocked<'a>,
    ) -> Placed<'a> {
        let most_others = partition.jobs_per_cpu(self.resources).saturating_sub(1) as usize;
        if most_others == 0 {
            return Err(blocked);
        }
        let suitable = self.state.hosts.in_service().into_iter().filter(|host| self.suits(host, partition));
        let mut candidates = Vec::from_iter(suitable.filter_map(|host| Some((host, (supply.inventory)(host)?))));
        candidates.sort_by_key(|(_, inventory)| Reverse(inventory.cpus_on_offer()));
        let fullest = candidates.iter().map(|(_, inventory)| inventory.most_jobs_on_a_cpu()).max().unwrap_or(0);
        for others in 1..=most_others.min(fullest) {
            let unopened = candidates.iter().map(|each| (each.0.node.name.as_str(), (*each, OnceCell::new())));
            let offers: BTreeMap<&str, (Candidate<'s, 's>, OnceCell<FreeInventory>)> = unopened.collect();
            let shared = Supply {
                hosts: &|_| Box::new(candidates.iter().map(|(host, _)| *host)),
                inventory: &|host| {
                    let ((host, idle), opened) = offers.get(host.node.name.as_str())?;
                    Some(opened.get_or_init(|| open_up(idle, others, partition, || (supply.neighbours)(host))))
                },
                licenses: &|name| (supply.licenses)(name),
                neighbours: &|_| Vec::new(),
            };
            // The counts of free nodes that a compact search goes by know only of idle CPUs.
            let mut search: Search<'_> = self.clone();
            search.is_compact = false;
            match search.place_on_offered(partition, shared, limits, is_patient) {
                Ok(mut placement) => {
                    placement.allocation.nodes.change(|nodes| {
                        for on_node in nodes.iter_mut().filter(|_| !self.shape.is_particular()) {
                            if let Some(((_, idle), _)) = offers.get(on_node.node.as_str()) {
                                move_to_idle_cpus(on_node, idle);
                            }
                        }
                    });
                    return Ok(placement);
                }
                Err(reason) if matches!(blocked, Blocked::Nodes) => blocked = reason,
                Err(_) => {}
            }
        }
        Err(blocked)
    }
}

/// With the CPUs free that have no more than so many `others`, all of which are of the partition and share theirs.
fn open_up<'n>(
    idle: &FreeInventory,
    others: usize,
    partition: &Partition,
    neighbours: impl FnOnce() -> Vec<Neighbour<'n>>,
) -> FreeInventory {
    let mut opened = idle.clone();
    let mut busy = idle.busy_cpus_up_to(others);
    if busy.is_empty() {
        return opened;
    }
    for other in neighbours() {
        let shares = other.partition == partition.name && partition.jobs_per_cpu(&other.job.spec.resources) > 1;
        if let Some(cpus) = other.cpus.filter(|_| !shares) {
            busy.subtract(&idle.cores_of(cpus));
        }
    }
    opened.free.cpus.add(&busy);
    opened
}

/// So that the job shares no CPU while another of its node is idle.
fn move_to_idle_cpus(on_node: &mut NodeAllocation, idle: &FreeInventory) {
    let mut unused = idle.free.cpus.clone();
    unused.subtract(&on_node.cpus);
    let mut shared = on_node.cpus.clone();
    shared.subtract(&idle.free.cpus);
    let count = unused.count().min(shared.count());
    on_node.cpus.subtract(&shared.lowest(count));
    on_node.cpus.add(&unused.lowest(count));
}
