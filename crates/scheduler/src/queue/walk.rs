//! Goes down the queue in order, at a cost that grows with the jobs that are visited and not with those that are
//! skipped.

use std::collections::{BTreeMap, btree_map};
use std::iter::Peekable;
use std::ops::Bound;

use super::{Branch, Group, Place, Queue};

/// Which later jobs need no visit, in the light of the one just visited. Some of them may be visited all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    Nothing,
    Line,
    /// The owner's lines that ask for at least as much time and memory.
    NoSmaller,
    Owner,
    Group,
}

/// The largest part of the queue in which a job is the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FirstOf {
    Nothing,
    Line,
    Owner,
    Group,
}

pub struct Walk<'a> {
    /// The groups that have not been reached, by their first jobs.
    groups: Peekable<btree_map::Iter<'a, Place, Box<Group>>>,
    /// Every job that is still to be visited in the other groups is one of these, or follows one in a part in which
    /// that is the first.
    frontier: BTreeMap<Place, (FirstOf, &'a Group)>,
}

pub(super) fn after<T>(value: T) -> (Bound<T>, Bound<T>) {
    (Bound::Excluded(value), Bound::Unbounded)
}

impl Queue {
    pub fn walk(&self) -> Walk<'_> {
        let mut walk = Walk { groups: self.groups.iter().peekable(), frontier: BTreeMap::new() };
        walk.reach_next_group();
        walk
    }
}

impl<'a> Walk<'a> {
    pub fn current(&self) -> Option<(Place, &'a Group)> {
        self.frontier.first_key_value().map(|(place, (_, group))| (*place, *group))
    }

    /// Moves on until the current job is of a group that does not pass the test. A group that passes must always do so
    /// from then on.
    pub fn skip_groups_while(&mut self, is_skipped: impl Fn(&Group) -> bool) {
        while let Some(first) = self.frontier.first_entry()
            && is_skipped(first.get().1)
        {
            if first.remove().0 == FirstOf::Group {
                while self.groups.next_if(|(_, group)| is_skipped(group)).is_some() {}
                self.reach_next_group();
            }
        }
    }

    /// Moves on from the current job, which `branch` holds.
    pub fn advance(&mut self, branch: &Branch<'a>, skip: Skip) {
        let Some((place, (first_of, group))) = self.frontier.pop_first() else { return };
        if skip == Skip::Nothing {
            self.add(branch.next_in_line(), FirstOf::Nothing, group);
        }
        if first_of >= FirstOf::Line && skip < Skip::Owner {
            let mut lines = branch.owner.heads.range(after(place));
            let next = lines.find(|(_, size)| skip != Skip::NoSmaller || !size.is_at_least(branch.size));
            self.add(next.map(|(head, _)| *head), FirstOf::Line, group);
        }
        if first_of >= FirstOf::Owner && skip < Skip::Group {
            self.add(branch.group.heads.range(after(place)).next().copied(), FirstOf::Owner, group);
        }
        if first_of == FirstOf::Group {
            self.reach_next_group();
        }
    }

    fn reach_next_group(&mut self) {
        if let Some((place, group)) = self.groups.next() {
            self.add(Some(*place), FirstOf::Group, group);
        }
    }

    fn add(&mut self, place: Option<Place>, first_of: FirstOf, group: &'a Group) {
        if let Some(place) = place {
            self.frontier.insert(place, (first_of, group));
        }
    }
}
