//! All that bears on where one node's tasks of a step are bound.

use model::grammar::gres::GPU;
use model::{CpuBind, GpuBind, HardwareRequest, IndexSet, Inventory, NodeAllocation, Resources};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub inventory: &'a Inventory,
    /// The host's number for each of the node's CPUs, which is what a map or mask lists. Empty on a declared node.
    pub host_cpus: &'a [u32],
    /// The step's.
    pub allocation: &'a NodeAllocation,
    pub tasks: usize,
    pub step: &'a Resources,
    pub job: &'a Resources,
    /// The job is srun's own, so all that it says was said of this step.
    pub is_own_job: bool,
    pub cpu_bind: Option<&'a CpuBind>,
    pub gpu_bind: Option<&'a GpuBind>,
}

impl Request<'_> {
    /// What the step says, or else its job.
    pub fn hardware<T>(&self, field: fn(&HardwareRequest) -> Option<T>) -> Option<T> {
        field(&self.step.hardware).or_else(|| field(&self.job.hardware))
    }

    /// The step's CPUs, less the threads of each core that are to stay idle.
    pub fn usable_cpus(&self) -> IndexSet {
        let Some(threads) = self.hardware(|asked| asked.threads_per_core) else { return self.allocation.cpus.clone() };
        let grid = self.inventory.grid();
        first_of_each(&self.allocation.cpus, threads as usize, |cpu| grid.core_of(cpu))
    }

    /// Absent where no option counts them. The step has its job's `--cpus-per-task` already, if that fits.
    pub fn cpus_per_task(&self) -> Option<u32> {
        let by_gpus = || {
            let each = self.step.cpus_per_gpu.or(self.job.cpus_per_gpu)?;
            each.saturating_mul(self.allocation.devices(GPU).count()).checked_div(self.tasks as u32)
        };
        self.step.cpus_per_task.or_else(by_gpus).filter(|count| *count > 0)
    }
}

/// The lowest `count` of these CPUs in each core or socket.
pub fn first_of_each(cpus: &IndexSet, count: usize, part_of: impl Fn(u32) -> u32) -> IndexSet {
    let cpus: Vec<u32> = cpus.iter().collect();
    let parts = cpus.chunk_by(|one, other| part_of(*one) == part_of(*other));
    parts.flat_map(|part| part.iter().copied().take(count.max(1))).collect()
}

/// A task's entry in a map or a list of masks, which starts again when it runs out.
pub fn listed_for(sets: &[IndexSet], local: usize) -> IndexSet {
    sets.get(local % sets.len().max(1)).cloned().unwrap_or_default()
}
