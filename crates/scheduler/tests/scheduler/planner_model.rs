//! The planner beside a model of it that is slow and plain: it has no index, skips no job, and tries every set of nodes.

use std::collections::BTreeMap;

use model::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use stokehold_scheduler::{Command, Report};

use crate::associations::{account, user};
use crate::cluster::{ALICE, BOB, Cluster, node_spec};

const CAROL: Uid = Uid(1002);
const LICENSES: i64 = 2;
/// Alice's account has limits on jobs and CPUs, Bob's has one on nodes, and Carol's has none.
const ALICES_JOBS: usize = 3;
const ALICES_CPUS: i64 = 7;
const BOBS_NODES: usize = 2;

#[derive(Clone, Copy, Debug)]
struct Machine {
    cpus: i64,
    feature: &'static str,
}

#[derive(Clone, Debug)]
struct Request {
    owner: Uid,
    nodes: usize,
    /// On each node.
    cpus: i64,
    /// On each node, in thousands of megabytes, of the four that a node has.
    memory: i64,
    minutes: i64,
    node: Option<usize>,
    feature: Option<&'static str>,
    licenses: i64,
    tasks: u32,
}

impl Request {
    fn words(&self) -> String {
        let Self { nodes, cpus, memory, minutes, licenses, .. } = self;
        let mut words = format!("N={nodes} c={cpus} mem={memory}000 t={minutes} L=matlab:{licenses}");
        if let Some(node) = self.node {
            words += &format!(" w=node{}", node + 1);
        }
        if let Some(feature) = self.feature {
            words += &format!(" C={feature}");
        }
        if self.tasks > 1 {
            words += &format!(" a=1-{}", self.tasks);
        }
        words
    }

    fn stands_in_the_way_of(&self, other: &Self) -> bool {
        (self.node.is_none() || self.node == other.node) && (self.feature.is_none() || self.feature == other.feature)
    }
}

#[derive(Clone, Debug)]
struct Task {
    label: String,
    request: Request,
}

#[derive(Clone)]
struct Running {
    task: Task,
    nodes: Vec<usize>,
    started: i64,
}

impl Running {
    fn end(&self) -> i64 {
        self.started + self.task.request.minutes * 60
    }
}

/// A job that did not fit, as it will run from the start that it is promised.
struct Promised {
    run: Running,
    lacks_licenses: bool,
}

struct Model {
    machines: Vec<Machine>,
    backfill: Backfill,
    now: i64,
    pending: Vec<Task>,
    running: Vec<Running>,
    /// In seconds, the latest last.
    runs: BTreeMap<Uid, Vec<i64>>,
}

/// Every choice of so many of the items, those with the earliest items first.
fn choices(items: &[usize], count: usize) -> Vec<Vec<usize>> {
    if count == 0 {
        return vec![Vec::new()];
    }
    let mut all = Vec::new();
    for (position, item) in items.iter().enumerate() {
        for rest in choices(&items[position + 1..], count - 1) {
            all.push([vec![*item], rest].concat());
        }
    }
    all
}

fn licenses_of(runs: &[&Running]) -> i64 {
    runs.iter().map(|run| run.task.request.licenses).sum()
}

impl Model {
    fn fits_beside(&self, request: &Request, nodes: &[usize], others: &[&Running]) -> bool {
        let fits_on = |node: &usize| {
            let there = || others.iter().filter(|run| run.nodes.contains(node)).map(|run| &run.task.request);
            there().map(|other| other.cpus).sum::<i64>() + request.cpus <= self.machines[*node].cpus
                && there().map(|other| other.memory).sum::<i64>() + request.memory <= 4
        };
        nodes.iter().all(fits_on) && (request.licenses == 0 || licenses_of(others) + request.licenses <= LICENSES)
    }

    fn is_within_limits(&self, request: &Request, nodes: &[usize]) -> bool {
        let own = Vec::from_iter(self.running.iter().filter(|run| run.task.request.owner == request.owner));
        let cpus = |request: &Request| request.cpus * request.nodes as i64;
        match request.owner {
            ALICE => {
                let used: i64 = own.iter().map(|run| cpus(&run.task.request)).sum();
                own.len() < ALICES_JOBS && used + cpus(request) <= ALICES_CPUS
            }
            BOB => {
                let all = own.iter().flat_map(|run| &run.nodes).chain(nodes);
                std::collections::BTreeSet::from_iter(all).len() <= BOBS_NODES
            }
            _ => true,
        }
    }

    fn node_sets(&self, request: &Request, order: &[usize]) -> Vec<Vec<usize>> {
        let suits = |node: &usize| request.feature.is_none_or(|feature| self.machines[*node].feature == feature);
        let mut sets = choices(order, request.nodes);
        sets.retain(|set| set.iter().all(suits) && request.node.is_none_or(|node| set.contains(&node)));
        sets
    }

    /// Nodes in use come before idle ones.
    fn sets_free_now(&self, request: &Request) -> Vec<Vec<usize>> {
        let mut order = Vec::from_iter(0..self.machines.len());
        order.sort_by_key(|node| !self.running.iter().any(|run| run.nodes.contains(node)));
        let mut sets = self.node_sets(request, &order);
        sets.retain(|set| self.fits_beside(request, set, &Vec::from_iter(&self.running)));
        sets
    }

    fn running_after(&self, time: i64) -> Vec<&Running> {
        self.running.iter().filter(|run| run.end() > time).collect()
    }

    fn delays(&self, request: &Request, nodes: &[usize], promise: &Running) -> bool {
        let task = Task { label: String::new(), request: request.clone() };
        let new = Running { task, nodes: nodes.to_vec(), started: self.now };
        let mut others = self.running_after(promise.started);
        others.push(&new);
        new.end() > promise.started && !self.fits_beside(&promise.task.request, &promise.nodes, &others)
    }

    fn place(&self, request: &Request, promises: &[Promised]) -> Option<Vec<usize>> {
        self.sets_free_now(request).into_iter().find(|set| {
            self.is_within_limits(request, set) && !promises.iter().any(|each| self.delays(request, set, &each.run))
        })
    }

    fn is_behind(request: &Request, promises: &[Promised]) -> bool {
        promises.iter().any(|ahead| {
            ahead.run.task.request.stands_in_the_way_of(request) && (!ahead.lacks_licenses || request.licenses > 0)
        })
    }

    /// None for a job that waits for a limit.
    fn promise(&self, task: &Task) -> Option<Promised> {
        let request = &task.request;
        if !self.sets_free_now(request).is_empty() {
            return None;
        }
        let mut times = Vec::from_iter(self.running.iter().map(|run| run.end().max(self.now)));
        times.sort();
        let sets = self.node_sets(request, &Vec::from_iter(0..self.machines.len()));
        let run = times.into_iter().find_map(|started| {
            let others = self.running_after(started);
            let nodes = sets
                .iter()
                .find(|set| self.fits_beside(request, set, &others) && self.is_within_limits(request, set))?;
            Some(Running { task: task.clone(), nodes: nodes.clone(), started })
        })?;
        let lacks_licenses = licenses_of(&Vec::from_iter(&self.running)) + request.licenses > LICENSES;
        Some(Promised { run, lacks_licenses })
    }

    fn try_to_start(&mut self, task: &Task, promises: &[Promised]) {
        if let Some(mut nodes) = self.place(&task.request, promises) {
            nodes.sort();
            self.pending.retain(|other| other.label != task.label);
            self.running.push(Running { task: task.clone(), nodes, started: self.now });
        }
    }

    fn is_pending(&self, task: &Task) -> bool {
        self.pending.iter().any(|other| other.label == task.label)
    }

    fn likely_seconds(&self, request: &Request) -> i64 {
        let last_two = Vec::from_iter(self.runs.get(&request.owner).into_iter().flatten().rev().take(2).copied());
        let mean = last_two.iter().sum::<i64>().checked_div(last_two.len() as i64);
        mean.unwrap_or(i64::MAX).min(request.minutes * 60)
    }

    fn cycle(&mut self) {
        let mut promises = Vec::new();
        for task in self.pending.clone() {
            let request = &task.request;
            let is_behind = Self::is_behind(request, &promises);
            if !self.is_pending(&task) || (is_behind && self.backfill == Backfill::Off) {
                continue;
            }
            if is_behind && self.backfill == Backfill::Shortest && self.place(request, &promises).is_some() {
                let mut passing = self.pending.clone();
                passing.retain(|other| Self::is_behind(&other.request, &promises));
                passing.sort_by_key(|other| self.likely_seconds(&other.request));
                for other in passing {
                    self.try_to_start(&other, &promises);
                }
            } else {
                self.try_to_start(&task, &promises);
            }
            let is_first_for_licenses =
                request.licenses > 0 && promises.iter().all(|ahead: &Promised| ahead.run.task.request.licenses == 0);
            if self.is_pending(&task) && (!is_behind || is_first_for_licenses) {
                promises.extend(self.promise(&task));
            }
        }
    }

    fn settle(&mut self) {
        loop {
            let before = self.pending.len();
            self.cycle();
            if self.pending.len() == before {
                return;
            }
        }
    }

    fn placements(&self) -> BTreeMap<String, Vec<String>> {
        let names = |run: &Running| run.nodes.iter().map(|node| format!("node{}", node + 1)).collect();
        self.running.iter().map(|run| (run.task.label.clone(), names(run))).collect()
    }
}

fn cluster_of(machines: &[Machine], backfill: Backfill) -> Cluster {
    let mut cluster = Cluster::new(0);
    cluster.configure(|policy| {
        policy.backfill = backfill;
        policy.priority.weights.fair_share = Some(0);
        policy.priority.weights.age = Some(0);
    });
    for (number, machine) in machines.iter().enumerate() {
        let spec = NodeSpec {
            inventory: Inventory { cpus: machine.cpus as u32, ..node_spec("first").inventory },
            features: vec![machine.feature.into()],
            ..node_spec("first")
        };
        cluster.run(Command::Register { node: format!("node{}", number + 1), spec, fault: None }).unwrap();
    }
    let limits = [
        (ALICE, format!("GrpJobs={ALICES_JOBS} GrpTRES=cpu={ALICES_CPUS}")),
        (BOB, format!("GrpTRES=node={BOBS_NODES}")),
    ];
    for (owner, limits) in limits {
        let name = format!("team{owner}");
        cluster.put([account(&name, "root", &limits), user(owner, &name, "")].concat());
    }
    cluster
}

fn submit(cluster: &mut Cluster, model: &mut Model, request: Request) {
    let Ok(id) = cluster.submit_without_planning(request.owner, &request.words()) else { return };
    for task in 1..=request.tasks {
        let label = if request.tasks > 1 { format!("{id}_{task}") } else { id.to_string() };
        model.pending.push(Task { label, request: request.clone() });
    }
}

fn finish(cluster: &mut Cluster, model: &mut Model, position: usize) {
    let run = model.running.remove(position);
    model.runs.entry(run.task.request.owner).or_default().push(model.now - run.started);
    let job = cluster.one(&run.task.label).clone();
    let ended = Report::StepEnded { step: StepId::BATCH, result: StepResult::default(), timed_out: false };
    let cleared = job.holding().iter().map(|node| (node, Report::Cleared));
    for (node, report) in [(&job.holding()[0], ended)].into_iter().chain(cleared) {
        let command = Command::Report { node: node.clone(), job: job.id, attempt: job.attempt, report };
        cluster.run_without_planning(command).unwrap();
    }
}

fn machine() -> impl Strategy<Value = Machine> {
    (2..=6_i64, select(vec!["old", "new"])).prop_map(|(cpus, feature)| Machine { cpus, feature })
}

fn request() -> impl Strategy<Value = Request> {
    let size = (select(vec![1, 1, 1, 2, 3]), select(vec![1, 1, 2, 4]), select(vec![1, 1, 2, 3]), 1..8_i64);
    let node = prop::option::weighted(0.15, 0..3_usize);
    let feature = prop::option::weighted(0.15, select(vec!["old", "new"]));
    let rest = (select(vec![ALICE, BOB, CAROL]), select(vec![0, 0, 0, 0, 1, 2]), select(vec![1, 1, 1, 3]));
    (size, node, feature, rest).prop_map(|((nodes, cpus, memory, minutes), node, feature, (owner, licenses, tasks))| {
        // Of several sets of nodes that keep within a limit on nodes, the planner may take any.
        let nodes = if owner == BOB { 1 } else { nodes };
        Request { owner, nodes, cpus, memory, minutes, node, feature, licenses, tasks }
    })
}

/// What happens between two plans: jobs are submitted, and jobs end.
fn round() -> impl Strategy<Value = (Vec<Request>, Vec<Index>)> {
    (prop::collection::vec(request(), 0..12), prop::collection::vec(any::<Index>(), 0..4))
}

proptest! {
    #![proptest_config(model::seeded!(150))]

    #[test]
    fn the_planner_starts_the_same_jobs_on_the_same_nodes_as_the_model(
        machines in prop::collection::vec(machine(), 3..6),
        backfill in select(vec![Backfill::Shortest, Backfill::Priority, Backfill::Off]),
        rounds in prop::collection::vec(round(), 1..8),
    ) {
        let mut cluster = cluster_of(&machines, backfill);
        let mut model = Model { machines, backfill, now: 0, pending: Vec::new(), running: Vec::new(), runs: BTreeMap::new() };
        for (requests, ends) in rounds {
            model.now += 25;
            cluster.now = Time::from_seconds(model.now);
            for end in ends {
                if !model.running.is_empty() {
                    let position = end.index(model.running.len());
                    finish(&mut cluster, &mut model, position);
                }
            }
            for request in requests {
                submit(&mut cluster, &mut model, request);
            }
            cluster.wait(0);
            model.settle();
            let running = cluster.state.jobs_holding_nodes().map(|job| (job.label(), job.holding().to_vec()));
            prop_assert_eq!(BTreeMap::from_iter(running), model.placements());
        }
    }

    #[test]
    fn whole_nodes_are_found_within_a_limit_on_cpus_whenever_some_set_is(
        machines in prop::collection::vec(machine(), 3..7),
        nodes in 1..4_usize,
        limit in 2..14_i64,
    ) {
        let mut cluster = cluster_of(&machines, Backfill::Priority);
        cluster.put([account("small", "root", &format!("GrpTRES=cpu={limit}")), user(CAROL, "small", "")].concat());
        let job = cluster.submit_as(CAROL, &format!("N={nodes} exclusive")).unwrap();
        let is_within = |set: &Vec<usize>| set.iter().map(|node| machines[*node].cpus).sum::<i64>() <= limit;
        let has_a_set = choices(&Vec::from_iter(0..machines.len()), nodes).iter().any(is_within);
        prop_assert_eq!(cluster.job(job).is_running(), has_a_set);
    }

    #[test]
    fn tasks_are_laid_out_within_a_limit_on_nodes_whenever_some_set_holds_them(
        machines in prop::collection::vec(machine(), 3..7),
        own_node in 0..3_usize,
        tasks in 1..6_i64,
        per_task in 1..3_i64,
    ) {
        let mut cluster = cluster_of(&machines, Backfill::Priority);
        cluster.submit_as(BOB, &format!("w=node{} mem=1", own_node + 1)).unwrap();
        let Ok(job) = cluster.submit_as(BOB, &format!("n={tasks} c={per_task} mem=1")) else { return Ok(()) };
        let holds = |node: usize| (machines[node].cpus - i64::from(node == own_node)) / per_task;
        let has_a_set = (0..machines.len()).any(|other| other != own_node && holds(own_node) + holds(other) >= tasks);
        prop_assert_eq!(cluster.job(job).is_running(), has_a_set);
    }
}
