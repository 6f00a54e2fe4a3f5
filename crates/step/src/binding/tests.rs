use model::CpuDistribution::{Block, Cyclic, FullCyclic};
use model::grammar::gres::{self, GPU, SHARD};
use model::{CpuBind, Device, GpuBind, GresAllocation, GresRequest, GresScope, Inventory, NodeAllocation, Resources};
use proptest::prelude::*;

use super::*;

/// A step with all of a node of two sockets, each with four cores of two threads and with two GPUs.
struct Step {
    inventory: Inventory,
    host_cpus: Vec<u32>,
    allocation: NodeAllocation,
    tasks: usize,
    step: Resources,
    job: Resources,
    is_own_job: bool,
    cpu_bind: Option<CpuBind>,
    gpu_bind: Option<GpuBind>,
}

fn step(tasks: usize, cpus_per_task: Option<u32>) -> Step {
    let gpu =
        |index| Device { name: GPU.into(), index, cpus: IndexSet::counted(index / 2 * 8, 8), ..Device::default() };
    let inventory = Inventory {
        cpus: 16,
        sockets: 2,
        cores_per_socket: 4,
        threads_per_core: 2,
        gres: gres::list("gpu:4,shard:8").unwrap(),
        devices: (0..4).map(gpu).collect(),
        ..Inventory::default()
    };
    let allocation = NodeAllocation { node: "n1".into(), cpus: IndexSet::counted(0, 16), ..NodeAllocation::default() };
    let step = Resources { cpus_per_task, ..Resources::default() };
    Step {
        inventory,
        host_cpus: Vec::new(),
        allocation,
        tasks,
        step,
        job: Resources::default(),
        is_own_job: false,
        cpu_bind: None,
        gpu_bind: None,
    }
}

fn asking(text: &str, per: GresScope) -> Vec<GresRequest> {
    vec![GresRequest { gres: text.parse().unwrap(), per }]
}

impl Step {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn bound(self, to: BindTo) -> Self {
        self.with(|step| step.cpu_bind = Some(CpuBind { to, type_word: "named".into(), ..CpuBind::default() }))
    }

    fn listing(self, to: BindTo, listed: &[u32]) -> Self {
        let sets = listed.iter().copied().map(IndexSet::single).collect();
        self.bound(to).with(|step| step.cpu_bind.as_mut().unwrap().sets = sets)
    }

    fn holding(self, name: &str, indices: &[u32]) -> Self {
        let held = GresAllocation { name: name.into(), kind: None, indices: indices.iter().copied().collect() };
        self.with(|step| step.allocation.gres.push(held))
    }

    fn request(&self) -> Request<'_> {
        Request {
            inventory: &self.inventory,
            host_cpus: &self.host_cpus,
            allocation: &self.allocation,
            tasks: self.tasks,
            step: &self.step,
            job: &self.job,
            is_own_job: self.is_own_job,
            cpu_bind: self.cpu_bind.as_ref(),
            gpu_bind: self.gpu_bind.as_ref(),
        }
    }

    fn shown(&self, of: fn(&TaskBinding) -> String) -> String {
        match lay_out(&self.request()) {
            Ok(layout) => layout.tasks.iter().map(of).collect::<Vec<_>>().join(" "),
            Err(error) => error.to_string(),
        }
    }

    fn cpus(&self) -> String {
        self.shown(|task| task.cpus.to_string())
    }

    fn gpus(&self) -> String {
        self.shown(|task| task.gpus.to_string())
    }
}

#[test]
fn tasks_that_add_up_to_the_threads_cores_or_sockets_are_bound_to_those() {
    assert_eq!(step(4, Some(4)).cpus(), "0-3 8-11 4-7 12-15");
    assert_eq!(step(8, None).cpus(), "0-1 8-9 2-3 10-11 4-5 12-13 6-7 14-15");
    assert_eq!(step(4, Some(2)).cpus(), "0-3 8-11 4-7 12-15");
    assert_eq!(step(2, None).with(|it| it.step.hardware.socket_distribution = Some(Block)).cpus(), "0-7 8-15");
    assert_eq!(step(3, None).cpus(), "0-15 0-15 0-15");
    assert_eq!(step(2, None).bound(BindTo::Step).cpus(), "0-15 0-15");
}

#[test]
fn the_second_level_of_the_distribution_takes_cpus_from_sockets() {
    let dealt = |how| {
        let step = step(4, Some(2)).with(|it| it.job.hardware.threads_per_core = Some(1));
        step.with(|it| it.step.hardware.socket_distribution = how).cpus()
    };
    assert_eq!(dealt(Some(Block)), "0,2 4,6 8,10 12,14");
    assert_eq!(dealt(Some(Cyclic)), "0,2 8,10 4,6 12,14");
    assert_eq!(dealt(Some(FullCyclic)), "0,8 2,10 4,12 6,14");
    assert_eq!(dealt(None), dealt(Some(Cyclic)));
}

#[test]
fn the_third_level_takes_them_from_cores() {
    let dealt = |each, how| {
        let mut step = step(3, Some(each)).bound(BindTo::Threads);
        step.step.hardware.socket_distribution = Some(Block);
        step.step.hardware.core_distribution = how;
        step.cpus()
    };
    assert_eq!([dealt(1, None), dealt(1, Some(Cyclic))], ["0 1 2", "0 2 4"]);
    assert_eq!([dealt(2, Some(Cyclic)), dealt(2, Some(FullCyclic))], ["0-1 2-3 4-5", "0,2 4,6 1,3"]);
}

#[test]
fn a_cyclic_task_passes_over_a_socket_that_it_would_not_fit_in() {
    let step = step(2, Some(4)).with(|it| it.allocation.cpus = IndexSet::counted(6, 10));
    assert_eq!(step.bound(BindTo::Threads).cpus(), "8-11 12-15");
}

#[test]
fn a_task_is_widened_to_whole_cores_sockets_or_domains() {
    assert_eq!(step(4, Some(3)).bound(BindTo::Cores).cpus(), "0-3 8-11 4-7 12-15");
    assert_eq!(step(3, None).bound(BindTo::Sockets).cpus(), "0-7 8-15 0-7");
    let quarters = |it: &mut Step| it.inventory.numa_domains = (0..4).map(|at| IndexSet::counted(at * 4, 4)).collect();
    assert_eq!(step(3, Some(4)).with(quarters).bound(BindTo::NumaNodes).cpus(), "0-3 8-11 4-7");
    let by_rank = |it: &mut Step| it.cpu_bind.as_mut().unwrap().by_rank = true;
    assert_eq!(step(3, None).with(quarters).bound(BindTo::NumaNodes).with(by_rank).cpus(), "0-3 4-7 8-11");
    assert_eq!(step(3, None).bound(BindTo::Threads).with(by_rank).cpus(), "0 1 2");
}

#[test]
fn counts_of_tasks_for_each_core_and_socket_bind_and_are_kept() {
    let block = |tasks| step(tasks, None).with(|it| it.step.hardware.socket_distribution = Some(Block));
    assert_eq!(block(3).with(|it| it.step.hardware.tasks_per_core = Some(1)).cpus(), "0-1 2-3 4-5");
    assert_eq!(block(3).with(|it| it.step.hardware.tasks_per_core = Some(2)).cpus(), "0 1 2");
    assert_eq!(block(4).with(|it| it.job.hardware.tasks_per_socket = Some(2)).cpus(), "0-7 0-7 8-15 8-15");
}

#[test]
fn a_script_and_a_lone_task_keep_one_thread_of_every_core() {
    let lone = step(1, None).with(|it| it.job.hardware.threads_per_core = Some(1));
    assert_eq!(lone.cpus(), "0,2,4,6,8,10,12,14");
    assert_eq!(lay_out_script(&lone.request()).tasks[0].cpus.to_string(), lone.cpus());
    let counted = lone.with(|it| it.step.cpus_per_task = Some(2));
    assert_eq!(counted.cpus(), "0,2,4,6,8,10,12,14");
    assert_eq!(counted.with(|it| it.is_own_job = true).cpus(), "0,2");
}

#[test]
fn a_listed_cpu_or_domain_must_be_the_steps_own() {
    let on_host = |it: &mut Step| {
        it.host_cpus = (0..8).flat_map(|core| [core, core + 8]).collect();
        it.allocation.cpus = IndexSet::counted(2, 4);
    };
    let listed = |to, listed: &[u32]| step(3, None).with(on_host).listing(to, listed).cpus();
    assert_eq!(listed(BindTo::ListedCpus, &[10, 1]), "5 2 5");
    assert_eq!(listed(BindTo::ListedCpus, &[8]), "--cpu-bind puts a task on 8, but the step's CPUs on n1 are 1-2,9-10");
    assert_eq!(listed(BindTo::ListedNumaNodes, &[0]), "2-5 2-5 2-5");
    assert!(listed(BindTo::ListedNumaNodes, &[1]).ends_with("domain 1, but the step's CPUs on n1 are in 0"));
}

#[test]
fn a_task_with_gpus_of_its_own_gets_cpus_beside_them() {
    let own =
        |each| step(4, each).holding(GPU, &[0, 1, 2, 3]).with(|it| it.job.gres = asking("gpu:1", GresScope::Task));
    assert_eq!([own(Some(4)).cpus(), own(Some(4)).gpus()], ["0-3 4-7 8-11 12-15", "0 1 2 3"]);
    assert_eq!(own(None).cpus(), "0-7 0-7 8-15 8-15");
    assert_eq!(own(None).with(|it| it.job.cpus_per_gpu = Some(4)).cpus(), "0-3 4-7 8-11 12-15");
    let named = own(Some(4)).with(|it| it.step.hardware.socket_distribution = Some(Cyclic));
    assert_eq!([named.cpus(), named.gpus()], ["0-3 8-11 4-7 12-15", "0 2 1 3"]);
    let mapped = GpuBind { sets: [3, 2, 1, 0].map(IndexSet::single).into(), ..GpuBind::default() };
    assert_eq!(own(Some(4)).with(|it| it.gpu_bind = Some(mapped)).cpus(), "8-11 12-15 0-3 4-7");
}

#[test]
fn closest_shows_the_gpus_beside_a_tasks_cpus_or_else_all() {
    let closest = GpuBind { closest: true, only_verbose: true, ..GpuBind::default() };
    let shown =
        |gpus: &[u32]| step(4, Some(4)).holding(GPU, gpus).with(|it| it.gpu_bind = Some(closest.clone())).gpus();
    assert_eq!(shown(&[0, 1, 2, 3]), "0-1 2-3 0-1 2-3");
    assert_eq!(shown(&[2, 3]), "2-3 2-3 2-3 2-3");
}

#[test]
fn gpus_that_are_counted_by_tasks_are_shown_by_tasks_unless_unbound() {
    let shown = |tasks, change: &dyn Fn(&mut Step)| {
        let of_job = |it: &mut Step| it.job.gres = asking("gpu:2", GresScope::Task);
        step(tasks, None).holding(GPU, &[0, 1, 2, 3]).with(of_job).with(change).gpus()
    };
    assert_eq!(shown(2, &|_| {}), "0-1 2-3");
    assert_eq!(shown(3, &|_| {}), "0-1 2-3 0-1");
    assert_eq!(shown(1, &|it| it.step.gres = asking("gpu:4", GresScope::Node)), "0-3");
    assert_eq!(shown(2, &|it| it.step.gres = asking("gpu:1", GresScope::Task)), "0 2");
    assert_eq!(shown(8, &|it| it.step.tasks_per_gpu = Some(2)), "0 0 1 1 2 2 3 3");
    assert_eq!(shown(2, &|it| it.gpu_bind = Some(GpuBind::default())), "0-3 0-3");
}

#[test]
fn a_task_is_shown_the_gpus_that_its_shards_lie_on() {
    let shards = || step(3, None).holding(SHARD, &[2, 3, 6]);
    assert_eq!(shards().gpus(), "1,3 1,3 1,3");
    assert_eq!(shards().with(|it| it.job.gres = asking("shard:1", GresScope::Task)).gpus(), "1 1 3");
    let apart = step(2, None).holding(SHARD, &[2, 3, 6]).with(|it| it.job.hardware.one_task_per_gpu = true);
    assert_eq!(apart.gpus(), "1 3");
}

#[test]
fn memory_comes_from_the_domains_of_the_cpus_the_rank_or_the_list() {
    let domains = step(1, None).inventory.domains();
    let chosen = |to, prefer, local| {
        let bind = MemoryBind {
            to,
            prefer,
            sets: vec![IndexSet::single(1), IndexSet::counted(0, 2)],
            ..MemoryBind::default()
        };
        memory_domains(&bind, &domains, local, &IndexSet::counted(6, 4)).to_string()
    };
    assert_eq!([chosen(MemoryBindTo::Local, false, 0), chosen(MemoryBindTo::Local, true, 0)], ["0-1", "0"]);
    assert_eq!([0, 1, 2].map(|local| chosen(MemoryBindTo::Rank, false, local)), ["0", "1", "0"]);
    assert_eq!([0, 1, 2].map(|local| chosen(MemoryBindTo::Listed, false, local)), ["1", "0-1", "1"]);
    assert_eq!(chosen(MemoryBindTo::Anywhere, false, 0), "");
    assert_eq!(mask(&[1, 9, 10].into_iter().collect()), "0x602");
}

proptest! {
    #![proptest_config(model::seeded!(256))]

    #[test]
    fn every_task_gets_its_count_of_usable_threads_and_shares_none_while_any_are_free(
        cores in prop::collection::btree_set(0..8_u32, 1..=8),
        threads in 1..=2_u32,
        tasks in 1..20_usize,
        each in 1..6_u32,
        levels in prop::array::uniform2(prop::option::of(prop::sample::select(&[Block, Cyclic, FullCyclic][..]))),
        has_gpus: bool,
    ) {
        let mut step = step(tasks, Some(each)).bound(BindTo::Threads).holding(GPU, if has_gpus { &[0, 3] } else { &[] });
        step.job.gres = asking("gpu:1", GresScope::Task);
        step.allocation.cpus = cores.iter().flat_map(|core| [core * 2, core * 2 + 1]).collect();
        step.step.hardware.threads_per_core = Some(threads);
        [step.step.hardware.socket_distribution, step.step.hardware.core_distribution] = levels;
        let usable = cores.len() as u32 * threads;
        let mut used = IndexSet::default();
        for task in lay_out(&step.request()).unwrap().tasks {
            prop_assert_eq!(task.cpus.count(), each.min(usable));
            prop_assert!(task.cpus.iter().all(|cpu| cores.contains(&(cpu / 2)) && cpu % 2 < threads));
            prop_assert_eq!(task.gpus.count(), u32::from(has_gpus));
            used.add(&task.cpus);
        }
        prop_assert_eq!(used.count(), usable.min(tasks as u32 * each));
    }
}
