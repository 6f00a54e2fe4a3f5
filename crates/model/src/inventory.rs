//! What a node has: its cores, memory, disk and devices, and its place in the network.
//!
//! A node numbers its CPUs itself, whatever its kernel calls them: socket by socket, core by core, and then by thread.

use crate::grammar::gres::{GPU, SHARD};
use crate::{Gres, IndexSet, Megabytes, NodeAllocation};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// Hardware threads, with those that are kept for the system.
    pub cpus: u32,
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
    /// The CPUs of each. Empty where each socket is one.
    pub numa_domains: Vec<IndexSet>,
    /// Whole cores, which no job gets.
    pub system_cpus: IndexSet,
    pub memory: Megabytes,
    /// The part of `memory` that no job gets.
    pub system_memory: Megabytes,
    /// Local disk, which jobs ask for with `--tmp`.
    pub disk: Megabytes,
    /// How many devices there are of each name and kind. Those of one name are numbered from 0, in this order.
    pub gres: Vec<Gres>,
    /// Those of them of which more is known than their kind.
    pub devices: Vec<Device>,
}

/// One GPU, MIG instance or other device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// Of its generic resource, and its number among the node's devices of that name.
    pub name: String,
    pub index: u32,
    /// As its maker words it. This and the next two are empty where the device was only declared.
    pub model: String,
    pub memory: Megabytes,
    /// `GPU-…`, or `MIG-…` for a MIG instance.
    pub uuid: String,
    /// What a job must open to use it. MIG instances share their GPU's file.
    pub files: Vec<String>,
    /// Its nearest CPUs. Empty where all are equally near.
    pub cpus: IndexSet,
    /// How many links, such as NVLinks, it has to each device of its name, by their numbers. Empty for none.
    pub links: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NetworkPlace {
    /// From the top of the tree down to the switch that the node is plugged into.
    pub switches: Vec<String>,
    /// Such as an NVLink domain. A job waits rather than use more blocks than it needs.
    pub block: Option<String>,
}

/// How a node's CPUs are grouped. No count is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuGrid {
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
}

impl CpuGrid {
    pub fn core_of(self, cpu: u32) -> u32 {
        cpu / self.threads_per_core
    }

    pub fn socket_of(self, cpu: u32) -> u32 {
        self.core_of(cpu) / self.cores_per_socket
    }

    pub fn cpus_of_core(self, core: u32) -> IndexSet {
        IndexSet::counted(core * self.threads_per_core, self.threads_per_core)
    }

    pub fn cpus_of_socket(self, socket: u32) -> IndexSet {
        let each = self.cores_per_socket * self.threads_per_core;
        IndexSet::counted(socket * each, each)
    }
}

impl Inventory {
    /// Where its counts do not multiply out to its CPUs, it has one socket, and each CPU is a core.
    pub fn grid(&self) -> CpuGrid {
        let Self { sockets, cores_per_socket, threads_per_core, .. } = *self;
        let product = sockets.checked_mul(cores_per_socket).and_then(|cores| cores.checked_mul(threads_per_core));
        if self.cpus > 0 && product == Some(self.cpus) {
            CpuGrid { sockets, cores_per_socket, threads_per_core }
        } else {
            CpuGrid { sockets: 1, cores_per_socket: self.cpus.max(1), threads_per_core: 1 }
        }
    }

    /// The CPUs of each NUMA domain.
    pub fn domains(&self) -> Vec<IndexSet> {
        if !self.numa_domains.is_empty() {
            return self.numa_domains.clone();
        }
        let grid = self.grid();
        (0..grid.sockets).map(|socket| grid.cpus_of_socket(socket)).collect()
    }

    /// How many CPUs jobs may have.
    pub fn effective_cpus(&self) -> u32 {
        self.cpus.saturating_sub(self.system_cpus.count())
    }

    /// How much memory jobs may have.
    pub fn effective_memory(&self) -> Megabytes {
        Megabytes(self.memory.0.saturating_sub(self.system_memory.0))
    }

    /// How many devices of this name it has, of all kinds.
    pub fn count_of(&self, name: &str) -> u32 {
        self.gres.iter().filter(|gres| gres.name == name).map(|gres| gres.count).fold(0, u32::saturating_add)
    }

    pub fn device(&self, name: &str, index: u32) -> Option<&Device> {
        self.devices.iter().find(|device| device.index == index && device.name == name)
    }

    /// The shards of one GPU. They are spread evenly over the GPUs, and the first GPUs get those that are left over.
    pub fn shards_of(&self, gpu: u32) -> IndexSet {
        let gpus = self.count_of(GPU);
        if gpu >= gpus {
            return IndexSet::default();
        }
        let shards = self.count_of(SHARD);
        let each = shards / gpus;
        let left_over = shards % gpus;
        IndexSet::counted(gpu * each + gpu.min(left_over), each + u32::from(gpu < left_over))
    }

    /// The GPUs that an allocation on this node may use: its whole ones, and those of which it has shards.
    pub fn gpus_used_by(&self, on_node: &NodeAllocation) -> IndexSet {
        let mut gpus = on_node.devices(GPU);
        let shards = on_node.devices(SHARD);
        if !shards.is_empty() {
            gpus.add(&(0..self.count_of(GPU)).filter(|gpu| self.shards_of(*gpu).intersects(&shards)).collect());
        }
        gpus
    }
}

impl Device {
    pub fn is_mig_instance(&self) -> bool {
        self.uuid.starts_with("MIG-")
    }
}

/// What one of a node's GPUs is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuReading {
    /// Its number on the node.
    pub index: u32,
    /// In percent, since the last reading. A MIG instance has none.
    pub utilisation: Option<u32>,
    pub used_bytes: u64,
    /// Empty where the driver does not tell them.
    pub processes: Vec<GpuProcess>,
    /// Since the driver was loaded.
    pub millijoules: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuProcess {
    pub pid: u32,
    /// In percent of the GPU.
    pub utilisation: Option<u32>,
    pub used_bytes: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GresAllocation;
    use crate::grammar::gres;

    #[test]
    fn counts_that_do_not_multiply_out_give_a_flat_node() {
        let node =
            |cpus| Inventory { cpus, sockets: 2, cores_per_socket: 4, threads_per_core: 2, ..Inventory::default() };
        assert_eq!(node(16).grid().cpus_of_socket(1).to_string(), "8-15");
        assert_eq!(node(16).domains().len(), 2);
        assert_eq!(node(6).grid(), CpuGrid { sockets: 1, cores_per_socket: 6, threads_per_core: 1 });
    }

    #[test]
    fn shards_are_spread_evenly_over_the_gpus() {
        let node = Inventory { gres: gres::list("gpu:a100:2,gpu:t4:1,shard:8").unwrap(), ..Inventory::default() };
        assert_eq!([0, 1, 2, 3].map(|gpu| node.shards_of(gpu).to_string()), ["0-2", "3-5", "6-7", ""]);
        let shards = GresAllocation { name: SHARD.into(), kind: None, indices: IndexSet::counted(5, 2) };
        let job = NodeAllocation { gres: vec![shards], ..NodeAllocation::default() };
        assert_eq!(node.gpus_used_by(&job).to_string(), "1-2");
    }
}
