//! What is amiss with an allocation that fits, so that another node may be preferred.

use model::grammar::gres::{GPU, SHARD};
use model::{GresBinding, IndexSet, NodeAllocation, Resources};

use super::FreeInventory;

/// The gravest comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flaws {
    /// Free GPUs that a job with none leaves without a core, or without the memory that goes with one.
    pub stranded_gpus: u32,
    /// Of its GPUs.
    unlinked_pairs: u32,
    /// Those that are beside none of its GPUs.
    far_cpus: u32,
    /// The NUMA domains beyond the first that a job with no GPU is in.
    further_domains: u32,
}

impl Flaws {
    pub fn of(resources: &Resources, inventory: &FreeInventory, on_node: &NodeAllocation) -> Self {
        let topology = &inventory.topology;
        let gpus = Vec::from_iter(on_node.devices(GPU).iter());
        if gpus.is_empty() {
            let domains = topology.domains.iter().filter(|cpus| cpus.intersects(&on_node.cpus)).count() as u32;
            let stranded_gpus = if on_node.devices(SHARD).is_empty() { stranded_gpus(inventory, on_node) } else { 0 };
            return Self { stranded_gpus, further_domains: domains.saturating_sub(1), ..Self::default() };
        }
        let is_bound = resources.hardware.gres_binding != GresBinding::Disabled;
        let mut far = if is_bound { on_node.cpus.clone() } else { IndexSet::default() };
        for gpu in &gpus {
            far.subtract(topology.near(GPU, *gpu).map_or(&on_node.cpus, |place| &place.cpus));
        }
        Self { unlinked_pairs: topology.linkage(GPU, &gpus).0, far_cpus: far.count(), ..Self::default() }
    }

    pub fn is_none(self) -> bool {
        self == Self::default()
    }
}

fn stranded_gpus(inventory: &FreeInventory, on_node: &NodeAllocation) -> u32 {
    let gpus = u64::from(inventory.free_gpus());
    if gpus == 0 {
        return 0;
    }
    let unit = u64::from(inventory.unit);
    let whole = &inventory.whole;
    let memory_of_core = (whole.memory.0.saturating_mul(unit) / whole.cpus.len().max(1)).max(1);
    let usable = |cpus: u64, memory: u64| gpus.min(cpus / unit).min(memory / memory_of_core);
    let free = &inventory.free;
    let before = usable(free.cpus.len(), free.memory.0);
    let after =
        usable(free.cpus.len().saturating_sub(on_node.cpus.len()), free.memory.0.saturating_sub(on_node.memory.0));
    (before - after) as u32
}
