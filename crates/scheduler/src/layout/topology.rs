//! Which of a node's cores and devices are near one another.

use model::grammar::gres::{GPU, SHARD};
use model::{CpuGrid, IndexSet, Inventory, NodeAllocation, Resources};

/// Every set of CPUs here is one of whole cores.
#[derive(Debug, PartialEq)]
pub struct Topology {
    pub grid: CpuGrid,
    /// The CPUs of each NUMA domain.
    pub domains: Vec<IndexSet>,
    /// Those that are nearer to some CPUs than to others, or are linked.
    devices: Vec<DevicePlace>,
    /// Of each GPU. Empty on a node with no shards.
    pub shards: Vec<IndexSet>,
    /// Whether some of its devices are better linked than others.
    pub has_uneven_links: bool,
    system_cores: u32,
}

#[derive(Debug, PartialEq)]
pub struct DevicePlace {
    name: String,
    index: u32,
    /// Empty where all are equally near.
    pub cpus: IndexSet,
    /// Those that the CPUs are on.
    pub sockets: IndexSet,
    links: Vec<u32>,
}

/// Every CPU of the cores that have any of these.
pub fn whole_cores(cpus: &IndexSet, threads: u32) -> IndexSet {
    if threads == 1 {
        return cpus.clone();
    }
    cpus.iter().flat_map(|cpu| (0..threads).map(move |thread| (cpu - cpu % threads).saturating_add(thread))).collect()
}

impl Topology {
    pub fn of(inventory: &Inventory) -> Self {
        let grid = inventory.grid();
        let all = IndexSet::counted(0, inventory.cpus);
        let cores_of = |cpus: &IndexSet| whole_cores(&cpus.intersection(&all), grid.threads_per_core);
        let places = inventory.devices.iter().map(|device| {
            let cpus = Some(cores_of(&device.cpus)).filter(|cpus| *cpus != all).unwrap_or_default();
            let sockets = cpus.iter().map(|cpu| grid.socket_of(cpu)).collect();
            DevicePlace { name: device.name.clone(), index: device.index, cpus, sockets, links: device.links.clone() }
        });
        let gpus_with_shards = if inventory.count_of(SHARD) > 0 { inventory.count_of(GPU) } else { 0 };
        let mut topology = Self {
            grid,
            domains: inventory.domains().iter().map(cores_of).collect(),
            devices: places.filter(|place| !(place.cpus.is_empty() && place.links.is_empty())).collect(),
            shards: (0..gpus_with_shards).map(|gpu| inventory.shards_of(gpu)).collect(),
            has_uneven_links: false,
            system_cores: cores_of(&inventory.system_cpus).count() / grid.threads_per_core,
        };
        topology.has_uneven_links = topology.devices.iter().any(|place| place.is_unevenly_linked(inventory));
        topology
    }

    pub fn place(&self, name: &str, index: u32) -> Option<&DevicePlace> {
        self.devices.iter().find(|place| place.index == index && place.name == name)
    }

    /// Whether it matters which of the devices of this name a job gets.
    pub fn has_places(&self, name: &str) -> bool {
        self.devices.iter().any(|place| place.name == name)
    }

    /// None where all CPUs are equally near the device.
    pub fn near(&self, name: &str, index: u32) -> Option<&DevicePlace> {
        self.place(name, index).filter(|place| !place.cpus.is_empty())
    }

    pub fn links(&self, name: &str, one: u32, other: u32) -> u32 {
        self.place(name, one).and_then(|place| place.links.get(other as usize)).copied().unwrap_or(0)
    }

    /// How many pairs of the devices have no link, and how many links the other pairs have between them.
    pub fn linkage(&self, name: &str, devices: &[u32]) -> (u32, u64) {
        let mut unlinked = 0;
        let mut links = 0;
        for (position, one) in devices.iter().enumerate().filter(|_| self.has_uneven_links) {
            for other in &devices[..position] {
                let between = self.links(name, *one, *other);
                unlinked += u32::from(between == 0);
                links += u64::from(between);
            }
        }
        (unlinked, links)
    }

    /// What a job that asked for this has on the node, less its specialised CPUs.
    pub fn left_for_steps(&self, resources: &Resources, on_node: &NodeAllocation) -> NodeAllocation {
        let mut left = NodeAllocation { disk: None, billing: None, ..on_node.clone() };
        left.cpus.subtract(&self.specialised(resources, &on_node.cpus));
        left
    }

    /// The CPUs of a job that `--core-spec` or `--thread-spec` keeps from its steps. They are the last of each socket
    /// in turn, and the cores that the site keeps count among them.
    pub fn specialised(&self, resources: &Resources, cpus: &IndexSet) -> IndexSet {
        let threads = self.grid.threads_per_core;
        let asked = resources.hardware.specialised_cores.map(|cores| cores.saturating_mul(threads));
        let asked = asked.or(resources.hardware.specialised_threads).unwrap_or(0);
        let count = asked.saturating_sub(self.system_cores * threads);
        if count == 0 {
            return IndexSet::default();
        }
        let mut last_first = Vec::from_iter(cpus.iter());
        last_first.sort_by_key(|cpu| std::cmp::Reverse((self.grid.core_of(*cpu) % self.grid.cores_per_socket, *cpu)));
        last_first.into_iter().take(count as usize).collect()
    }
}

impl DevicePlace {
    fn is_unevenly_linked(&self, inventory: &Inventory) -> bool {
        let others = (0..inventory.count_of(&self.name)).filter(|other| *other != self.index);
        let mut links = others.map(|other| self.links.get(other as usize).copied().unwrap_or(0));
        let first = links.next();
        links.any(|count| Some(count) != first)
    }
}
