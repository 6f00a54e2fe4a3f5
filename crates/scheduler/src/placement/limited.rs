//! Placement under limits, where the first layout passes one and another might not.
//!
//! Each node is cut down to what the limits allow there, and left out if even the least allocation on it is too much.
//! The rest are tried in order of how little they use of the limits that have been passed. If that finds nothing,
//! `exhaustive` tries every set.

use std::cmp::Reverse;

use model::{IndexSet, Job, JobSpec, LimitKind, Megabytes, NodeAllocation, Partition, Size, Time, TimeLimit, Uid};

use super::{Blocked, Candidate, Free, Search};
use crate::accounting::Payer;
use crate::layout::{FreeInventory, Shape};
use crate::limits::{Allowance, Breach, Limits, Planned, bindings};
use crate::nodes::Host;
use crate::queue::{Branch, Skip};
use crate::state::State;
use crate::tres;

/// How often limits that pull a job of several nodes different ways are weighed anew, before every set is tried.
const ROUNDS: usize = 12;

/// A node, with the part of each limit that the job would use there.
struct Rated<'h, 'i> {
    candidate: Candidate<'h, 'i>,
    /// With the least that the node could carry.
    per_node: Vec<f64>,
    /// For each task, with the most.
    per_task: Vec<f64>,
    capacity: (u32, u32),
}

impl Search<'_> {
    /// `passed` is the number of the limit that the first layout passed.
    pub(super) fn lay_out_within<'s>(
        &self,
        allowance: &Allowance<'_, '_>,
        passed: usize,
        shape: &Shape<'_>,
        required: &[Candidate<'s, 's>],
        others: impl Iterator<Item = Candidate<'s, 's>>,
    ) -> Option<Vec<NodeAllocation>> {
        if allowance.rules_out(&shape.least_amounts()) {
            return None;
        }
        let is_allowed = |(host, inventory): &Candidate<'_, '_>| {
            !allowance.rules_out_node(&host.node.name) && shape.capacity(inventory).is_some()
        };
        let others = Vec::from_iter(others.filter(is_allowed));
        let mut narrow = *shape;
        narrow.wide = false;
        // A limited kind of device may all go to one node, be shared among the fewest nodes, or be done without.
        let mut spreads = vec![1];
        if !self.resources.gres.is_empty() {
            spreads.extend([shape.min_nodes.into(), u64::MAX]);
            spreads.dedup();
        }
        spreads.into_iter().find_map(|spread| {
            let cut =
                |(host, inventory): &Candidate<'s, 's>| (*host, self.cut_down(shape, inventory, allowance, spread));
            let required = Vec::from_iter(required.iter().map(cut));
            let others = Vec::from_iter(others.iter().map(cut));
            let lay_out = |shape: &Shape<'_>| {
                let is_in_reach = !allowance.rules_out(&shape.least_amounts());
                is_in_reach.then(|| self.lay_out_sparingly(allowance, passed, shape, &required, &others)).flatten()
            };
            if !shape.wide || shape.min_nodes == shape.max_nodes {
                return lay_out(shape);
            }
            let some = lay_out(shape).or_else(|| lay_out(&narrow))?;
            Some(widest(shape, some, required.len() + others.len(), lay_out))
        })
    }

    /// Leaves no more free than the job may have on one node.
    fn cut_down(
        &self,
        shape: &Shape<'_>,
        inventory: &FreeInventory,
        allowance: &Allowance<'_, '_>,
        spread: u64,
    ) -> FreeInventory {
        let mut cut = inventory.clone();
        // A whole node is taken as it is, or not at all.
        if self.resources.exclusive {
            return cut;
        }
        let most = |tres: &str, nodes| allowance.most_per_node(tres, nodes).unwrap_or(u64::MAX);
        let keep = |set: &IndexSet, count: u64| set.lowest(count.try_into().unwrap_or(u32::MAX));
        cut.cap_cpus(most(tres::CPU, 1));
        // Without weights, each CPU is billed at least one.
        if shape.tariff.is_none_or(|tariff| tariff.weights.is_none()) {
            cut.cap_cpus(most(tres::BILLING, 1));
        }
        cut.cap_memory(Megabytes(most(tres::MEMORY, 1)));
        // The kinds that the job names are kept before any other.
        let is_named = |kind: &Option<String>| self.resources.gres.iter().any(|request| request.gres.kind == *kind);
        // A shard that was cut away would count as in use, and keep its GPU from a job that asks for whole ones.
        let is_asked = |name: &str| self.resources.gres.iter().any(|request| request.gres.name == name);
        let mut pools = Vec::from_iter(cut.free.gres.iter_mut().filter(|pool| is_asked(&pool.name)));
        pools.sort_by_key(|pool| !is_named(&pool.kind));
        let mut kept = std::collections::BTreeMap::<String, u64>::new();
        for pool in pools {
            let kept = kept.entry(pool.name.clone()).or_default();
            let mut allowed = most(&tres::gres_name(&pool.name, None), 1).saturating_sub(*kept);
            if let Some(kind) = &pool.kind {
                allowed = allowed.min(most(&tres::gres_name(&pool.name, Some(kind)), spread));
            }
            pool.indices = keep(&pool.indices, allowed);
            *kept += pool.indices.len();
        }
        cut
    }

    fn lay_out_sparingly(
        &self,
        allowance: &Allowance<'_, '_>,
        mut passed: usize,
        shape: &Shape<'_>,
        required: &[(&Host, FreeInventory)],
        others: &[(&Host, FreeInventory)],
    ) -> Option<Vec<NodeAllocation>> {
        let required = Vec::from_iter(required.iter().map(|(host, inventory)| (*host, inventory)));
        let rated = others.iter().filter_map(|(host, inventory)| rate(allowance, shape, (host, inventory)));
        let rated = Vec::from_iter(rated);
        let try_in_order = |order: &[&Rated<'_, '_>]| {
            let allocation = self.lay_out(shape, &required, order.iter().map(|node| node.candidate))?;
            Some(allowance.breach(&allocation).map_or(Ok(allocation), |(_, number)| Err(number)))
        };
        if let Ok(allocation) = try_in_order(&Vec::from_iter(&rated))? {
            return Some(allocation);
        }
        let mut weights = std::collections::BTreeMap::<usize, f64>::new();
        for _ in 0..ROUNDS {
            *weights.entry(passed).or_default() += 1.0;
            let weigh = |strains: &[f64]| weights.iter().map(|(number, weight)| strains[*number] * weight).sum::<f64>();
            for is_per_task in [true, false] {
                let cost = |node: &Rated<'_, '_>| weigh(if is_per_task { &node.per_task } else { &node.per_node });
                let mut order = Vec::from_iter(&rated);
                order.sort_by_key(|node| Reverse(node.capacity));
                order.sort_by(|left, right| cost(left).total_cmp(&cost(right)));
                match try_in_order(&order) {
                    Some(Ok(allocation)) => return Some(allocation),
                    Some(Err(number)) => passed = number,
                    None => {}
                }
            }
            // More weight on the only limit that has any would give the same order.
            if weights.keys().eq([&passed]) {
                break;
            }
        }
        if shape.most_nodes() == 1 {
            return None;
        }
        self.lay_out_exhaustively(allowance, shape, &required, &Vec::from_iter(rated.iter().map(|node| node.candidate)))
    }

    /// The limit that keeps the job waiting in every partition that could hold it.
    pub fn limit_in_the_way<'a>(&self, free: &Free<'_>, limits: &Limits<'a, '_>) -> Option<Breach<'a>> {
        let mut first = None;
        for partition in self.open_partitions() {
            match self.place_once_free(partition, free, limits) {
                Ok(()) => return None,
                Err(Blocked::Limit(breach)) => first = first.or(Some(breach)),
                Err(_) => {}
            }
        }
        first
    }

    /// Whether the job keeps within its limits now, or will once there is room.
    fn place_once_free<'a>(
        &self,
        partition: &Partition,
        free: &Free<'_>,
        limits: &Limits<'a, '_>,
    ) -> Result<(), Blocked<'a>> {
        match free.offer(self, |supply| self.place_in(partition, supply, Some(limits))) {
            Ok(_) => return Ok(()),
            // Where the job passes a limit all by itself, that may only be because the free room is scattered.
            Err(Blocked::Limit(breach)) if breach.used > 0 => return Err(Blocked::Limit(breach)),
            Err(_) => {}
        }
        let placed = match self.place_on_idle(partition, |host| host.node.will_take_work(), Some(limits)) {
            Err(Blocked::Nodes | Blocked::Apart) => self.place_on_idle(partition, |_| true, Some(limits)),
            placed => placed,
        };
        placed.map(drop)
    }
}

/// For a range of nodes, of which there are so many `candidates`: the layout on the most that the limits allow.
fn widest(
    shape: &Shape<'_>,
    mut widest: Vec<NodeAllocation>,
    candidates: usize,
    lay_out: impl Fn(&Shape<'_>) -> Option<Vec<NodeAllocation>>,
) -> Vec<NodeAllocation> {
    let mut counts = shape.node_counts(candidates as u32);
    counts.retain(|count| *count as usize > widest.len());
    let mut untried = counts.as_slice();
    while let Some((fewer, [count, more @ ..])) = untried.split_at_checked(untried.len() / 2) {
        untried = match lay_out(&shape.on_exactly(*count)) {
            Some(layout) => {
                widest = layout;
                more
            }
            None => fewer,
        };
    }
    widest
}

/// Which of the jobs like this one its limits hold, however they were laid out: its owner's in the group, or its lane's.
pub fn held_by_limits(state: &State, branch: &Branch<'_>, limits: &Limits<'_, '_>) -> Option<Skip> {
    let key = &branch.group.key;
    let is_held = |size: Option<Size>| {
        let request = key.request(size.unwrap_or(branch.size));
        let search = Search::of_request(state, &request, &key.qos);
        search.open_partitions().all(|partition| {
            limits.allowance(&request, &partition.name).rules_out(&search.shape_in(partition).least_amounts())
        })
    };
    if is_held(branch.group.sizes.smallest()) {
        return Some(Skip::Owner);
    }
    is_held(branch.lane.smallest()).then_some(Skip::Lane)
}

/// None if the job cannot use the node within its limits.
fn rate<'h, 'i>(
    allowance: &Allowance<'_, '_>,
    shape: &Shape<'_>,
    candidate: Candidate<'h, 'i>,
) -> Option<Rated<'h, 'i>> {
    let (least, most) = shape.least_and_most(candidate.1)?;
    if allowance.rules_out_on_node(&least) {
        return None;
    }
    let tasks = most.tasks.len().max(1) as f64;
    let per_task = allowance.strains(&most).into_iter().map(|strain| strain / tasks).collect();
    Some(Rated { candidate, per_node: allowance.strains(&least), per_task, capacity: shape.capacity(candidate.1)? })
}

/// The limit that would keep the job waiting even if there were room for it.
pub fn limit_in_the_way<'a>(state: &'a State, now: Time, job: &Job) -> Option<Breach<'a>> {
    let planned = Planned::default();
    let limits = Limits::of(state, now, job, &planned)?;
    Search::of_job(state, job).narrow().limit_in_the_way(&Free::now(state, now), &limits)
}

/// The limit that no wait will get the job past. How the free room happens to lie now does not decide that.
pub fn lasting_limit<'a>(state: &'a State, now: Time, job: &Job) -> Option<Breach<'a>> {
    let breach = limit_in_the_way(state, now, job).filter(Breach::is_lasting)?;
    let planned = Planned::default();
    let limits = Limits::of(state, now, job, &planned)?.alone();
    let search = Search::new(state, &job.spec).narrow();
    let fits = |partition| search.place_on_idle(partition, |_| true, Some(&limits)).is_ok();
    (!search.open_partitions().any(fits)).then_some(breach)
}

/// The longest time limit that its limits allow a job that names none.
pub fn longest_time_limit(state: &State, owner: Uid, spec: &JobSpec) -> TimeLimit {
    let search = Search::new(state, spec).narrow();
    let Some(partition) = search.partitions().next() else { return TimeLimit::UNLIMITED };
    let minutes = bindings(state, &Payer::new(owner, spec), &partition.name).into_iter().filter_map(|binding| {
        let limit = binding.limit;
        match limit.kind {
            LimitKind::MaxWall | LimitKind::GrpWall => Some(limit.value),
            LimitKind::MaxTresMinsPerJob => {
                let amounts = tres::of(&search.on_empty(partition)?.allocation.nodes, &search.resources.licenses);
                limit.value.checked_div(amounts.get(limit.tres.as_deref().unwrap_or_default()))
            }
            _ => None,
        }
    });
    let seconds = minutes.map(|minutes| minutes.saturating_mul(60));
    let usable = seconds.filter(|seconds| (1..=model::limits::TIME_LIMIT_SECONDS).contains(seconds));
    usable.min().map_or(TimeLimit::UNLIMITED, TimeLimit::from_seconds)
}
