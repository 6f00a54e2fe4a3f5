//! What a job is charged for its allocation, in the `billing` that fair share, limits and reports count.

use model::{BILLING_PARTS, License, NodeAllocation, Tres, TresWeights};

use super::FreeInventory;

#[derive(Clone, Copy, Default)]
pub struct Tariff<'a> {
    /// Absent: a job is charged its largest share of each node, in that node's CPUs.
    pub weights: Option<&'a TresWeights>,
    /// Of a node's weighted terms only the largest counts.
    pub takes_largest: bool,
}

impl Tariff<'_> {
    /// For [`NodeAllocation::billing`]. The job's licenses are charged with its first node.
    pub fn charge(&self, inventory: &FreeInventory, on_node: &NodeAllocation, licenses: &[License]) -> Option<u64> {
        let charge = match self.weights {
            Some(weights) => self.weighted(weights, on_node, licenses),
            None => largest_share(inventory, on_node),
        };
        (charge != on_node.cpus.len() * BILLING_PARTS).then_some(charge)
    }

    fn weighted(&self, weights: &TresWeights, on_node: &NodeAllocation, licenses: &[License]) -> u64 {
        let amounts = Tres::allocated(std::slice::from_ref(on_node)).with_licenses(licenses);
        (weights.bill(amounts, self.takes_largest) * BILLING_PARTS as f64).round() as u64
    }
}

fn largest_share(inventory: &FreeInventory, on_node: &NodeAllocation) -> u64 {
    let whole = &inventory.whole;
    let (part, of) = on_node.largest_part_of(whole.cpus.count(), whole.memory, |name| whole.devices(name).count());
    (u128::from(whole.cpus.len() * BILLING_PARTS) * u128::from(part)).div_ceil(of.into()) as u64
}
