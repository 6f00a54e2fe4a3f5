//! The nodes, with what is free on each, in the order in which they are offered to jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use model::{JobId, Node, Time};

use crate::room::Room;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub node: Node,
    pub room: Room,
    /// The room as it would be with nothing running.
    pub empty: Room,
    pub jobs: BTreeSet<JobId>,
}

/// By weight, then `node2` before `node10`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Rank(u32, String);

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0).then_with(|| model::grammar::hostlist::compare(&self.1, &other.1))
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosts {
    by_name: BTreeMap<String, Host>,
    ranked: BTreeSet<Rank>,
    /// Those that take work and have a free CPU, so that a full cluster costs nothing to search. Within a weight the
    /// idle ones (`true`) come last, which keeps them whole for jobs that need all of one.
    open: BTreeSet<(u32, bool, Rank)>,
    /// Those that are lost but not yet down, by how long.
    silent: BTreeSet<(Time, String)>,
}

/// What decides a host's place in the indexes.
#[derive(PartialEq)]
struct Standing {
    weight: u32,
    open: bool,
    idle: bool,
    silent: Option<Time>,
}

impl Host {
    fn standing(&self) -> Standing {
        let node = &self.node;
        let open = node.takes_work() && !self.room.free.cpus.is_empty();
        let idle = self.room.free.cpus.len() == self.room.whole.cpus.len();
        Standing { weight: node.weight(), open, idle, silent: node.lost.filter(|_| !node.is_down()) }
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
        self.ranked.iter().filter_map(|rank| self.get(&rank.1))
    }

    pub fn open(&self) -> impl Iterator<Item = &Host> {
        self.open.iter().filter_map(|(.., rank)| self.get(&rank.1))
    }

    pub fn longest_silent(&self) -> Option<&(Time, String)> {
        self.silent.first()
    }

    pub fn add(&mut self, node: Node) {
        let empty = Room::of_node(&node.name, &node.spec);
        let host = Host { room: empty.clone(), empty, node, jobs: BTreeSet::new() };
        self.enter(&host.node.name, &host.standing(), true);
        self.by_name.insert(host.node.name.clone(), host);
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Host)) {
        let Some(host) = self.by_name.get_mut(name) else { return };
        let before = host.standing();
        change(host);
        let after = host.standing();
        if before != after {
            self.enter(name, &before, false);
            self.enter(name, &after, true);
        }
    }

    fn enter(&mut self, name: &str, standing: &Standing, present: bool) {
        let rank = Rank(standing.weight, name.to_owned());
        if standing.open {
            super::apply::toggle(&mut self.open, (standing.weight, standing.idle, rank.clone()), present);
        }
        if let Some(lost) = standing.silent {
            super::apply::toggle(&mut self.silent, (lost, name.to_owned()), present);
        }
        super::apply::toggle(&mut self.ranked, rank, present);
    }
}
