//! Each task's CPUs: as `--cpu-bind` names them, as other options imply them, or as the counts suggest.

use model::{BindTo, CpuBind, CpuDistribution, IndexSet};

use super::deal::{Dealer, Rules};
use super::request::{Request, first_of_each, listed_for};
use crate::error::Error;

/// By local id. `beside` has the CPUs nearest to each task's own GPUs, or is empty.
pub fn bind(request: &Request<'_>, beside: &[IndexSet]) -> Result<Vec<IndexSet>, Error> {
    let usable = request.usable_cpus();
    let Some(bind) = named(request) else {
        return Ok(match implied(request) {
            Some(to) => dealt(request, &usable, &usable, to, beside),
            None => automatic(request, &usable, beside),
        });
    };
    let locals = 0..request.tasks;
    match bind.to {
        BindTo::Step => Ok(vec![usable; request.tasks]),
        BindTo::ListedCpus => locals.map(|local| listed_cpus(request, &listed_for(&bind.sets, local))).collect(),
        BindTo::ListedNumaNodes => {
            locals.map(|local| listed_domains(request, &usable, &listed_for(&bind.sets, local))).collect()
        }
        BindTo::NumaNodes if bind.by_rank => {
            let mut domains = Vec::from_iter(request.inventory.domains().iter().map(|cpus| cpus.intersection(&usable)));
            domains.retain(|cpus| !cpus.is_empty());
            Ok(locals.map(|local| domains.get(local % domains.len().max(1)).unwrap_or(&usable).clone()).collect())
        }
        to => Ok(dealt(request, &usable, &usable, to, beside)),
    }
}

fn named<'a>(request: &Request<'a>) -> Option<&'a CpuBind> {
    request.cpu_bind.filter(|bind| bind.is_named())
}

/// The binding that options other than `--cpu-bind` ask for.
pub fn implied(request: &Request<'_>) -> Option<BindTo> {
    // Such a task is a threaded program or an MPI launcher's agent, which one task's CPUs would starve. A step that
    // counts its CPUs within a job has no others anyway.
    let is_alone = request.tasks == 1 && !(request.is_own_job && request.cpus_per_task().is_some());
    if named(request).is_some() || is_alone {
        return None;
    }
    let by_srun = request.cpu_bind.map(|bind| bind.to).filter(|to| *to != BindTo::Step);
    let by_threads = request.hardware(|asked| asked.threads_per_core).map(|_| BindTo::Threads);
    let by_cores = request.hardware(|asked| asked.tasks_per_core);
    let by_cores = by_cores.map(|tasks| if tasks == 1 { BindTo::Cores } else { BindTo::Threads });
    let by_sockets = request.hardware(|asked| asked.tasks_per_socket).map(|_| BindTo::Sockets);
    by_srun.or(by_threads).or(by_cores).or(by_sockets)
}

/// Tasks whose CPUs add up to the step's threads, cores or sockets get one of those for each CPU.
fn automatic(request: &Request<'_>, usable: &IndexSet, beside: &[IndexSet]) -> Vec<IndexSet> {
    if request.tasks == 1 {
        return vec![usable.clone()];
    }
    let grid = request.inventory.grid();
    let each = u64::from(request.cpus_per_task().unwrap_or(1));
    let levels = [
        (BindTo::Threads, usable.clone()),
        (BindTo::Cores, first_of_each(usable, 1, |cpu| grid.core_of(cpu))),
        (BindTo::Sockets, first_of_each(usable, 1, |cpu| grid.socket_of(cpu))),
    ];
    match levels.iter().find(|(_, units)| units.len() == each * request.tasks as u64) {
        Some((to, units)) => dealt(request, usable, units, *to, beside),
        None => beside_gpus(usable, beside, each).unwrap_or_else(|| vec![usable.clone(); request.tasks]),
    }
}

/// Keeps each task beside its own GPUs, unless that would crowd some CPUs or leave some without a task.
fn beside_gpus(usable: &IndexSet, beside: &[IndexSet], each: u64) -> Option<Vec<IndexSet>> {
    let near = Vec::from_iter(beside.iter().map(|cpus| cpus.intersection(usable)));
    let mut covered = IndexSet::default();
    for cpus in &near {
        let sharers = near.iter().filter(|other| *other == cpus).count() as u64;
        if cpus.len() < sharers * each {
            return None;
        }
        covered.add(cpus);
    }
    (!near.is_empty() && covered == *usable).then_some(near)
}

/// Deals out `pool`, and widens what each task gets to the `usable` CPUs of the same cores, sockets or NUMA domains.
fn dealt(request: &Request<'_>, usable: &IndexSet, pool: &IndexSet, to: BindTo, beside: &[IndexSet]) -> Vec<IndexSet> {
    let grid = request.inventory.grid();
    let by_rank = named(request).is_some_and(|bind| bind.by_rank).then_some(CpuDistribution::Block);
    // A step that names either level leaves its job's distribution behind.
    let levels = request.hardware(|asked| {
        Some([asked.socket_distribution, asked.core_distribution]).filter(|levels| *levels != [None; 2])
    });
    let [of_sockets, of_cores] = levels.unwrap_or_default().map(|level| by_rank.or(level));
    let over_sockets = of_sockets.unwrap_or(CpuDistribution::Cyclic);
    let rules = Rules {
        grid,
        over_sockets,
        over_cores: of_cores.unwrap_or(over_sockets),
        tasks_per_socket: request.hardware(|asked| asked.tasks_per_socket),
        tasks_per_core: request.hardware(|asked| asked.tasks_per_core).or((to == BindTo::Cores).then_some(1)),
    };
    // An order over sockets that the user has named stands, and the GPUs then follow the CPUs.
    let beside = if of_sockets.is_some() { &[] } else { beside };
    let domains = if to == BindTo::NumaNodes { request.inventory.domains() } else { Vec::new() };
    let part_of = |cpu: u32| match to {
        BindTo::Cores => Some(grid.core_of(cpu) as usize),
        BindTo::Sockets => Some(grid.socket_of(cpu) as usize),
        BindTo::NumaNodes => domains.iter().position(|cpus| cpus.contains(cpu)),
        _ => Some(cpu as usize),
    };
    let widened = |own: IndexSet| {
        let parts: std::collections::BTreeSet<_> = own.iter().map(part_of).collect();
        usable.iter().filter(|cpu| parts.contains(&part_of(*cpu))).collect()
    };
    let each = request.cpus_per_task().unwrap_or(1);
    let mut dealer = Dealer::new(pool, rules);
    (0..request.tasks).map(|local| widened(dealer.deal(each, beside.get(local)))).collect()
}

/// Those of the step's CPUs that are listed, by the numbers that the task's host has for them.
fn listed_cpus(request: &Request<'_>, listed: &IndexSet) -> Result<IndexSet, Error> {
    let on_host = |cpu: u32| request.host_cpus.get(cpu as usize).copied().unwrap_or(cpu);
    let all = &request.allocation.cpus;
    let cpus: IndexSet = all.iter().filter(|cpu| listed.contains(on_host(*cpu))).collect();
    if cpus.is_empty() {
        let available = all.iter().map(on_host).collect();
        return Err(Error::Binding { asked: listed.clone(), node: request.allocation.node.clone(), available });
    }
    Ok(cpus)
}

fn listed_domains(request: &Request<'_>, usable: &IndexSet, listed: &IndexSet) -> Result<IndexSet, Error> {
    let mut cpus = IndexSet::default();
    let mut available = IndexSet::default();
    for (id, domain) in (0..).zip(request.inventory.domains()).filter(|(_, domain)| domain.intersects(usable)) {
        available.insert(id);
        if listed.contains(id) {
            cpus.add(&domain.intersection(usable));
        }
    }
    if cpus.is_empty() {
        return Err(Error::DomainBinding { asked: listed.clone(), node: request.allocation.node.clone(), available });
    }
    Ok(cpus)
}
