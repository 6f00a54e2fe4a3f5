//! The nodes by their leaf switch or their block, with how many of each group are free.

use std::collections::{BTreeMap, BTreeSet};

use super::NodeName;
use super::open::{Occupancy, Rank};
use crate::index::toggle;

/// The name of the group that all nodes with no place in the network are in. It is counted only as [`Level::All`], so
/// that a site with no topology pays nothing for this index.
pub const UNPLACED: &str = "";

/// Nodes with more free GPUs are counted as having this many.
const COUNTED_GPUS: u32 = 16;

/// Which of a group's nodes are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    All,
    /// Those that take work, and have a free core and at least so many free GPUs.
    Open(u32),
    /// Those that take work, and run nothing.
    Idle,
}

impl Level {
    pub fn with_gpus(count: u32) -> Self {
        Self::Open(count.min(COUNTED_GPUS))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Group {
    members: BTreeSet<NodeName<String>>,
    counts: BTreeMap<Level, u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    by_name: BTreeMap<String, Group>,
    /// No count is zero.
    by_count: BTreeSet<(Level, u32, String)>,
}

impl Groups {
    /// Whether it makes any difference to a job which nodes it has.
    pub fn is_divided(&self) -> bool {
        self.by_name.len() > 1
    }

    pub fn members(&self, group: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.by_name.get(group).into_iter().flat_map(|group| &group.members).map(|name| name.0.as_str())
    }

    /// The node must not be counted as open while it joins or leaves.
    pub fn join(&mut self, group: &str, node: &str, present: bool) {
        toggle(&mut self.by_name.entry(group.to_owned()).or_default().members, NodeName(node.to_owned()), present);
        self.count(group, Level::All, present);
        if self.members(group).next().is_none() {
            self.by_name.remove(group);
        }
    }

    pub fn count_open(&mut self, group: &str, rank: Rank, present: bool) {
        if group == UNPLACED {
            return;
        }
        let idle = (rank.occupancy == Occupancy::Idle).then_some(Level::Idle);
        for level in (0..=rank.free_gpus.min(COUNTED_GPUS)).map(Level::Open).chain(idle) {
            self.count(group, level, present);
        }
    }

    fn count(&mut self, name: &str, level: Level, present: bool) {
        let Some(group) = self.by_name.get_mut(name) else { return };
        let before = group.counts.remove(&level).unwrap_or(0);
        let after = if present { before + 1 } else { before.saturating_sub(1) };
        self.by_count.remove(&(level, before, name.to_owned()));
        if after > 0 {
            group.counts.insert(level, after);
            self.by_count.insert((level, after, name.to_owned()));
        }
    }

    /// Those that count from `least` up to but not including `most` nodes, the smallest first.
    fn counting(&self, level: Level, least: u32, most: u32) -> impl DoubleEndedIterator<Item = (u32, &str)> {
        let range = self.by_count.range((level, least, String::new())..(level, most, String::new()));
        range.map(|(_, count, name)| (*count, name.as_str()))
    }

    /// All of its nodes may be free, for all that is known.
    fn uncounted(&self, level: Level) -> Option<(u32, &str)> {
        self.by_name.get(UNPLACED).filter(|_| level != Level::All).map(|group| (group.members.len() as u32, UNPLACED))
    }

    /// Every group with a node that counts: those that could hold so many nodes by themselves, the smallest first, and
    /// then the others, the largest first.
    pub fn promising_first(&self, level: Level, nodes: u32) -> impl Iterator<Item = &str> {
        let placed = self.counting(level, nodes, u32::MAX).chain(self.counting(level, 0, nodes).rev());
        self.uncounted(level).into_iter().chain(placed).map(|(_, name)| name)
    }

    /// So many nodes cannot be had from fewer groups than this.
    pub fn fewest_for(&self, level: Level, nodes: u32) -> usize {
        let mut uncounted = self.uncounted(level).map(|(count, _)| count);
        let mut counts = self.counting(level, 0, u32::MAX).rev().map(|(count, _)| count).peekable();
        let mut found = 0_u32;
        let mut groups = 0;
        while found < nodes
            && let Some(count) = uncounted.take_if(|own| Some(&*own) >= counts.peek()).or_else(|| counts.next())
        {
            found = found.saturating_add(count);
            groups += 1;
        }
        groups
    }
}
