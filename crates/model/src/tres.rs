//! Trackable resources (TRES): what limits count, what usage is charged for, and what the commands show.

use std::collections::BTreeMap;

use crate::{BILLING_PARTS, Gres, GresAllocation, GresScope, Inventory, License, Megabytes, NodeAllocation, Resources};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "mem";
pub const NODE: &str = "node";
pub const BILLING: &str = "billing";

/// What a job with these nodes is charged.
pub fn billing(nodes: &[NodeAllocation]) -> u64 {
    nodes.iter().map(NodeAllocation::billing_parts).fold(0, u64::saturating_add) / BILLING_PARTS
}

/// An amount of each resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tres {
    pub cpus: u64,
    pub memory: Megabytes,
    pub nodes: u64,
    pub billing: u64,
    /// By names such as `gres/gpu`, `gres/gpu:a100` and `license/matlab`. The first counts those of the second too.
    /// None is zero.
    others: BTreeMap<String, u64>,
}

impl Tres {
    /// What a job has, and is charged for.
    pub fn of_job(nodes: &[NodeAllocation], licenses: &[License]) -> Self {
        Self { billing: billing(nodes), ..Self::allocated(nodes).with_licenses(licenses) }
    }

    /// What a step has.
    pub fn allocated(nodes: &[NodeAllocation]) -> Self {
        let mut tres = Self { nodes: nodes.len() as u64, ..Self::default() };
        for on_node in nodes {
            tres.cpus += on_node.cpus.len();
            tres.memory.0 = tres.memory.0.saturating_add(on_node.memory.0);
            tres.add_devices(&on_node.gres);
        }
        tres
    }

    /// A job's request, given the counts that the scheduler made of it.
    pub fn requested(resources: &Resources, nodes: u32, cpus: u32, memory: Megabytes) -> Self {
        let mut tres = Self { cpus: cpus.into(), memory, nodes: nodes.into(), ..Self::default() };
        let devices = resources.devices(|gres, per| {
            gres.count.saturating_mul(match per {
                GresScope::Job => 1,
                GresScope::Node => nodes,
                GresScope::Socket => nodes.saturating_mul(resources.sockets()),
                GresScope::Task => resources.tasks_on(nodes),
            })
        });
        for Gres { name, kind, count } in devices {
            tres.add_gres(&name, kind.as_deref(), count.into());
        }
        tres.billed(&resources.licenses)
    }

    /// The sum of what these nodes have, with `nodes` left at zero as in a node's `CfgTRES`.
    pub fn configured<'a>(nodes: impl IntoIterator<Item = &'a Inventory>) -> Self {
        let mut tres = Self::default();
        for inventory in nodes {
            tres.cpus += u64::from(inventory.effective_cpus());
            tres.memory.0 = tres.memory.0.saturating_add(inventory.memory.0);
            for gres in &inventory.gres {
                tres.add_gres(&gres.name, gres.kind.as_deref(), gres.count.into());
            }
        }
        tres.billed(&[])
    }

    /// A node's `AllocTRES`.
    pub fn in_use(cpus: u32, memory: Megabytes, devices: &[GresAllocation]) -> Self {
        let mut tres = Self { cpus: cpus.into(), memory, ..Self::default() };
        tres.add_devices(devices);
        tres
    }

    /// Where no allocation tells the bill: with one unit of billing for each CPU, and the licenses.
    pub fn billed(self, licenses: &[License]) -> Self {
        Self { billing: self.cpus, ..self }.with_licenses(licenses)
    }

    pub fn with_licenses(mut self, licenses: &[License]) -> Self {
        for license in licenses {
            self.set_other(&format!("license/{}", license.name), license.count.into());
        }
        self
    }

    /// With the names that limits and usage know the resources by.
    pub fn in_lower_case(mut self) -> Self {
        for (name, count) in std::mem::take(&mut self.others) {
            self.add_other(&name.to_ascii_lowercase(), count);
        }
        self
    }

    pub fn get(&self, name: &str) -> u64 {
        match name {
            CPU => self.cpus,
            MEMORY => self.memory.0,
            NODE => self.nodes,
            BILLING => self.billing,
            _ => self.others.get(name).copied().unwrap_or(0),
        }
    }

    /// In the order of `squeue` and `scontrol`. The first four are there even if they are zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        let usual = [(CPU, self.cpus), (MEMORY, self.memory.0), (NODE, self.nodes), (BILLING, self.billing)];
        usual.into_iter().chain(self.others.iter().map(|(name, count)| (name.as_str(), *count)))
    }

    /// Raises a generic resource or a license to at least that count.
    pub fn raise(&mut self, name: &str, count: u64) {
        self.set_other(name, self.get(name).max(count));
    }

    /// Wraps, so that [`Self::subtract`] always undoes it.
    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, u64::wrapping_sub);
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.cpus = operation(self.cpus, other.cpus);
        self.memory.0 = operation(self.memory.0, other.memory.0);
        self.nodes = operation(self.nodes, other.nodes);
        self.billing = operation(self.billing, other.billing);
        for (name, count) in &other.others {
            self.set_other(name, operation(self.get(name), *count));
        }
    }

    fn add_devices(&mut self, devices: &[GresAllocation]) {
        for gres in devices {
            self.add_gres(&gres.name, gres.kind.as_deref(), gres.indices.len());
        }
    }

    fn add_gres(&mut self, name: &str, kind: Option<&str>, count: u64) {
        self.add_other(&format!("gres/{name}"), count);
        if let Some(kind) = kind {
            self.add_other(&format!("gres/{name}:{kind}"), count);
        }
    }

    fn add_other(&mut self, name: &str, count: u64) {
        self.set_other(name, self.get(name).saturating_add(count));
    }

    fn set_other(&mut self, name: &str, count: u64) {
        if count == 0 {
            self.others.remove(name);
        } else {
            self.others.insert(name.to_owned(), count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{GresRequest, IndexSet};

    fn listed(tres: &Tres) -> String {
        tres.iter().map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn a_request_is_multiplied_out() {
        let request = |text: &str, per| GresRequest { gres: text.parse().unwrap(), per };
        let resources = Resources {
            tasks: Some(3),
            gres: vec![request("gpu:A100:1", GresScope::Task), request("nic:2", GresScope::Node)],
            licenses: vec!["matlab".parse().unwrap()],
            ..Resources::default()
        };
        let tres = Tres::requested(&resources, 2, 4, Megabytes(2048));
        let devices = "gres/gpu=3,gres/gpu:A100=3,gres/nic=4,license/matlab=1";
        assert_eq!(listed(&tres), format!("cpu=4,mem=2048,node=2,billing=4,{devices}"));
        assert_eq!(tres.clone().billed(&resources.licenses), tres);
        assert_eq!(tres.in_lower_case().get("gres/gpu:a100"), 3);
    }

    #[test]
    fn subtracting_undoes_adding() {
        let gres = vec![GresAllocation { name: "gpu".into(), kind: None, indices: IndexSet::counted(0, 2) }];
        let job = Tres::allocated(&[NodeAllocation { memory: Megabytes(u64::MAX), gres, ..NodeAllocation::default() }]);
        let mut sum = job.clone();
        sum.add(&job);
        assert_eq!(sum.get("gres/gpu"), 4);
        sum.subtract(&job);
        sum.subtract(&job);
        assert_eq!(sum, Tres::default());
    }
}
