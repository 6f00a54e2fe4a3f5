//! What there is to hand out on one node: all of the node for a job, or the job's allocation on it for a step.

use model::{GresAllocation, IndexSet, Megabytes, NodeAllocation, NodeSpec};

#[derive(Clone, Debug, PartialEq)]
pub struct FreeInventory {
    pub whole: NodeAllocation,
    pub free: NodeAllocation,
    /// Kept beside `free`, as it may pass the whole when a node comes back smaller.
    used_memory: u64,
}

impl FreeInventory {
    pub fn new(whole: NodeAllocation) -> Self {
        Self { free: whole.clone(), whole, used_memory: 0 }
    }

    pub fn of_node(name: &str, spec: &NodeSpec) -> Self {
        let mut gres: Vec<GresAllocation> = Vec::new();
        for entry in &spec.inventory.gres {
            let first = gres.iter().filter(|other| other.name == entry.name).map(|other| other.indices.count()).sum();
            let indices = IndexSet::counted(first, entry.count);
            gres.push(GresAllocation { name: entry.name.clone(), kind: entry.kind.clone(), indices });
        }
        let cpus = IndexSet::counted(0, spec.inventory.cpus);
        Self::new(NodeAllocation {
            node: name.to_owned(),
            cpus,
            memory: spec.inventory.memory,
            gres,
            ..NodeAllocation::default()
        })
    }

    pub fn used_memory(&self) -> Megabytes {
        Megabytes(self.used_memory)
    }

    pub fn take(&mut self, on_node: &NodeAllocation) {
        self.free.cpus.subtract(&on_node.cpus);
        self.set_used_memory(self.used_memory.saturating_add(on_node.memory.0));
        for free in &mut self.free.gres {
            for taken in &on_node.gres {
                if taken.name == free.name {
                    free.indices.subtract(&taken.indices);
                }
            }
        }
    }

    pub fn give_back(&mut self, on_node: &NodeAllocation) {
        self.free.cpus.add(&on_node.cpus.intersection(&self.whole.cpus));
        self.set_used_memory(self.used_memory.saturating_sub(on_node.memory.0));
        for (free, whole) in self.free.gres.iter_mut().zip(&self.whole.gres) {
            for taken in on_node.gres.iter().filter(|taken| taken.name == whole.name) {
                free.indices.add(&taken.indices.intersection(&whole.indices));
            }
        }
    }

    /// Leaves no more free here, of anything, than `other` has free. Both must be of the same node.
    pub fn cap(&mut self, other: &Self) {
        self.free.cpus = self.free.cpus.lowest(other.free.cpus.count());
        self.set_used_memory(self.used_memory.max(other.used_memory));
        for (free, other) in self.free.gres.iter_mut().zip(&other.free.gres) {
            free.indices = free.indices.lowest(other.indices.count());
        }
    }

    pub fn cap_memory(&mut self, most: Megabytes) {
        self.set_used_memory(self.used_memory.max(self.whole.memory.0.saturating_sub(most.0)));
    }

    /// Whether no CPU is in use.
    pub fn is_idle(&self) -> bool {
        self.free.cpus.len() == self.whole.cpus.len()
    }

    /// Whether as many CPUs and devices, and as much memory, are free as the allocation has, whatever their numbers.
    pub fn has_as_much_as(&self, on_node: &NodeAllocation) -> bool {
        self.free.cpus.len() >= on_node.cpus.len()
            && self.free.memory >= on_node.memory
            && self
                .free
                .gres
                .iter()
                .zip(&self.whole.gres)
                .all(|(free, whole)| free.indices.count() >= devices_of(on_node, whole))
    }

    /// As many allocations of the size of `one` as are free, up to `most`: how many, and all of them as one.
    pub fn multiple_of(&self, one: &NodeAllocation, most: u32) -> (u32, NodeAllocation) {
        let pools = || self.free.gres.iter().zip(&self.whole.gres).map(|(free, whole)| (free, devices_of(one, whole)));
        let by_cpus = self.free.cpus.len().checked_div(one.cpus.len());
        let by_memory = self.free.memory.0.checked_div(one.memory.0);
        let by_devices = pools().filter_map(|(free, each)| free.indices.len().checked_div(each.into()));
        let times = by_devices.chain(by_cpus).chain(by_memory).fold(most.into(), u64::min) as u32;
        let gres =
            pools().map(|(free, each)| GresAllocation { indices: free.indices.lowest(each * times), ..free.clone() });
        let all = NodeAllocation {
            cpus: self.free.cpus.lowest(one.cpus.count() * times),
            memory: one.memory.times(times),
            gres: gres.filter(|pool| !pool.indices.is_empty()).collect(),
            ..one.clone()
        };
        (times, all)
    }

    /// Takes as much as the allocation has, whatever the numbers of its CPUs and devices.
    pub fn take_as_much_as(&mut self, on_node: &NodeAllocation) {
        self.free.cpus = self.free.cpus.lowest(self.free.cpus.count().saturating_sub(on_node.cpus.count()));
        self.set_used_memory(self.used_memory.saturating_add(on_node.memory.0));
        for (free, whole) in self.free.gres.iter_mut().zip(&self.whole.gres) {
            free.indices = free.indices.lowest(free.indices.count().saturating_sub(devices_of(on_node, whole)));
        }
    }

    fn set_used_memory(&mut self, used: u64) {
        self.used_memory = used;
        self.free.memory = Megabytes(self.whole.memory.0.saturating_sub(used));
    }
}

/// How many devices of the pool the allocation has.
fn devices_of(on_node: &NodeAllocation, pool: &GresAllocation) -> u32 {
    let alike = on_node.gres.iter().filter(|taken| taken.name == pool.name);
    alike.map(|taken| taken.indices.intersection(&pool.indices).count()).sum()
}
