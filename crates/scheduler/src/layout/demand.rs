//! How many cores and devices, and how much memory, a request needs on one node.

use model::grammar::gres::GPU;
use model::{CpuGrid, Gres, GresScope, Megabytes, Resources};

use super::FreeInventory;

/// What one node is to carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub tasks: u32,
    /// Of the devices that are counted for the whole job.
    pub pooled: u32,
}

impl Load {
    pub fn plus(self, other: Self) -> Self {
        Self { tasks: self.tasks.saturating_add(other.tasks), pooled: self.pooled.saturating_add(other.pooled) }
    }
}

/// How many of so many CPUs, which are whole cores, the request's tasks would run on.
pub fn usable_cpus(resources: &Resources, grid: CpuGrid, cpus: u32) -> u32 {
    match resources.hardware.threads_per_core {
        Some(most) if most < grid.threads_per_core => cpus / grid.threads_per_core * most,
        _ => cpus,
    }
}

/// For so many tasks and GPUs on one node.
pub fn cpus_asked(resources: &Resources, tasks: u32, gpus: u32) -> u64 {
    let tasks = if resources.overcommit { 1 } else { tasks };
    let for_tasks = u64::from(tasks) * u64::from(resources.cpus_per_task.unwrap_or(1));
    let for_gpus = u64::from(gpus) * u64::from(resources.cpus_per_gpu.unwrap_or(0));
    for_tasks.max(for_gpus).max(resources.min_cpus_per_node.unwrap_or(1).into())
}

/// A core here is what the inventory hands out as one.
pub struct Demand<'a> {
    pub resources: &'a Resources,
    pub inventory: &'a FreeInventory,
    pub load: Load,
    /// Those with a kind come first.
    pub devices: Vec<Gres>,
    /// Of each core, those that its tasks use.
    threads: u32,
}

impl<'a> Demand<'a> {
    /// None if the node's cores have too few threads.
    pub fn new(resources: &'a Resources, inventory: &'a FreeInventory, load: Load) -> Option<Self> {
        let threads = resources.hardware.threads_per_core.unwrap_or(inventory.unit).max(1);
        let count = |gres: &Gres, per| match per {
            GresScope::Node => gres.count,
            GresScope::Socket => gres.count.saturating_mul(resources.sockets()),
            GresScope::Task => gres.count.saturating_mul(load.tasks),
            GresScope::Job => load.pooled,
        };
        let devices = if resources.gres.is_empty() { Vec::new() } else { resources.devices(count) };
        (threads <= inventory.unit).then_some(Self { resources, inventory, load, devices, threads })
    }

    /// How many devices of this name it needs, of all kinds.
    pub fn count_of(&self, name: &str) -> u32 {
        self.devices.iter().filter(|gres| gres.name == name).fold(0, |sum, gres| sum.saturating_add(gres.count))
    }

    /// The tasks that need CPUs of their own.
    pub fn seated_tasks(&self) -> u32 {
        if self.resources.overcommit { 1 } else { self.load.tasks }
    }

    pub fn cores_for_cpus(&self, cpus: u64) -> u64 {
        cpus.div_ceil(self.threads.into())
    }

    pub fn cores_for_tasks(&self, tasks: u32) -> u64 {
        let tasks = u64::from(tasks);
        let each = u64::from(self.resources.cpus_per_task.unwrap_or(1));
        match self.resources.hardware.tasks_per_core {
            Some(1) => tasks * self.cores_for_cpus(each),
            Some(most) => self.cores_for_cpus(tasks * each).max(tasks.div_ceil(most.max(1).into())),
            None => self.cores_for_cpus(tasks * each),
        }
    }

    /// The fewest that it can do with, wherever they lie.
    pub fn cores(&self) -> u64 {
        let cpus = cpus_asked(self.resources, self.load.tasks, self.count_of(GPU));
        self.cores_for_tasks(self.seated_tasks()).max(self.cores_for_cpus(cpus))
    }

    /// For a request that has `cores`, and needs `needed` of them. None if it names no memory.
    pub fn memory(&self, cores: u64, needed: u64) -> Option<Megabytes> {
        let resources = self.resources;
        let all = self.inventory.whole.memory;
        Some(match (resources.memory_per_node, resources.memory_per_cpu, resources.memory_per_gpu) {
            (Some(Megabytes(0)), ..) | (None, Some(Megabytes(0)), _) | (None, None, Some(Megabytes(0))) => all,
            (Some(memory), ..) => memory,
            // A whole node is not refused for CPUs that the job did not ask for.
            (None, Some(each), _) => {
                let for_cores =
                    |cores: u64| Megabytes(each.0.saturating_mul(cores.saturating_mul(self.threads.into())));
                for_cores(cores).min(all).max(for_cores(needed))
            }
            (None, None, Some(each)) if self.count_of(GPU) > 0 => each.times(self.count_of(GPU)),
            (None, None, _) => return None,
        })
    }
}
