//! From the node's numbers for CPUs and NUMA domains to those of the kernel that it runs on.
//!
//! A declared node may claim more than its host has. Its numbers then wrap around onto what this process may use.

use std::fs;

use model::{IndexSet, MemoryBind, MemoryBindTo};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::error::{Doing, Error};

pub struct Host<'a> {
    pub node: &'a str,
    /// The host's number for each of the node's CPUs. Empty on a declared node.
    pub cpus: &'a [u32],
}

impl Host<'_> {
    pub fn is_declared(&self) -> bool {
        self.cpus.is_empty()
    }

    /// As the user knows these CPUs: by the host's numbers, if they are real ones.
    pub fn shown_cpus(&self, cpus: &IndexSet) -> IndexSet {
        if self.is_declared() { cpus.clone() } else { fold(cpus, self.cpus) }
    }

    /// `None` if one of them is past what the system call's set can hold; the job's cgroup still confines the task.
    pub fn affinity(&self, cpus: &IndexSet) -> Result<Option<CpuSet>, Error> {
        let on_host = if self.is_declared() { fold(cpus, &allowed_cpus()?) } else { fold(cpus, self.cpus) };
        if on_host.last().is_none_or(|last| last as usize >= CpuSet::MAX_CPU) {
            return Ok(None);
        }
        let mut set = CpuSet::new();
        for cpu in on_host.iter() {
            set.set(cpu as usize);
        }
        Ok(Some(set))
    }

    /// The kernel's NUMA nodes for those of `all` the node's domains that `bind` has `chosen`. A map or mask is in the
    /// kernel's numbers already, so that it can name memory that has no CPUs.
    pub fn memory_nodes(&self, bind: &MemoryBind, all: &[IndexSet], chosen: &IndexSet) -> Result<IndexSet, Error> {
        if chosen.is_empty() {
            return Ok(IndexSet::default());
        }
        let allowed = allowed_memory_nodes();
        let is_listed = bind.to == MemoryBindTo::Listed;
        let available = if self.is_declared() { IndexSet::counted(0, all.len() as u32) } else { allowed.clone() };
        if is_listed && !available.is_empty() && !chosen.intersects(&available) {
            return Err(Error::MemoryBinding { asked: chosen.clone(), node: self.node.into(), available });
        }
        if self.is_declared() {
            return Ok(fold(chosen, &Vec::from_iter(allowed.iter())));
        }
        let of_domain = |id: u32| numa_node_of(*self.cpus.get(all.get(id as usize)?.first()? as usize)?);
        let nodes = if is_listed { chosen.clone() } else { chosen.iter().filter_map(of_domain).collect() };
        Ok(nodes.intersection(&allowed))
    }
}

fn fold(numbers: &IndexSet, onto: &[u32]) -> IndexSet {
    numbers.iter().filter_map(|number| onto.get(number as usize % onto.len().max(1)).copied()).collect()
}

fn allowed_cpus() -> Result<Vec<u32>, Error> {
    let set = sched_getaffinity(None).doing("find this node's CPUs")?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as u32).collect())
}

/// Empty where the kernel knows nothing of NUMA.
fn allowed_memory_nodes() -> IndexSet {
    if !fs::exists("/sys/devices/system/node").unwrap_or(false) {
        return IndexSet::default();
    }
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let list = status.lines().find_map(|line| line.strip_prefix("Mems_allowed_list:")).unwrap_or_default();
    list.trim().parse().unwrap_or_default()
}

fn numa_node_of(cpu: u32) -> Option<u32> {
    let mut entries = fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).ok()?.flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}
