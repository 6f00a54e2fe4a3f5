//! Which of a node's devices a request could have.

use model::grammar::gres::{GPU, SHARD};
use model::{Gres, GresAllocation, IndexSet};

use super::demand::Demand;

/// The most sets of one node's devices that are compared. Eight GPUs make at most 70, however they are linked.
const SETS: usize = 1024;

/// The devices that decide where a request's cores lie: its GPUs, those that its shards are on, or others with a place.
pub struct Leading<'a> {
    pub name: &'a str,
    /// How many of them it needs.
    count: u32,
    /// What it takes of each, if it asks for shards.
    shards_each: Option<u32>,
    /// Those that it could have. Within a class one is as good as another.
    classes: Vec<Vec<u32>>,
}

fn is_of(pool: &GresAllocation, gres: &Gres) -> bool {
    pool.name == gres.name && (gres.kind.is_none() || gres.kind == pool.kind)
}

/// Takes the lowest-numbered devices that are `preferred`, and then the others. Requests that name a kind choose
/// first, so that the rest do not use up what only they can have.
pub fn take<'g>(
    pools: &[GresAllocation],
    asked: impl Iterator<Item = &'g Gres>,
    is_preferred: impl Fn(&str, u32) -> bool,
) -> Option<Vec<GresAllocation>> {
    let mut given =
        Vec::from_iter(pools.iter().map(|pool| GresAllocation { indices: IndexSet::default(), ..pool.clone() }));
    for gres in asked {
        let mut wanted = gres.count as usize;
        for only_preferred in [true, false] {
            for (pool, given) in pools.iter().zip(&mut given).filter(|(pool, _)| is_of(pool, gres)) {
                let left = pool.indices.iter().filter(|index| !given.indices.contains(*index));
                let taken: IndexSet =
                    left.filter(|index| !only_preferred || is_preferred(&pool.name, *index)).take(wanted).collect();
                wanted -= taken.len() as usize;
                given.indices.add(&taken);
            }
        }
        if wanted > 0 {
            return None;
        }
    }
    given.retain(|pool| !pool.indices.is_empty());
    Some(given)
}

/// Whether the pools have enough of each name and kind, where `counted` says which of their devices count.
pub fn suffice(pools: &[GresAllocation], demand: &Demand<'_>, counted: impl Fn(&GresAllocation) -> u32) -> bool {
    demand.devices.iter().all(|gres| {
        let needed = if gres.kind.is_some() { gres.count } else { demand.count_of(&gres.name) };
        pools.iter().filter(|pool| is_of(pool, gres)).map(&counted).sum::<u32>() >= needed
    })
}

impl<'a> Leading<'a> {
    /// None where it makes no difference which devices the request gets.
    pub fn of(demand: &'a Demand<'_>, pools: &[GresAllocation]) -> Option<Self> {
        let topology = &demand.inventory.topology;
        if demand.count_of(SHARD) > 0 && !topology.shards.is_empty() {
            return Some(Self::of_shards(demand, pools));
        }
        let placed = demand.devices.iter().filter(|gres| topology.has_places(&gres.name));
        let name = placed.min_by_key(|gres| gres.name != GPU)?.name.as_str();
        let is_wanted = |pool: &&GresAllocation| demand.devices.iter().any(|gres| gres.count > 0 && is_of(pool, gres));
        let mut classes: Vec<Vec<u32>> = Vec::new();
        for pool in pools.iter().filter(|pool| pool.name == name).filter(is_wanted) {
            let first_of_pool = classes.len();
            for index in pool.indices.iter() {
                let cpus_of = |index| topology.near(name, index).map(|place| &place.cpus);
                let mut alike = classes[first_of_pool..].iter_mut().filter(|_| !topology.has_uneven_links);
                match alike.find(|class| cpus_of(class[0]) == cpus_of(index)) {
                    Some(class) => class.push(index),
                    None => classes.push(vec![index]),
                }
            }
        }
        Some(Self { name, count: demand.count_of(name), shards_each: None, classes })
    }

    /// A node's shards come from one GPU, unless each task is to have one of its own. The fullest GPUs come first.
    fn of_shards(demand: &Demand<'_>, pools: &[GresAllocation]) -> Self {
        let count = if demand.resources.hardware.one_task_per_gpu { demand.load.tasks.max(1) } else { 1 };
        let each = demand.count_of(SHARD).div_ceil(count);
        let mut gpus = Vec::new();
        for (gpu, shards) in (0..).zip(&demand.inventory.topology.shards) {
            let free = free_shards(demand, pools, shards).count();
            if free >= each {
                gpus.push((free, gpu));
            }
        }
        gpus.sort_unstable();
        let classes = gpus.into_iter().map(|(_, gpu)| vec![gpu]).collect();
        Self { name: GPU, count, shards_each: Some(each), classes }
    }

    pub fn is_shared(&self) -> bool {
        self.shards_each.is_some()
    }

    /// All that it could have.
    pub fn candidates(&self) -> impl Iterator<Item = u32> {
        self.classes.iter().flatten().copied()
    }

    /// The sets of them that meet the request, those from the first classes first.
    pub fn sets(&self, demand: &Demand<'_>, pools: &[GresAllocation]) -> Vec<Vec<u32>> {
        let mut sets = Vec::new();
        complete(&mut Vec::new(), self.count as usize, &self.classes, &mut sets);
        if self.is_shared() || demand.devices.iter().all(|gres| gres.kind.is_none()) {
            return sets;
        }
        // With so many sets that some were left out, it may be that none of these has the right kinds.
        let own = demand.devices.iter().filter(|gres| gres.name == self.name);
        let lowest = take(pools, own, |_, _| true).filter(|_| sets.len() == SETS);
        sets.extend(lowest.map(|given| given.iter().flat_map(|pool| pool.indices.iter()).collect()));
        sets.retain(|set| {
            let chosen =
                |pool: &GresAllocation| set.iter().filter(|index| pool.indices.contains(**index)).count() as u32;
            suffice(pools, demand, |pool| if pool.name == self.name { chosen(pool) } else { pool.indices.count() })
        });
        sets
    }

    /// The name of what the request gets of such a set, and their numbers.
    pub fn given(&self, demand: &Demand<'_>, pools: &[GresAllocation], set: &[u32]) -> (&str, IndexSet) {
        let Some(each) = self.shards_each else { return (self.name, set.iter().copied().collect()) };
        let mut given = IndexSet::default();
        for shards in set.iter().filter_map(|gpu| demand.inventory.topology.shards.get(*gpu as usize)) {
            given.add(&free_shards(demand, pools, shards).lowest(each));
        }
        (SHARD, given)
    }
}

/// Those among one GPU's shards that are on offer, and of a kind that the request takes.
fn free_shards(demand: &Demand<'_>, pools: &[GresAllocation], of_gpu: &IndexSet) -> IndexSet {
    let is_wanted = |pool: &&GresAllocation| demand.devices.iter().any(|gres| gres.count > 0 && is_of(pool, gres));
    let pools = pools.iter().filter(|pool| pool.name == SHARD).filter(is_wanted);
    pools.flat_map(|pool| Vec::from_iter(pool.indices.intersection(of_gpu).iter())).collect()
}

/// Adds to `sets` each way to give `set` so many more members from the classes.
fn complete(set: &mut Vec<u32>, missing: usize, classes: &[Vec<u32>], sets: &mut Vec<Vec<u32>>) {
    if missing == 0 {
        return sets.push(set.clone());
    }
    let mut in_later_classes: usize = classes.iter().map(Vec::len).sum();
    for (number, class) in classes.iter().enumerate() {
        in_later_classes -= class.len();
        for taken in (missing.saturating_sub(in_later_classes).max(1)..=class.len().min(missing)).rev() {
            if sets.len() == SETS {
                return;
            }
            set.extend(&class[..taken]);
            complete(set, missing - taken, &classes[number + 1..], sets);
            set.truncate(set.len() - taken);
        }
    }
}
