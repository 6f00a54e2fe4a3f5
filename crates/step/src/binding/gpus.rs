//! Which of the step's GPUs each task is shown.

use model::grammar::gres::{GPU, SHARD};
use model::{GpuBind, GresScope, IndexSet, Inventory, Resources};

use super::request::{Request, listed_for};

/// How a node's tasks share the step's GPUs there.
pub enum Sharing {
    All,
    Closest,
    /// Each task has `each` GPUs, and each GPU has `sharers` tasks.
    Counted {
        each: usize,
        sharers: usize,
    },
    /// By local id.
    Listed(Vec<IndexSet>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    Beside,
    SameSocket,
    Far,
}

impl Sharing {
    pub fn of(request: &Request<'_>) -> Self {
        let held = held(request);
        if held.is_empty() {
            return Self::All;
        }
        let named = request.gpu_bind.filter(|bind| !bind.only_verbose).cloned();
        let counted = |each: u32, sharers: u32| Self::Counted {
            each: (each as usize).clamp(1, held.len()),
            sharers: (sharers as usize).max(1),
        };
        let locals = 0..request.tasks;
        match named.unwrap_or_else(|| implied(request)) {
            GpuBind { gpus_per_task: Some(each), .. } => counted(each, 1),
            GpuBind { tasks_per_gpu: Some(sharers), .. } => counted(1, sharers),
            GpuBind { shards_per_task: Some(each), .. } if !request.allocation.devices(SHARD).is_empty() => {
                Self::Listed(locals.map(|local| gpus_of_shards(request, local, each as usize)).collect())
            }
            GpuBind { sets, .. } if !sets.is_empty() => {
                let at = |position: u32| held[position as usize % held.len()];
                Self::Listed(locals.map(|local| listed_for(&sets, local).iter().map(at).collect()).collect())
            }
            _ if request.gpu_bind.is_some_and(|bind| bind.closest) => Self::Closest,
            _ => Self::All,
        }
    }

    /// The CPUs nearest to the GPUs that each task would get in order. Empty unless tasks have GPUs of their own.
    pub fn cpus_beside(&self, request: &Request<'_>) -> Vec<IndexSet> {
        let own = match self {
            Self::All | Self::Closest => return Vec::new(),
            Self::Counted { each, sharers } => deal(request, *each, *sharers, |_, _| Distance::Beside),
            Self::Listed(own) => own.clone(),
        };
        let beside = |gpus: &IndexSet| {
            let mut cpus = IndexSet::default();
            for gpu in gpus.iter() {
                let is_usable = |cpus: &IndexSet| cpus.intersects(&request.allocation.cpus);
                let nearest = neighbourhoods(request.inventory, gpu).into_iter().find(is_usable);
                cpus.add(nearest.as_ref().unwrap_or(&request.allocation.cpus));
            }
            cpus
        };
        own.iter().map(beside).collect()
    }

    /// By local id, for tasks that run on `cpus`.
    pub fn gpus(self, request: &Request<'_>, cpus: &[IndexSet]) -> Vec<IndexSet> {
        let held = held(request);
        let distance = |local: usize, gpu: u32| match neighbourhoods(request.inventory, gpu) {
            [beside, _] if beside.is_empty() || beside.intersects(&cpus[local]) => Distance::Beside,
            [_, sockets] if sockets.intersects(&cpus[local]) => Distance::SameSocket,
            _ => Distance::Far,
        };
        let closest = |local: usize| {
            let least = held.iter().map(|gpu| distance(local, *gpu)).min();
            held.iter().copied().filter(|gpu| Some(distance(local, *gpu)) == least).collect()
        };
        match self {
            Self::All => vec![held.iter().copied().collect(); request.tasks],
            Self::Closest => (0..request.tasks).map(closest).collect(),
            Self::Counted { each, sharers } => deal(request, each, sharers, distance),
            Self::Listed(own) => own,
        }
    }
}

fn held(request: &Request<'_>) -> Vec<u32> {
    request.inventory.gpus_used_by(request.allocation).iter().collect()
}

/// The binding of a step that names none: as it or its job counted GPUs or shards by tasks.
fn implied(request: &Request<'_>) -> GpuBind {
    let has_shards = !request.allocation.devices(SHARD).is_empty();
    let of = |asked: &Resources| GpuBind {
        gpus_per_task: asked
            .devices_per(GresScope::Task, GPU)
            .or((has_shards && asked.hardware.one_task_per_gpu).then_some(1)),
        tasks_per_gpu: asked.tasks_per_gpu,
        shards_per_task: asked.devices_per(GresScope::Task, SHARD),
        ..GpuBind::default()
    };
    let own = of(request.step);
    // A step that names several GPUs for a lone task means it to have them all.
    let names_gpus = request.step.gres.iter().any(|asked| [GPU, SHARD].contains(&asked.gres.name.as_str()));
    if own != GpuBind::default() || (request.tasks == 1 && names_gpus) { own } else { of(request.job) }
}

/// The GPUs that a task's shards lie on, where each task has the next `each` of the step's.
fn gpus_of_shards(request: &Request<'_>, local: usize, each: usize) -> IndexSet {
    let all = request.allocation.devices(SHARD);
    let count = all.count().max(1) as usize;
    let own: IndexSet = all.iter().cycle().skip(local.saturating_mul(each) % count).take(each.min(count)).collect();
    held(request).into_iter().filter(|gpu| request.inventory.shards_of(*gpu).intersects(&own)).collect()
}

/// A GPU's nearest CPUs, and all of the CPUs of their sockets. Both are empty where all CPUs are equally near.
fn neighbourhoods(inventory: &Inventory, gpu: u32) -> [IndexSet; 2] {
    let beside = inventory.device(GPU, gpu).map(|device| device.cpus.clone()).unwrap_or_default();
    let grid = inventory.grid();
    let mut whole_sockets = IndexSet::default();
    for socket in beside.iter().map(|cpu| grid.socket_of(cpu)).collect::<IndexSet>().iter() {
        whole_sockets.add(&grid.cpus_of_socket(socket));
    }
    [beside, whole_sockets]
}

/// Every task takes near GPUs before any takes a far one. Where the GPUs run out, they are dealt again.
fn deal(
    request: &Request<'_>,
    each: usize,
    sharers: usize,
    distance: impl Fn(usize, u32) -> Distance,
) -> Vec<IndexSet> {
    let held = held(request);
    let mut own = vec![IndexSet::default(); request.tasks];
    let locals = Vec::from_iter(0..request.tasks);
    for round in locals.chunks((held.len().saturating_mul(sharers) / each).max(1)) {
        let mut room = vec![sharers; held.len()];
        for furthest in [Distance::Beside, Distance::SameSocket, Distance::Far] {
            for &local in round {
                for (&gpu, room) in held.iter().zip(&mut room) {
                    let lacks = (own[local].count() as usize) < each && !own[local].contains(gpu);
                    if lacks && *room > 0 && distance(local, gpu) <= furthest {
                        own[local].insert(gpu);
                        *room -= 1;
                    }
                }
            }
        }
    }
    own
}
