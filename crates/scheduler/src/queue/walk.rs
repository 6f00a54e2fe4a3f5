//! Goes down the queue in order, at a cost that grows with the lanes and the jobs that are visited, and not with the
//! jobs that are skipped.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::iter::Peekable;
use std::ops::Bound;

use model::Size;

use super::{Branch, Group, Owner, Place, Queue, TooLarge};

/// Which later jobs of its group need no visit, in the light of the one just visited. Some of them may be visited all
/// the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    Nothing,
    Line,
    Lane,
    Owner,
    /// Those of any owner that are at least this large.
    From(Size),
    Group,
}

/// The largest part of the queue in which a job is the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FirstOf {
    Nothing,
    Line,
    Lane,
    Group,
}

/// What is skipped of one group.
#[derive(Default)]
struct Skipped<'a> {
    sizes: TooLarge,
    owners: BTreeSet<&'a Owner>,
    is_all: bool,
}

pub struct Walk<'a> {
    /// The groups that have not been reached, by their first jobs.
    groups: Peekable<btree_map::Iter<'a, Place, Box<Group>>>,
    /// Every job that is still to be visited in the other groups is one of these, or follows one in a part in which
    /// that is the first.
    frontier: BTreeMap<Place, (FirstOf, Branch<'a>)>,
    /// By the first job of the group.
    skipped: BTreeMap<Option<Place>, Skipped<'a>>,
}

impl Queue {
    pub fn walk(&self) -> Walk<'_> {
        let groups = self.groups.iter().peekable();
        let mut walk = Walk { groups, frontier: BTreeMap::new(), skipped: BTreeMap::new() };
        walk.reach_next_group();
        walk
    }
}

impl<'a> Walk<'a> {
    pub fn current(&self) -> Option<Branch<'a>> {
        self.frontier.values().next().map(|(_, branch)| *branch)
    }

    /// Those that may have a job left to visit. One can come more than once.
    pub fn groups_left(&self) -> impl Iterator<Item = &'a Group> {
        let reached = self.frontier.values().map(|(_, branch)| branch.group);
        reached.chain(self.groups.clone().map(|(_, group)| &**group))
    }

    /// Moves on until the current job is of a group that does not pass the test. A group that passes must always do so
    /// from then on.
    pub fn skip_groups_while(&mut self, is_skipped: impl Fn(&Group) -> bool) {
        while let Some(first) = self.frontier.first_entry()
            && is_skipped(first.get().1.group)
        {
            if first.remove().0 == FirstOf::Group {
                while self.groups.next_if(|(_, group)| is_skipped(group)).is_some() {}
                self.reach_next_group();
            }
            self.pass_skipped_jobs();
        }
    }

    /// Moves on from the current job.
    pub fn advance(&mut self, skip: Skip) {
        let Some(Branch { group, lane, .. }) = self.current() else { return };
        if matches!(skip, Skip::Owner | Skip::From(_) | Skip::Group) {
            let skipped = self.skipped.entry(group.head()).or_default();
            match skip {
                Skip::Owner => _ = skipped.owners.insert(&lane.key.owner),
                Skip::From(size) => skipped.sizes.add(size),
                _ => skipped.sizes.add(Size::LEAST),
            }
            skipped.is_all = group.sizes.shortest_besides(&skipped.sizes).is_none();
        }
        self.leave(skip);
        self.pass_skipped_jobs();
    }

    fn pass_skipped_jobs(&mut self) {
        while let Some(Branch { group, lane, size, .. }) = self.current()
            && let Some(skipped) = self.skipped.get(&group.head())
        {
            if skipped.owners.contains(&lane.key.owner) {
                self.leave(Skip::Lane);
            } else if skipped.sizes.contains(size) {
                self.leave(Skip::Line);
            } else {
                return;
            }
        }
    }

    /// Puts in the current job's stead those that follow it.
    fn leave(&mut self, skip: Skip) {
        let Some((place, (first_of, branch))) = self.frontier.pop_first() else { return };
        let group = branch.group;
        if first_of == FirstOf::Group {
            self.reach_next_group();
        }
        let skipped = self.skipped.get(&group.head());
        if skipped.is_some_and(|skipped| skipped.is_all) {
            return;
        }
        if first_of >= FirstOf::Line && !matches!(skip, Skip::Lane | Skip::Owner) {
            let next = branch.next_line(|size| skipped.is_none_or(|skipped| !skipped.sizes.contains(size)));
            self.add(next, FirstOf::Line);
        }
        if skip == Skip::Nothing {
            self.add(branch.next_in_line(), FirstOf::Nothing);
        }
        if first_of >= FirstOf::Lane {
            let next = group.lanes.range((Bound::Excluded(place), Bound::Unbounded)).next();
            self.add(next.and_then(|(_, lane)| group.first_of(lane)), FirstOf::Lane);
        }
    }

    fn reach_next_group(&mut self) {
        if let Some((_, group)) = self.groups.next() {
            self.add(group.lanes().next().and_then(|(_, lane)| group.first_of(lane)), FirstOf::Group);
        }
    }

    fn add(&mut self, branch: Option<Branch<'a>>, first_of: FirstOf) {
        if let Some(branch) = branch {
            self.frontier.insert(branch.place, (first_of, branch));
        }
    }
}
