//! Which CPUs a task may run on, and which GPUs it is shown.

use std::fs;

use model::grammar::gres::GPU;
use model::{BindTo, CpuBind, GpuBind, GresScope, IndexSet, NodeAllocation, Resources};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::error::{Doing, Error};

/// The host's CPUs for each of the node's tasks; `None` leaves a task where the step is.
pub fn cpus(
    allocation: &NodeAllocation,
    host_cpus: &[u32],
    bind: Option<&CpuBind>,
    tasks: usize,
    cpus_per_task: Option<u32>,
) -> Result<Vec<Option<Vec<u32>>>, Error> {
    let to = bind.map_or(BindTo::Step, |bind| bind.to);
    if host_cpus.is_empty() && to == BindTo::Step {
        return Ok(vec![None; tasks]);
    }
    let step_cpus = StepCpus::new(allocation, host_cpus)?;
    let sets = bind.map_or(&[][..], |bind| &bind.sets);
    let mut bindings = Vec::new();
    for local in 0..tasks {
        let listed = sets.get(local % sets.len().max(1)).cloned().unwrap_or_default();
        let count = cpus_per_task.map_or(step_cpus.all.len() / tasks, |count| count as usize);
        let cpus = step_cpus.bind(to, part(&step_cpus.all, local, count), &listed);
        if cpus.is_empty() {
            let available = step_cpus.all.iter().copied().collect();
            return Err(Error::Binding { asked: listed, node: allocation.node.clone(), available });
        }
        bindings.push(Some(cpus));
    }
    Ok(bindings)
}

/// The step's CPUs on this node, by the host's numbers.
struct StepCpus {
    all: Vec<u32>,
    /// A node may claim more CPUs than its host has. These are then the host's, which the node's are folded onto.
    folded_onto: Option<Vec<u32>>,
}

impl StepCpus {
    fn new(allocation: &NodeAllocation, host_cpus: &[u32]) -> Result<Self, Error> {
        let folded_onto = if host_cpus.is_empty() { Some(allowed()?) } else { None };
        let all = fold(&allocation.cpus, folded_onto.as_deref().unwrap_or(host_cpus));
        Ok(Self { all, folded_onto })
    }

    /// One task's CPUs, sorted. `own` is its even part of the step's, and `listed` its item of a map or mask.
    fn bind(&self, to: BindTo, own: Vec<u32>, listed: &IndexSet) -> Vec<u32> {
        let core = |cpu| topology(cpu, "thread_siblings_list").unwrap_or_else(|| cpu.to_string());
        let mut cpus = match to {
            BindTo::Step => self.all.clone(),
            BindTo::Threads => own,
            BindTo::Cores => self.widen(&own, core),
            BindTo::Sockets => self.widen(&own, |cpu| topology(cpu, "physical_package_id")),
            BindTo::NumaNodes => self.widen(&own, numa_node),
            BindTo::ListedCpus => match &self.folded_onto {
                Some(host) => fold(listed, host),
                None => listed.iter().filter(|cpu| self.all.contains(cpu)).collect(),
            },
            BindTo::ListedNumaNodes => {
                self.all.iter().copied().filter(|&cpu| listed.contains(numa_node(cpu))).collect()
            }
        };
        cpus.sort_unstable();
        cpus.dedup();
        cpus
    }

    /// Those of the step's CPUs that share a core, socket or NUMA node with one of `own`.
    fn widen<Domain: PartialEq>(&self, own: &[u32], domain_of: impl Fn(u32) -> Domain) -> Vec<u32> {
        let domains: Vec<_> = own.iter().map(|&cpu| domain_of(cpu)).collect();
        self.all.iter().copied().filter(|&cpu| domains.contains(&domain_of(cpu))).collect()
    }
}

fn fold(cpus: &IndexSet, host: &[u32]) -> Vec<u32> {
    cpus.iter().filter_map(|cpu| host.get(cpu as usize % host.len().max(1)).copied()).collect()
}

/// `each` of them, and at least one, starting again when they run out.
fn part(all: &[u32], position: usize, each: usize) -> Vec<u32> {
    let each = each.clamp(1, all.len().max(1));
    all.iter().copied().cycle().skip(position * each % all.len().max(1)).take(each).collect()
}

fn allowed() -> Result<Vec<u32>, Error> {
    let set = sched_getaffinity(None).doing("find this node's CPUs")?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as u32).collect())
}

fn topology(cpu: u32, file: &str) -> Option<String> {
    fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}")).ok()
}

fn numa_node(cpu: u32) -> u32 {
    let mut entries = fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).into_iter().flatten().flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()).unwrap_or(0)
}

/// `None` if one of them is past what the system call's set can hold; the job's cgroup still confines the task.
pub fn cpu_set(cpus: &[u32]) -> Option<CpuSet> {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        if cpu as usize >= CpuSet::MAX_CPU {
            return None;
        }
        set.set(cpu as usize);
    }
    Some(set)
}

/// `0x1F`, as Slurm shows a binding.
pub fn mask(cpus: &[u32]) -> String {
    let digit = |place| cpus.iter().filter(|&&cpu| cpu / 4 == place).fold(0, |digit, cpu| digit | 1 << (cpu % 4));
    let places = (0..=cpus.iter().max().map_or(0, |last| last / 4)).rev();
    places.fold("0x".to_owned(), |mask, place| format!("{mask}{:X}", digit(place)))
}

/// The binding of a step that names none and has this many tasks on the node: as it or its job counted GPUs by tasks.
pub fn implied_gpu_bind(step: &Resources, job: &Resources, tasks: usize) -> GpuBind {
    let of = |asked: &Resources| GpuBind {
        gpus_per_task: asked.devices_per(GresScope::Task, GPU),
        tasks_per_gpu: asked.tasks_per_gpu,
        ..GpuBind::default()
    };
    let own = of(step);
    // A step that names several GPUs for a lone task means it to have them all.
    let is_lone = tasks == 1 && step.gres.iter().any(|request| request.gres.name == GPU);
    if own != GpuBind::default() || is_lone { own } else { of(job) }
}

/// The GPUs that task `local` of the node is shown.
pub fn gpus(bind: &GpuBind, held: &IndexSet, local: usize) -> IndexSet {
    let held: Vec<u32> = held.iter().collect();
    let chosen = match bind {
        GpuBind { gpus_per_task: Some(each), .. } => part(&held, local, *each as usize),
        GpuBind { tasks_per_gpu: Some(tasks), .. } => part(&held, local / (*tasks as usize).max(1), 1),
        GpuBind { sets, .. } if !sets.is_empty() => {
            sets[local % sets.len()].iter().flat_map(|position| part(&held, position as usize, 1)).collect()
        }
        _ => held,
    };
    chosen.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use model::{Gres, GresRequest};

    use super::*;

    fn bound(bind: Option<(BindTo, &[u32])>, tasks: usize, each: Option<u32>) -> Result<Vec<Vec<u32>>, Error> {
        let allocation =
            NodeAllocation { node: "n1".into(), cpus: IndexSet::counted(2, 4), ..NodeAllocation::default() };
        let bind = bind.map(|(to, listed)| CpuBind {
            to,
            sets: listed.iter().copied().map(IndexSet::single).collect(),
            ..CpuBind::default()
        });
        Ok(cpus(&allocation, &[0, 8, 1, 9, 2, 10], bind.as_ref(), tasks, each)?.into_iter().flatten().collect())
    }

    #[test]
    fn tasks_share_the_steps_cpus_unless_they_are_bound() {
        assert_eq!(bound(None, 1, None).unwrap(), [[1, 2, 9, 10]]);
        assert_eq!(bound(Some((BindTo::Threads, &[])), 2, None).unwrap(), [[1, 9], [2, 10]]);
        assert_eq!(bound(Some((BindTo::Threads, &[])), 2, Some(1)).unwrap(), [[1], [9]]);
        assert_eq!(bound(Some((BindTo::Threads, &[])), 5, None).unwrap(), [[1], [9], [2], [10], [1]]);
        assert_eq!(mask(&[1, 9, 10]), "0x602");
    }

    #[test]
    fn a_listed_cpu_must_be_the_steps_own() {
        assert_eq!(bound(Some((BindTo::ListedCpus, &[10, 1])), 3, None).unwrap(), [[10], [1], [10]]);
        let refusal = bound(Some((BindTo::ListedCpus, &[8])), 1, None).unwrap_err().to_string();
        assert_eq!(refusal, "--cpu-bind puts a task on 8, but the step's CPUs on n1 are 1-2,9-10");
    }

    #[test]
    fn gpus_asked_for_per_task_are_shown_per_task_unless_unbound() {
        let held = IndexSet::counted(4, 4);
        let asked = |count, per| {
            let gres = Gres { name: GPU.into(), kind: None, count };
            Resources { gres: vec![GresRequest { gres, per }], ..Resources::default() }
        };
        let job = asked(2, GresScope::Task);
        let shown = |step, tasks| gpus(&implied_gpu_bind(&step, &job, tasks), &held, tasks - 1).to_string();
        assert_eq!(shown(Resources::default(), 2), "6-7");
        assert_eq!(shown(asked(4, GresScope::Node), 2), "6-7");
        assert_eq!(shown(asked(4, GresScope::Node), 1), "4-7");
        assert_eq!(shown(asked(1, GresScope::Task), 2), "5");
        assert_eq!(shown(Resources { tasks_per_gpu: Some(2), ..asked(2, GresScope::Job) }, 4), "5");
        assert_eq!(gpus(&GpuBind::default(), &held, 1), held);
    }
}
