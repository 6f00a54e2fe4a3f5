//! Goes down the queue in order, at a cost that grows with the jobs that are visited and not with those that are skipped.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Branch, Place, Queue};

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
    queue: &'a Queue,
    /// Every job that is still to be visited is one of these, or follows one in a part in which that is the first.
    frontier: BTreeMap<Place, FirstOf>,
}

pub(super) fn after<T>(value: T) -> (Bound<T>, Bound<T>) {
    (Bound::Excluded(value), Bound::Unbounded)
}

impl Queue {
    pub fn walk(&self) -> Walk<'_> {
        let first = self.heads.first().map(|place| (*place, FirstOf::Group));
        Walk { queue: self, frontier: first.into_iter().collect() }
    }
}

impl Walk<'_> {
    pub fn current(&self) -> Option<Place> {
        self.frontier.keys().next().copied()
    }

    /// Moves on from the current job, which `branch` holds.
    pub fn advance(&mut self, branch: &Branch<'_>, skip: Skip) {
        let Some((place, first_of)) = self.frontier.pop_first() else { return };
        if skip == Skip::Nothing {
            self.add(branch.next_in_line(), FirstOf::Nothing);
        }
        if first_of >= FirstOf::Line && skip < Skip::Owner {
            let mut lines = branch.owner.heads.range(after(place));
            let next = lines.find(|(_, size)| skip != Skip::NoSmaller || !size.is_at_least(branch.size));
            self.add(next.map(|(head, _)| *head), FirstOf::Line);
        }
        if first_of >= FirstOf::Owner && skip < Skip::Group {
            self.add(branch.group.heads.range(after(place)).next().copied(), FirstOf::Owner);
        }
        if first_of == FirstOf::Group {
            self.add(self.queue.heads.range(after(place)).next().copied(), FirstOf::Group);
        }
    }

    fn add(&mut self, place: Option<Place>, first_of: FirstOf) {
        if let Some(place) = place {
            self.frontier.insert(place, first_of);
        }
    }
}
