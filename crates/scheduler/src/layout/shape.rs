//! Lays a request out over inventories: which nodes, how many tasks on each, and which CPUs and devices they get.
//!
//! Jobs and steps both come through here. Nodes are tried in the order given, and only as many as are needed.

use std::collections::{BTreeMap, BTreeSet};

use model::grammar::gres::GPU;
use model::grammar::hostlist;
use model::{
    Distribution, Gres, GresAllocation, GresScope, IndexSet, Megabytes, NodeAllocation, Resources, Tres, limits,
};

use super::FreeInventory;
use crate::tres::{self, gres_name};

#[derive(Clone, Copy)]
pub struct Shape<'a> {
    resources: &'a Resources,
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// Takes `max_nodes` if it can, rather than as few as will do.
    pub wide: bool,
    /// Deals tasks out in turn, rather than filling one node before the next.
    even: bool,
    /// A request that names no memory gets its CPUs' part of the node's.
    default_memory: bool,
    /// A count of devices for the whole job, such as `--gpus`, where nothing says how many each node or task has.
    pooled: Option<&'a Gres>,
    /// The tasks that go with each of the pooled devices.
    tasks_per_pooled: Option<u32>,
    /// The most tasks that any node may run.
    most_tasks: Option<u32>,
}

/// What one node is to carry.
#[derive(Clone, Copy, Debug)]
struct Load {
    tasks: u32,
    pooled: u32,
}

/// A node, and the most that it could carry.
struct Offer<'r> {
    inventory: &'r FreeInventory,
    most: Load,
}

/// The most tasks that a node's count of devices has room for, where each task has a count too, and the devices' name.
pub fn most_tasks_for_devices(resources: &Resources) -> Option<(u32, &str)> {
    let task_counts = resources.gres.iter().filter_map(|request| {
        let name = request.gres.name.as_str();
        let per_node = resources.devices_per(GresScope::Node, name)?;
        Some((per_node.checked_div(resources.devices_per(GresScope::Task, name)?)?, name))
    });
    task_counts.min()
}

impl<'a> Shape<'a> {
    pub fn of_job(resources: &'a Resources) -> Self {
        let is_divided = |total: &Gres| {
            resources.gres.iter().any(|request| request.per != GresScope::Job && request.gres.name == total.name)
        };
        let total = resources.gres.iter().find(|request| request.per == GresScope::Job).map(|request| &request.gres);
        let pooled = total.filter(|total| !is_divided(total));
        let for_devices = most_tasks_for_devices(resources).map(|(tasks, _)| tasks.max(1));
        let most_tasks = resources.tasks_per_node.into_iter().chain(for_devices).min();
        let by_tasks = resources.tasks.zip(most_tasks).map(|(tasks, each)| tasks.div_ceil(each.max(1)));
        let floors =
            [resources.min_nodes, by_tasks, u32::try_from(BTreeSet::from_iter(&resources.required_nodes).len()).ok()];
        let min_nodes = floors.into_iter().flatten().fold(1, u32::max);
        let ceilings = [resources.max_nodes.or(resources.min_nodes), resources.tasks, pooled.map(|gres| gres.count)];
        Self {
            resources,
            min_nodes,
            max_nodes: ceilings.into_iter().flatten().fold(u32::MAX, u32::min),
            wide: resources.max_nodes.is_some() || (resources.spread && resources.tasks.is_some()),
            even: !resources.pack.unwrap_or_default()
                && (resources.exclusive || resources.overcommit || resources.spread),
            default_memory: true,
            pooled,
            tasks_per_pooled: resources.tasks_per_gpu.filter(|_| pooled.is_some_and(|gres| gres.name == GPU)),
            most_tasks,
        }
    }

    pub fn of_step(resources: &'a Resources) -> Self {
        Self { even: !resources.pack.unwrap_or_default(), default_memory: false, ..Self::of_job(resources) }
    }

    /// `required` are all used. `others` must not repeat them.
    pub fn lay_out<'r>(
        &self,
        required: &[&'r FreeInventory],
        mut others: impl Iterator<Item = &'r FreeInventory>,
    ) -> Option<Vec<NodeAllocation>> {
        if self.resources.distribution == Some(Distribution::Arbitrary) && !self.resources.required_nodes.is_empty() {
            return self.lay_out_as_listed(required);
        }
        let mut offers = required.iter().map(|inventory| self.offer(inventory)).collect::<Option<Vec<_>>>()?;
        let mut total = offers.iter().fold(Load { tasks: 0, pooled: 0 }, |total, offer| total.plus(offer.most));
        let wanted = if self.wide { self.max_nodes } else { self.min_nodes } as usize;
        while (offers.len() < wanted || !self.is_met_by(total))
            && let Some(offer) = others.by_ref().find_map(|inventory| self.offer(inventory))
        {
            total = total.plus(offer.most);
            offers.push(offer);
        }
        if offers.len() > self.max_nodes as usize {
            offers.extend(others.filter_map(|inventory| self.offer(inventory)));
            offers = self.largest(offers, required.len())?;
        } else if !self.is_met_by(total) {
            return None;
        }
        let least_tasks = offers.len() as u64 * u64::from(self.least().tasks);
        if offers.len() < self.min_nodes as usize || least_tasks > limits::TASKS.into() {
            return None;
        }
        // Where one node is filled before the next, those that were asked for come first.
        let (named, rest) = offers.split_at_mut(if self.even { 0 } else { required.len() });
        for part in [named, rest] {
            part.sort_by(|left, right| hostlist::compare(&left.inventory.whole.node, &right.inventory.whole.node));
        }
        Some(self.deal(&offers))
    }

    /// The most tasks, and pooled devices, that the node could carry, unless it is too small for any.
    pub fn capacity(&self, inventory: &FreeInventory) -> Option<(u32, u32)> {
        self.offer(inventory).map(|offer| (offer.most.tasks, offer.most.pooled))
    }

    /// The allocations on a node that carries the least that it must, and the most that it can.
    pub fn least_and_most(&self, inventory: &FreeInventory) -> Option<(NodeAllocation, NodeAllocation)> {
        let most = self.offer(inventory)?.most;
        Some((self.allocate_on(inventory, self.least(), 0), self.allocate_on(inventory, most, 0)))
    }

    /// No layout has more nodes than this.
    pub fn most_nodes(&self) -> u32 {
        let may_spill = self.resources.tasks.is_some() || self.pooled.is_some();
        if self.wide || may_spill { self.max_nodes } else { self.min_nodes }
    }

    /// The tasks, and the pooled devices, that its nodes must carry between them.
    pub fn needs(&self) -> (u32, u32) {
        (self.resources.tasks.unwrap_or(0), self.pooled_in_all())
    }

    fn least_tasks(&self) -> u64 {
        self.resources.tasks.map_or(u64::from(self.min_nodes) * u64::from(self.least().tasks), u64::from)
    }

    /// No layout has fewer CPUs than this.
    pub fn least_cpus(&self) -> u64 {
        let tasks = if self.resources.overcommit { self.min_nodes.into() } else { self.least_tasks() };
        tasks.saturating_mul(self.resources.cpus_per_task.unwrap_or(1).into())
    }

    /// No layout has less than this of anything.
    pub fn least_amounts(&self) -> Tres {
        let resources = self.resources;
        let nodes = u64::from(self.min_nodes);
        let tasks = self.least_tasks();
        let cpus = self.least_cpus();
        let memory = match (resources.memory_per_node, resources.memory_per_cpu) {
            (Some(each), _) => each.0.saturating_mul(nodes),
            (None, Some(each)) => each.0.saturating_mul(cpus),
            (None, None) => 0,
        };
        let mut amounts = tres::of_counts(cpus, memory, nodes, &resources.licenses);
        for request in &resources.gres {
            let gres = &request.gres;
            let times = match request.per {
                GresScope::Node | GresScope::Socket => nodes,
                GresScope::Task => tasks,
                GresScope::Job => u64::from(self.pooled == Some(gres)),
            };
            let count = u64::from(gres.count).saturating_mul(times);
            amounts.raise(&gres_name(&gres.name, None), count);
            amounts.raise(&gres_name(&gres.name, gres.kind.as_deref()), count);
        }
        amounts
    }

    /// The node list has an entry for each task, and is gone through again if there are more tasks.
    fn lay_out_as_listed(&self, inventories: &[&FreeInventory]) -> Option<Vec<NodeAllocation>> {
        let list = &self.resources.required_nodes;
        let tasks = self.resources.tasks.map_or(list.len(), |tasks| tasks as usize);
        let mut listed = BTreeMap::<&str, usize>::new();
        for (position, name) in list.iter().enumerate() {
            *listed.entry(name).or_default() += tasks.saturating_sub(position).div_ceil(list.len());
        }
        let mut offers = Vec::new();
        for inventory in inventories {
            let tasks = u32::try_from(*listed.get(inventory.whole.node.as_str())?).ok()?;
            let least = Load { tasks, ..self.least() };
            if !(1..=self.most_tasks.unwrap_or(tasks)).contains(&tasks) || !self.holds(inventory, least) {
                return None;
            }
            let pooled =
                highest(least.pooled, self.pooled_in_all(), |pooled| self.holds(inventory, Load { tasks, pooled }));
            offers.push(Offer { inventory, most: Load { tasks, pooled } });
        }
        let total = offers.iter().fold(Load { tasks: 0, pooled: 0 }, |total, offer| total.plus(offer.most));
        if !(self.min_nodes as usize..=self.max_nodes as usize).contains(&offers.len()) || !self.is_met_by(total) {
            return None;
        }
        let tasks = offers.iter().map(|offer| offer.most.tasks).collect();
        Some(self.allocate(&offers, tasks, self.deal_pooled(&offers)))
    }

    /// The first nodes were too small to do it in `max_nodes`, so keep the largest.
    fn largest<'r>(&self, mut offers: Vec<Offer<'r>>, required: usize) -> Option<Vec<Offer<'r>>> {
        let keys: [fn(Load) -> (u32, u32); 2] = [|most| (most.tasks, most.pooled), |most| (most.pooled, most.tasks)];
        let kept = self.max_nodes as usize;
        for key in keys.into_iter().filter(|_| required <= kept) {
            offers[required..].sort_by_key(|offer| std::cmp::Reverse(key(offer.most)));
            if self.is_met_by(
                offers[..kept].iter().fold(Load { tasks: 0, pooled: 0 }, |total, offer| total.plus(offer.most)),
            ) {
                offers.truncate(kept);
                return Some(offers);
            }
        }
        None
    }

    fn pooled_in_all(&self) -> u32 {
        self.pooled.map_or(0, |gres| gres.count)
    }

    fn is_met_by(&self, total: Load) -> bool {
        total.tasks >= self.resources.tasks.unwrap_or(0) && total.pooled >= self.pooled_in_all()
    }

    /// The least that any node of the job carries.
    fn least(&self) -> Load {
        let tasks = self.resources.tasks_per_node.filter(|_| self.resources.tasks.is_none()).unwrap_or(1);
        Load { tasks, pooled: self.pooled.is_some().into() }
    }

    fn offer<'r>(&self, inventory: &'r FreeInventory) -> Option<Offer<'r>> {
        if let Some(each) = self.tasks_per_pooled {
            return self.offer_by_gpus(inventory, each);
        }
        let least = self.least();
        if !self.holds(inventory, least) {
            return None;
        }
        let ceiling = self.resources.tasks.map_or(least.tasks, |tasks| tasks.min(self.most_tasks.unwrap_or(tasks)));
        let pooled =
            highest(least.pooled, self.pooled_in_all(), |pooled| self.holds(inventory, Load { pooled, ..least }));
        let tasks = highest(least.tasks, ceiling, |tasks| self.holds(inventory, Load { tasks, pooled }));
        Some(Offer { inventory, most: Load { tasks, pooled } })
    }

    /// A node takes a GPU only together with `each` tasks.
    fn offer_by_gpus<'r>(&self, inventory: &'r FreeInventory, each: u32) -> Option<Offer<'r>> {
        let in_all = self.resources.tasks.unwrap_or(u32::MAX);
        let load = |pooled: u32| Load { tasks: pooled.saturating_mul(each).min(in_all), pooled };
        let fits =
            |pooled| load(pooled).tasks <= self.most_tasks.unwrap_or(u32::MAX) && self.holds(inventory, load(pooled));
        fits(1).then(|| Offer { inventory, most: load(highest(1, self.pooled_in_all(), fits)) })
    }

    fn holds(&self, inventory: &FreeInventory, load: Load) -> bool {
        let cpus = self.cpus(inventory, load);
        let floor = self.cpus_asked(load);
        floor <= cpus
            && cpus <= inventory.free.cpus.len()
            && self.memory(inventory, load) <= inventory.free.memory
            && (self.resources.gres.is_empty() || self.devices(inventory, load).is_some())
    }

    fn devices_asked(&self, load: Load) -> Vec<Gres> {
        self.resources.devices(|gres, per| match per {
            GresScope::Node | GresScope::Socket => gres.count,
            GresScope::Task => gres.count.saturating_mul(load.tasks),
            GresScope::Job => load.pooled,
        })
    }

    fn gpus(&self, load: Load) -> u32 {
        let asked = self.devices_asked(load);
        asked.iter().filter(|gres| gres.name == GPU).fold(0, |sum, gres| sum.saturating_add(gres.count))
    }

    fn cpus_asked(&self, load: Load) -> u64 {
        let resources = self.resources;
        let tasks = if resources.overcommit { 1 } else { load.tasks };
        let for_tasks = u64::from(tasks) * u64::from(resources.cpus_per_task.unwrap_or(1));
        let for_gpus = resources.cpus_per_gpu.map_or(0, |each| u64::from(self.gpus(load)) * u64::from(each));
        for_tasks.max(for_gpus).max(resources.min_cpus_per_node.unwrap_or(1).into())
    }

    fn cpus(&self, inventory: &FreeInventory, load: Load) -> u64 {
        if self.resources.exclusive { inventory.whole.cpus.len() } else { self.cpus_asked(load) }
    }

    fn memory(&self, inventory: &FreeInventory, load: Load) -> Megabytes {
        let resources = self.resources;
        let whole = &inventory.whole;
        let cpus = self.cpus(inventory, load);
        match (resources.memory_per_node, resources.memory_per_cpu, resources.memory_per_gpu) {
            (Some(Megabytes(0)), ..) | (None, Some(Megabytes(0)), _) => whole.memory,
            (Some(memory), ..) => memory,
            // A whole node is not refused for CPUs that the job did not ask for.
            (None, Some(each), _) => {
                let for_cpus = |cpus: u64| Megabytes(each.0.saturating_mul(cpus));
                for_cpus(cpus).min(whole.memory).max(for_cpus(self.cpus_asked(load)))
            }
            (None, None, Some(each)) => each.times(self.gpus(load)),
            _ if self.default_memory => {
                Megabytes((whole.memory.0.saturating_mul(cpus) / whole.cpus.len().max(1)).max(1))
            }
            _ => Megabytes(0),
        }
    }

    /// Requests that name a kind choose first, so that the others do not use up what only they can have.
    fn devices(&self, inventory: &FreeInventory, load: Load) -> Option<Vec<GresAllocation>> {
        let mut left = inventory.free.gres.clone();
        for gres in self.devices_asked(load) {
            let mut wanted = gres.count;
            for pool in
                left.iter_mut().filter(|pool| pool.name == gres.name && (gres.kind.is_none() || gres.kind == pool.kind))
            {
                let taken = pool.indices.lowest(wanted);
                wanted -= taken.count();
                pool.indices.subtract(&taken);
            }
            if wanted > 0 {
                return None;
            }
        }
        let mut given = inventory.free.gres.clone();
        if !self.resources.exclusive {
            for (given, left) in given.iter_mut().zip(&left) {
                given.indices.subtract(&left.indices);
            }
        }
        given.retain(|on_node| !on_node.indices.is_empty());
        Some(given)
    }

    fn deal(&self, offers: &[Offer<'_>]) -> Vec<NodeAllocation> {
        let least = self.least();
        let total = self.resources.tasks.unwrap_or(0);
        let most: Vec<u32> = offers.iter().map(|offer| offer.most.tasks).collect();
        let pooled = self.deal_pooled(offers);
        let tasks = match (self.tasks_per_pooled, self.resources.plane.filter(|_| self.even)) {
            (Some(each), _) => {
                let for_gpus: Vec<u32> = pooled.iter().map(|gpus| gpus.saturating_mul(each)).collect();
                portions(total, least.tasks, &for_gpus, false)
            }
            (None, Some(size)) => planes(total, least.tasks, &most, size),
            (None, None) => portions(total, least.tasks, &most, self.even),
        };
        self.allocate(offers, tasks, pooled)
    }

    fn deal_pooled(&self, offers: &[Offer<'_>]) -> Vec<u32> {
        let most: Vec<u32> = offers.iter().map(|offer| offer.most.pooled).collect();
        portions(self.pooled_in_all(), self.least().pooled, &most, true)
    }

    /// From the tasks and the pooled devices of each offer.
    fn allocate(&self, offers: &[Offer<'_>], tasks: Vec<u32>, pooled: Vec<u32>) -> Vec<NodeAllocation> {
        let mut rank = 0_u32;
        let mut loads: Vec<_> = offers.iter().zip(tasks.into_iter().zip(pooled)).collect();
        loads.sort_by(|(left, _), (right, _)| {
            hostlist::compare(&left.inventory.whole.node, &right.inventory.whole.node)
        });
        let mut allocation = Vec::new();
        for (offer, (tasks, pooled)) in loads {
            allocation.push(self.allocate_on(offer.inventory, Load { tasks, pooled }, rank));
            rank = rank.saturating_add(tasks);
        }
        allocation
    }

    fn allocate_on(&self, inventory: &FreeInventory, load: Load, first_rank: u32) -> NodeAllocation {
        NodeAllocation {
            node: inventory.whole.node.clone(),
            cpus: inventory.free.cpus.lowest(self.cpus(inventory, load).try_into().unwrap_or(limits::NODE_UNITS)),
            memory: self.memory(inventory, load),
            gres: self.devices(inventory, load).unwrap_or_default(),
            tasks: IndexSet::counted(first_rank, load.tasks),
            ..NodeAllocation::default()
        }
    }
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self { tasks: self.tasks.saturating_add(other.tasks), pooled: self.pooled.saturating_add(other.pooled) }
    }
}

/// The highest number up to `high` that passes, given that `low` does and that those which pass come first.
fn highest(mut low: u32, mut high: u32, passes: impl Fn(u32) -> bool) -> u32 {
    while low < high {
        let middle = high - (high - low) / 2;
        if passes(middle) { low = middle } else { high = middle - 1 }
    }
    low
}

/// Shares `total` out so that each gets at least `least` and at most its cap.
fn portions(total: u32, least: u32, caps: &[u32], even: bool) -> Vec<u32> {
    let sum_at = |level: u32| caps.iter().map(|&cap| u64::from(cap.min(level))).sum::<u64>();
    let level = if even { highest(least, total, |level| sum_at(level) <= total.into()) } else { least };
    let mut rest = u64::from(total).saturating_sub(sum_at(level)) as u32;
    let portions = caps.iter().map(|&cap| {
        let base = cap.min(level);
        let more = rest.min(cap - base).min(if even { 1 } else { u32::MAX });
        rest -= more;
        base + more
    });
    portions.collect()
}

/// As [`portions`], dealt out in turns of `size`.
fn planes(total: u32, least: u32, caps: &[u32], size: u32) -> Vec<u32> {
    let after = |rounds: u32, cap: u32| rounds.saturating_mul(size).max(least).min(cap);
    let sum_after = |rounds: u32| caps.iter().map(|&cap| u64::from(after(rounds, cap))).sum::<u64>();
    let rounds = highest(0, total, |rounds| sum_after(rounds) <= total.into());
    let mut rest = u64::from(total).saturating_sub(sum_after(rounds)) as u32;
    let portions = caps.iter().map(|&cap| {
        let more = rest.min(after(rounds.saturating_add(1), cap) - after(rounds, cap));
        rest -= more;
        after(rounds, cap) + more
    });
    portions.collect()
}
