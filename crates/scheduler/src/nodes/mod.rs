//! The nodes, with what is free on each, in the order in which they are offered to jobs.

mod groups;
mod open;
mod power;
mod reboots;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use model::grammar::gres::GPU;
use model::{JobId, Node, NodeAllocation, NodeSpec, Policy, PowerState, Time, Tres};

pub use self::groups::{Groups, Level};
use self::open::OpenNodes;
pub use self::open::{Occupancy, Rank, Wanted};
use self::power::PowerRules;
pub use self::reboots::Turn;
use crate::index::{count, shifted, toggle};
use crate::layout::FreeInventory;
use crate::tres;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub node: Node,
    pub inventory: FreeInventory,
    /// The inventory as it would be with nothing running.
    pub empty: FreeInventory,
    pub jobs: BTreeSet<JobId>,
    /// Summed over the jobs, each of which counts whole cores.
    cpus_given: u64,
    outline: Arc<Outline>,
}

/// What the indexes know of a node that changes only when it describes itself anew.
#[derive(Debug, PartialEq, Eq)]
struct Outline {
    tres: Tres,
    gpus: u32,
    leaf: String,
    block: String,
}

impl Outline {
    fn of(spec: &NodeSpec) -> Self {
        let named = |name: Option<&String>| name.map_or(groups::UNPLACED, String::as_str).to_owned();
        Self {
            tres: Tres::configured([&spec.inventory]).in_lower_case(),
            gpus: spec.inventory.count_of(GPU),
            leaf: named(spec.network.switches.last()),
            block: named(spec.network.block.as_ref()),
        }
    }
}

/// A way in which the network groups the nodes.
#[derive(Clone, Copy)]
pub enum Tier {
    /// By the switch that they are plugged into.
    Leaf,
    Block,
}

/// Sorts `node2` before `node10`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName<S>(pub S);

impl<S: AsRef<str> + Eq> Ord for NodeName<S> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        model::grammar::hostlist::compare(self.0.as_ref(), other.0.as_ref())
    }
}

impl<S: AsRef<str> + Eq> PartialOrd for NodeName<S> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosts {
    by_name: BTreeMap<String, Host>,
    /// By weight.
    ranked: BTreeSet<(u32, NodeName<String>)>,
    open: OpenNodes,
    leaves: Groups,
    blocks: Groups,
    /// Those that are lost but not yet down, by how long.
    silent: BTreeSet<(Time, String)>,
    /// How many are awake and not down.
    expected: u64,
    power: PowerRules,
    /// When each is next to change its power state, unless something comes first.
    power_timers: BTreeSet<(Time, String)>,
    /// Those that are not awake.
    dormant: BTreeSet<String>,
    reboots: BTreeSet<(Turn, NodeName<String>)>,
    /// What all of them have together.
    total: Tres,
    /// How many have each number of CPUs, and of GPUs.
    cpu_counts: BTreeMap<u32, usize>,
    gpu_counts: BTreeMap<u32, usize>,
}

/// What decides a host's place in the indexes.
#[derive(PartialEq)]
struct IndexKeys {
    weight: u32,
    /// If it takes work and has a free core.
    open: Option<Rank>,
    silent: Option<Time>,
    expected: bool,
    due: Option<Time>,
    dormant: bool,
    turn: Option<Turn>,
    outline: Arc<Outline>,
}

impl Host {
    fn index_keys(&self, power: &PowerRules) -> IndexKeys {
        let node = &self.node;
        let is_open = node.takes_work() && !self.inventory.free.cpus.is_empty();
        let dormant = node.power.state != PowerState::Awake;
        let expected = !node.is_down() && !dormant && !node.may_be_rebooting();
        let silent = node.lost.filter(|_| expected);
        IndexKeys {
            weight: node.weight(),
            open: is_open.then(|| Rank::of(node.weight(), &self.inventory)),
            silent,
            expected,
            due: power.due(self),
            dormant,
            turn: Turn::of(self),
            outline: self.outline.clone(),
        }
    }

    /// The name of its leaf switch or its block.
    pub fn group(&self, tier: Tier) -> &str {
        match tier {
            Tier::Leaf => &self.outline.leaf,
            Tier::Block => &self.outline.block,
        }
    }

    /// Follow it with [`Self::recount`].
    pub fn describe(&mut self, spec: NodeSpec) {
        self.empty = FreeInventory::of_node(&self.node.name, &spec.inventory);
        self.outline = Outline::of(&spec).into();
        self.node.spec = spec;
    }

    pub fn take(&mut self, on_node: &NodeAllocation) {
        self.inventory.take(on_node);
        self.cpus_given += self.inventory.cores_of(&on_node.cpus).len();
    }

    pub fn give_back(&mut self, on_node: &NodeAllocation) {
        self.inventory.give_back(on_node);
        self.cpus_given = self.cpus_given.saturating_sub(self.inventory.cores_of(&on_node.cpus).len());
    }

    /// Whether a core may have two jobs, as after one was resumed, so that one job's end does not free it.
    pub fn is_crowded(&self) -> bool {
        self.cpus_given != self.inventory.whole.cpus.len() - self.inventory.free.cpus.len()
    }

    /// Works out afresh what is free, from what each of its jobs holds.
    pub fn recount<'a>(&mut self, held: impl Fn(JobId, &str) -> Option<std::borrow::Cow<'a, NodeAllocation>>) {
        self.inventory = self.empty.clone();
        self.cpus_given = 0;
        for id in self.jobs.clone() {
            if let Some(on_node) = held(id, &self.node.name) {
                self.take(&on_node);
            }
        }
    }
}

impl Hosts {
    pub fn get(&self, name: &str) -> Option<&Host> {
        self.by_name.get(name)
    }

    pub fn after(&self, name: &str) -> impl Iterator<Item = &Host> + use<'_> {
        self.by_name.range::<str, _>((Bound::Excluded(name), Bound::Unbounded)).map(|(_, host)| host)
    }

    pub fn all(&self) -> impl Iterator<Item = &Host> {
        self.ranked.iter().filter_map(|(_, name)| self.get(&name.0))
    }

    /// Those that take work and have a free core, in order of preference, but for the first so many.
    pub fn open_from(&self, wanted: Wanted, skipped: usize) -> impl Iterator<Item = &Host> {
        self.open.names(wanted).skip(skipped).filter_map(|name| self.get(name))
    }

    pub fn groups(&self, tier: Tier) -> &Groups {
        match tier {
            Tier::Leaf => &self.leaves,
            Tier::Block => &self.blocks,
        }
    }

    /// The nodes of the same block, or with no blocks of the same leaf switch. A node that has neither is by itself.
    pub fn segment_of<'h>(&'h self, host: &'h Host) -> impl Iterator<Item = &'h Host> {
        let tier = if host.group(Tier::Block) == groups::UNPLACED { Tier::Leaf } else { Tier::Block };
        let group = Some(host.group(tier)).filter(|group| *group != groups::UNPLACED);
        let members = group.into_iter().flat_map(move |group| self.groups(tier).members(group));
        members.filter_map(|name| self.get(name)).chain(group.is_none().then_some(host))
    }

    /// On any one node.
    pub fn most_cpus(&self) -> u32 {
        self.cpu_counts.keys().next_back().copied().unwrap_or(0)
    }

    pub fn most_gpus(&self) -> u32 {
        self.gpu_counts.keys().next_back().copied().unwrap_or(0)
    }

    /// Those that take work or could be woken to, the soonest to be ready first.
    pub fn in_service(&self) -> Vec<&Host> {
        let mut hosts: Vec<&Host> = self.all().filter(|host| host.node.will_take_work()).collect();
        if !self.dormant.is_empty() {
            let order = [PowerState::Awake, PowerState::PoweringUp, PowerState::Asleep, PowerState::PoweringDown];
            hosts.sort_by_key(|host| {
                (order.iter().position(|state| *state == host.node.power.state), host.node.power.failed_wakes)
            });
        }
        hosts
    }

    pub fn silent(&self) -> &BTreeSet<(Time, String)> {
        &self.silent
    }

    pub fn expected(&self) -> u64 {
        self.expected
    }

    pub fn power_timers(&self) -> impl Iterator<Item = (Time, &Node)> {
        self.power_timers.iter().filter_map(|(time, name)| Some((*time, &self.get(name)?.node)))
    }

    /// Those that are not awake.
    pub fn dormant(&self) -> impl Iterator<Item = &Host> {
        self.dormant.iter().filter_map(|name| self.get(name))
    }

    pub fn can_sleep(&self, node: &Node) -> bool {
        self.power.policy.can_sleep(node)
    }

    /// What all of them have together, by the names that limits use.
    pub fn total(&self) -> &Tres {
        &self.total
    }

    pub fn is_cloud(&self, name: &str) -> bool {
        self.power.cloud.contains(name)
    }

    pub fn resume_seconds(&self, name: &str) -> u32 {
        self.power.resume_seconds(name)
    }

    /// Those with a reboot under way, and then those whose turn could come.
    pub fn reboots(&self) -> impl Iterator<Item = (Turn, &Node)> {
        self.reboots.iter().filter_map(|(turn, name)| Some((*turn, &self.get(&name.0)?.node)))
    }

    pub fn follow(&mut self, policy: &Policy) {
        if self.power.are_of(policy) {
            return;
        }
        self.power = PowerRules::of(policy);
        let timers = self.by_name.iter().filter_map(|(name, host)| Some((self.power.due(host)?, name.clone())));
        self.power_timers = timers.collect();
    }

    pub fn add(&mut self, node: Node) {
        let empty = FreeInventory::of_node(&node.name, &node.spec.inventory);
        let outline = Outline::of(&node.spec).into();
        let host = Host { inventory: empty.clone(), empty, node, jobs: BTreeSet::new(), cpus_given: 0, outline };
        self.enter_outline(&host.node.name, &host.outline, true);
        self.enter(&host.node.name, &host.index_keys(&self.power), true);
        self.by_name.insert(host.node.name.clone(), host);
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(host) = self.by_name.remove(name) {
            self.enter(name, &host.index_keys(&self.power), false);
            self.enter_outline(name, &host.outline, false);
        }
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Host)) {
        let Some(host) = self.by_name.get_mut(name) else { return };
        let before = host.index_keys(&self.power);
        change(host);
        let after = host.index_keys(&self.power);
        if before != after {
            self.enter(name, &before, false);
            if before.outline != after.outline {
                self.enter_outline(name, &before.outline, false);
                self.enter_outline(name, &after.outline, true);
            }
            self.enter(name, &after, true);
        }
    }

    fn enter(&mut self, name: &str, keys: &IndexKeys, present: bool) {
        toggle(&mut self.ranked, (keys.weight, NodeName(name.to_owned())), present);
        if let Some(rank) = keys.open {
            self.open.enter(name, rank, present);
            self.leaves.count_open(&keys.outline.leaf, rank, present);
            self.blocks.count_open(&keys.outline.block, rank, present);
        }
        if let Some(since) = keys.silent {
            toggle(&mut self.silent, (since, name.to_owned()), present);
        }
        if let Some(due) = keys.due {
            toggle(&mut self.power_timers, (due, name.to_owned()), present);
        }
        if let Some(turn) = keys.turn {
            toggle(&mut self.reboots, (turn, NodeName(name.to_owned())), present);
        }
        if keys.dormant {
            toggle(&mut self.dormant, name.to_owned(), present);
        }
        self.expected = shifted(self.expected, keys.expected.into(), present);
    }

    fn enter_outline(&mut self, name: &str, outline: &Outline, present: bool) {
        self.leaves.join(&outline.leaf, name, present);
        self.blocks.join(&outline.block, name, present);
        tres::shift(&mut self.total, &outline.tres, present);
        self.total.nodes = shifted(self.total.nodes, 1, present);
        count(&mut self.cpu_counts, outline.tres.cpus as u32, present);
        count(&mut self.gpu_counts, outline.gpus, present);
    }
}
