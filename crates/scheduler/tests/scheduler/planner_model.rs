//! A model of the planner that is slow and plain: it has no index, skips no job, and tries every set of nodes.

use std::collections::BTreeMap;

use model::*;

use crate::cluster::{ALICE, BOB};

pub const CAROL: Uid = Uid(1002);
const LICENSES: i64 = 2;
/// Alice's account has limits on jobs and CPUs, Bob's has one on nodes, and Carol's has none.
pub const ALICES_JOBS: usize = 3;
pub const ALICES_CPUS: i64 = 7;
pub const BOBS_NODES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub cpus: i64,
    pub feature: &'static str,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub owner: Uid,
    pub nodes: usize,
    /// On each node.
    pub cpus: i64,
    /// On each node, in thousands of megabytes, of the four that a node has.
    pub memory: i64,
    pub minutes: i64,
    pub node: Option<usize>,
    pub feature: Option<&'static str>,
    pub licenses: i64,
    pub tasks: u32,
    /// `--exclusive=user`.
    pub is_by_user: bool,
    pub preferred: Option<&'static str>,
    pub is_contiguous: bool,
    /// `--time-min`.
    pub least_minutes: Option<i64>,
}

impl Request {
    pub fn words(&self) -> String {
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
        if let Some(feature) = self.preferred {
            words += &format!(" prefer={feature}");
        }
        if let Some(minutes) = self.least_minutes {
            words += &format!(" time-min={minutes}");
        }
        words + if self.is_by_user { " by-user" } else { "" } + if self.is_contiguous { " contiguous" } else { "" }
    }

    /// As it would start, with the most time first.
    fn with_each_limit(&self) -> impl Iterator<Item = Self> {
        (self.least_minutes.unwrap_or(self.minutes)..=self.minutes)
            .rev()
            .map(|minutes| Self { minutes, ..self.clone() })
    }

    fn stands_in_the_way_of(&self, other: &Self) -> bool {
        (self.node.is_none() || self.node == other.node) && (self.feature.is_none() || self.feature == other.feature)
    }
}

#[derive(Clone, Debug)]
pub struct Task {
    pub label: String,
    pub request: Request,
}

#[derive(Clone)]
pub struct Running {
    pub task: Task,
    pub nodes: Vec<usize>,
    pub started: i64,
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

#[derive(Clone)]
pub struct Model {
    pub machines: Vec<Machine>,
    /// Of each machine.
    pub power: Vec<PowerState>,
    /// Set in a copy that places jobs on sleeping nodes too, to see which of them to wake.
    pub is_for_soon: bool,
    pub backfill: Backfill,
    pub now: i64,
    pub pending: Vec<Task>,
    pub running: Vec<Running>,
    /// In seconds, the latest last.
    pub runs: BTreeMap<Uid, Vec<i64>>,
}

/// Every choice of so many of the items, those with the earliest items first.
pub fn choices(items: &[usize], count: usize) -> Vec<Vec<usize>> {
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
    pub fn new(machines: Vec<Machine>, backfill: Backfill) -> Self {
        let power = vec![PowerState::Awake; machines.len()];
        let runs = BTreeMap::new();
        Self { machines, power, is_for_soon: false, backfill, now: 0, pending: Vec::new(), running: Vec::new(), runs }
    }

    fn is_in_use(&self, node: usize) -> bool {
        self.running.iter().any(|run| run.nodes.contains(&node))
    }

    /// Lower for a node that is ready sooner.
    fn delay(&self, node: usize) -> u8 {
        match self.power[node] {
            PowerState::Awake => 0,
            PowerState::PoweringUp => 1,
            _ => 2,
        }
    }

    pub fn fits_beside(&self, request: &Request, nodes: &[usize], others: &[&Running]) -> bool {
        let fits_on = |node: &usize| {
            let there = || others.iter().filter(|run| run.nodes.contains(node)).map(|run| &run.task.request);
            there().map(|other| other.cpus).sum::<i64>() + request.cpus <= self.machines[*node].cpus
                && there().map(|other| other.memory).sum::<i64>() + request.memory <= 4
                && there().all(|other| other.owner == request.owner || !(other.is_by_user || request.is_by_user))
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

    pub fn node_sets(&self, request: &Request, order: &[usize]) -> Vec<Vec<usize>> {
        let with = |feature: Option<&str>| {
            let suits = |node: &usize| feature.is_none_or(|feature| self.machines[*node].feature == feature);
            let mut sets = choices(order, request.nodes);
            sets.retain(|set| set.iter().all(suits) && request.node.is_none_or(|node| set.contains(&node)));
            sets
        };
        let mut sets = request.preferred.map_or_else(Vec::new, |feature| with(Some(feature)));
        sets.extend(with(request.feature));
        let span = |set: &[usize]| set.iter().max().unwrap() - set.iter().min().unwrap() + 1;
        sets.retain(|set| !request.is_contiguous || span(set) == set.len());
        sets
    }

    /// Nodes that are ready sooner come first, and of those the ones in use come before the idle ones.
    fn sets_free_now(&self, request: &Request) -> Vec<Vec<usize>> {
        let mut order = Vec::from_iter(0..self.machines.len());
        order.retain(|node| self.is_for_soon || self.power[*node] == PowerState::Awake);
        order.sort_by_key(
            |&node| if self.is_in_use(node) { (self.delay(node).min(1), 0) } else { (self.delay(node), 1) },
        );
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

    /// With the time limit that it gets. One that only wakes nodes counts by its least.
    fn place(&self, request: &Request, promises: &[Promised]) -> Option<(Request, Vec<usize>)> {
        let is_tried =
            |timed: &Request| !self.is_for_soon || request.least_minutes.is_none_or(|least| least == timed.minutes);
        let mut limits = request.with_each_limit().filter(is_tried);
        limits.find_map(|timed| self.place_as_it_is(&timed, promises).map(|nodes| (timed, nodes)))
    }

    fn place_as_it_is(&self, request: &Request, promises: &[Promised]) -> Option<Vec<usize>> {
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
        let mut times = Vec::from_iter(self.running.iter().map(|run| run.end().max(self.now)).chain([self.now]));
        times.sort();
        let mut order = Vec::from_iter(0..self.machines.len());
        order.sort_by_key(|node| self.delay(*node));
        let sets = self.node_sets(request, &order);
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
        if let Some((request, mut nodes)) = self.place(&task.request, promises) {
            nodes.sort();
            self.pending.retain(|other| other.label != task.label);
            self.running.push(Running { task: Task { request, ..task.clone() }, nodes, started: self.now });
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
            let goes_by_length = self.backfill == Backfill::Shortest && !self.is_for_soon;
            if is_behind && goes_by_length && self.place(request, &promises).is_some() {
                let mut passing = self.pending.clone();
                passing.retain(|other| Self::is_behind(&other.request, &promises));
                passing.sort_by_key(|other| (self.likely_seconds(&other.request), other.request.minutes));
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

    pub fn settle(&mut self) {
        loop {
            let before = self.pending.len();
            self.cycle();
            if self.pending.len() == before && !self.wake() {
                return;
            }
        }
    }

    /// Says whether any node was woken.
    fn wake(&mut self) -> bool {
        let mut soon = Self { is_for_soon: true, ..self.clone() };
        soon.cycle();
        let before = self.power.clone();
        for (node, power) in self.power.iter_mut().enumerate() {
            if *power == PowerState::Asleep && soon.is_in_use(node) {
                *power = PowerState::PoweringUp;
            }
        }
        self.power != before
    }

    pub fn placements(&self) -> BTreeMap<String, Vec<String>> {
        let names = |run: &Running| run.nodes.iter().map(|node| format!("node{}", node + 1)).collect();
        self.running.iter().map(|run| (run.task.label.clone(), names(run))).collect()
    }
}
