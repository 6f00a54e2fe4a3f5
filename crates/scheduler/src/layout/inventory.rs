//! What there is to hand out on one node: all of the node for a job, or the job's share of it for a step.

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
            tasks: IndexSet::default(),
        })
    }

    pub fn used_memory(&self) -> Megabytes {
        Megabytes(self.used_memory)
    }

    pub fn take(&mut self, share: &NodeAllocation) {
        self.free.cpus.subtract(&share.cpus);
        self.set_used_memory(self.used_memory.saturating_add(share.memory.0));
        for free in &mut self.free.gres {
            for taken in &share.gres {
                if taken.name == free.name {
                    free.indices.subtract(&taken.indices);
                }
            }
        }
    }

    pub fn give_back(&mut self, share: &NodeAllocation) {
        self.free.cpus.add(&share.cpus.intersection(&self.whole.cpus));
        self.set_used_memory(self.used_memory.saturating_sub(share.memory.0));
        for (free, whole) in self.free.gres.iter_mut().zip(&self.whole.gres) {
            for taken in share.gres.iter().filter(|taken| taken.name == whole.name) {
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

    /// Whether as many CPUs and devices, and as much memory, are free as the share has, whatever their numbers.
    pub fn has_as_much_as(&self, share: &NodeAllocation) -> bool {
        self.free.cpus.len() >= share.cpus.len()
            && self.free.memory >= share.memory
            && self
                .free
                .gres
                .iter()
                .zip(&self.whole.gres)
                .all(|(free, whole)| free.indices.count() >= devices_of(share, whole))
    }

    /// Takes as much as the share has, whatever the numbers of its CPUs and devices.
    pub fn take_as_much_as(&mut self, share: &NodeAllocation) {
        self.free.cpus = self.free.cpus.lowest(self.free.cpus.count().saturating_sub(share.cpus.count()));
        self.set_used_memory(self.used_memory.saturating_add(share.memory.0));
        for (free, whole) in self.free.gres.iter_mut().zip(&self.whole.gres) {
            free.indices = free.indices.lowest(free.indices.count().saturating_sub(devices_of(share, whole)));
        }
    }

    fn set_used_memory(&mut self, used: u64) {
        self.used_memory = used;
        self.free.memory = Megabytes(self.whole.memory.0.saturating_sub(used));
    }
}

/// How many devices of the pool the share has.
fn devices_of(share: &NodeAllocation, pool: &GresAllocation) -> u32 {
    let alike = share.gres.iter().filter(|taken| taken.name == pool.name);
    alike.map(|taken| taken.indices.intersection(&pool.indices).count()).sum()
}
