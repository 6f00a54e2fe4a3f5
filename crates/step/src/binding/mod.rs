//! Which CPUs a task may run on, which NUMA domains its memory comes from, and which GPUs it is shown.
//!
//! All of it follows from the node's inventory and is in the node's own numbers. Only [`host`] asks the kernel anything.

mod cpus;
mod deal;
mod gpus;
pub mod host;
mod request;
#[cfg(test)]
mod tests;

use model::{BindTo, IndexSet, MemoryBind, MemoryBindTo};

use self::gpus::Sharing;
pub use self::request::Request;
use crate::error::Error;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskBinding {
    pub cpus: IndexSet,
    pub gpus: IndexSet,
}

#[derive(Debug)]
pub struct Layout {
    /// What an option other than `--cpu-bind` has bound the tasks to.
    pub implied: Option<BindTo>,
    /// By local id.
    pub tasks: Vec<TaskBinding>,
}

/// A batch script has all of its step's GPUs, and all of the threads that its job uses.
pub fn lay_out_script(request: &Request<'_>) -> Layout {
    let gpus = request.inventory.gpus_used_by(request.allocation);
    Layout { implied: None, tasks: vec![TaskBinding { cpus: request.usable_cpus(), gpus }] }
}

/// GPUs that are dealt out in order steer the choice of CPUs, and the CPUs then settle which GPUs are nearest.
pub fn lay_out(request: &Request<'_>) -> Result<Layout, Error> {
    let sharing = Sharing::of(request);
    let beside = sharing.cpus_beside(request);
    let cpus = cpus::bind(request, &beside)?;
    let gpus = sharing.gpus(request, &cpus);
    let tasks = cpus.into_iter().zip(gpus).map(|(cpus, gpus)| TaskBinding { cpus, gpus }).collect();
    Ok(Layout { implied: cpus::implied(request), tasks })
}

/// The NUMA domains for the memory of task `local`, which runs on `cpus`. Empty where the kernel is to choose.
pub fn memory_domains(bind: &MemoryBind, domains: &[IndexSet], local: usize, cpus: &IndexSet) -> IndexSet {
    let all = match bind.to {
        MemoryBindTo::Anywhere => IndexSet::default(),
        MemoryBindTo::Local => (0..).zip(domains).filter(|(_, own)| own.intersects(cpus)).map(|(id, _)| id).collect(),
        MemoryBindTo::Rank => IndexSet::single((local % domains.len().max(1)) as u32),
        MemoryBindTo::Listed => request::listed_for(&bind.sets, local),
    };
    if bind.prefer { all.lowest(1) } else { all }
}

/// `0x1F`, as Slurm shows a binding.
pub fn mask(members: &IndexSet) -> String {
    let mut digits = vec![0_u8; members.last().map_or(0, |last| last as usize / 4) + 1];
    for member in members.iter() {
        digits[member as usize / 4] |= 1 << (member % 4);
    }
    digits.iter().rev().fold("0x".to_owned(), |mask, digit| format!("{mask}{digit:X}"))
}
