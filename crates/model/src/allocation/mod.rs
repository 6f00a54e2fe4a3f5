//! Which CPUs, memory and devices of which nodes a job or step has, and where each task goes.

mod nodes;

pub use self::nodes::{NodeAllocations, NodeSeries};
use crate::{IndexSet, Megabytes};

/// What [`NodeAllocation::billing`] divides a unit into, so that only a job's sum is cut to a whole number.
pub const BILLING_PARTS: u64 = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GresAllocation {
    pub name: String,
    pub kind: Option<String>,
    /// Numbered on the node across all kinds of this name.
    pub indices: IndexSet,
}

/// What a job or step has on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeAllocation {
    pub node: String,
    /// Numbered from 0 among the node's CPUs.
    pub cpus: IndexSet,
    pub memory: Megabytes,
    pub gres: Vec<GresAllocation>,
    /// The ranks of the tasks that run here.
    pub tasks: IndexSet,
    /// Of local disk, if it asked for any.
    pub disk: Option<Megabytes>,
    /// What a job is charged for this, in millionths of a unit of `billing`. Absent where that is a unit for each CPU.
    pub billing: Option<u64>,
    /// How many of a job's CPUs its tasks use, where it leaves some threads or cores idle.
    pub usable_cpus: Option<u32>,
}

impl NodeAllocation {
    pub fn usable_cpu_count(&self) -> u32 {
        self.usable_cpus.unwrap_or(self.cpus.count())
    }

    /// Its bill, in millionths.
    pub fn billing_parts(&self) -> u64 {
        self.billing.unwrap_or(self.cpus.len() * BILLING_PARTS)
    }

    /// The numbers of its devices of this name, of all kinds.
    pub fn devices(&self, name: &str) -> IndexSet {
        let mut all = IndexSet::default();
        for held in self.gres.iter().filter(|held| held.name == name) {
            all.add(&held.indices);
        }
        all
    }
}

/// It is worked out once, when the job or step starts. Variables, binding, `scontrol show` and the bill all read it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    /// The first runs the batch script.
    pub nodes: NodeAllocations,
}

impl Allocation {
    pub fn node_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.nodes.iter().map(|on_node| on_node.node.as_str())
    }

    pub fn on(&self, node: &str) -> Option<&NodeAllocation> {
        self.nodes.iter().find(|on_node| on_node.node == node)
    }

    pub fn task_count(&self) -> u32 {
        self.nodes.iter().map(|on_node| on_node.tasks.count()).fold(0, u32::saturating_add)
    }

    pub fn cpu_count(&self) -> u32 {
        self.nodes.iter().map(|on_node| on_node.cpus.count()).fold(0, u32::saturating_add)
    }

    pub fn memory(&self) -> Megabytes {
        Megabytes(self.nodes.iter().map(|on_node| on_node.memory.0).fold(0, u64::saturating_add))
    }
}

impl From<Vec<NodeAllocation>> for Allocation {
    fn from(nodes: Vec<NodeAllocation>) -> Self {
        Self { nodes: nodes.into() }
    }
}
