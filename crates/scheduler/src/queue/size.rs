//! The sizes that a group's jobs have, and those that have been ruled out.

use std::collections::BTreeMap;
use std::ops::Bound;

use model::{Megabytes, Size, TimeLimit};

use super::sized_set::SizedSet;
use crate::index::count;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sizes {
    /// How many lines have each.
    lines: BTreeMap<Size, usize>,
    distinct: SizedSet<Size>,
    /// How many of those have each amount.
    memories: BTreeMap<Megabytes, usize>,
}

/// Sizes that are too large for some purpose: each of these, and all that are at least as large as one of them.
#[derive(Clone, Debug, Default)]
pub struct TooLarge(Vec<Size>);

impl TooLarge {
    pub fn contains(&self, size: Size) -> bool {
        self.0.iter().any(|least| size.is_at_least(*least))
    }

    pub fn add(&mut self, least: Size) {
        self.0.retain(|other| !other.is_at_least(least));
        self.0.push(least);
    }
}

impl Sizes {
    pub(super) fn count(&mut self, size: Size, present: bool) {
        let before = self.lines.len();
        count(&mut self.lines, size, present);
        if self.lines.len() == before {
            return;
        }
        count(&mut self.memories, size.memory, present);
        if present { self.distinct.insert(size) } else { self.distinct.remove(size) }
    }

    /// No line is smaller in either respect.
    pub fn smallest(&self) -> Option<Size> {
        Some(Size { time_limit: self.lines.keys().next()?.time_limit, memory: *self.memories.keys().next()? })
    }

    /// No line is larger in either respect.
    pub fn largest(&self) -> Option<Size> {
        let time_limit = self.lines.keys().next_back()?.time_limit;
        Some(Size { time_limit, memory: *self.memories.keys().next_back()? })
    }

    /// The one with the least time, of those that are not too large.
    pub fn shortest_besides(&self, too_large: &TooLarge) -> Option<Size> {
        self.distinct.wanted_from(Bound::Unbounded, |size| !too_large.contains(size)).next()
    }

    /// From a size that fails, down to one that fails although any less memory or time that a line has would pass. It
    /// rules out at once what could otherwise take a try for each line.
    pub fn least_that_fails(&self, size: Size, mut fails: impl FnMut(Size) -> bool) -> Size {
        let smallest = self.smallest().unwrap_or(size);
        if smallest == size || fails(smallest) {
            return smallest;
        }
        let mut fails = |size: Size| size != smallest && fails(size);
        let next_memory = |from: u64| Some(self.memories.range(Megabytes(from)..).next()?.0.0);
        let memory = lowest(size.memory.0, next_memory, |memory| fails(Size { memory: Megabytes(memory), ..size }));
        let size = Size { memory: Megabytes(memory), ..size };

        let seconds = |size: &Size| size.time_limit.seconds().unwrap_or(u64::MAX);
        let with_time = |seconds: u64| {
            let time_limit = if seconds == u64::MAX { TimeLimit::UNLIMITED } else { TimeLimit::from_seconds(seconds) };
            Size { time_limit, ..size }
        };
        let next_time = |from: u64| {
            let start = Size { memory: Megabytes(0), ..with_time(from.max(1)) };
            Some(seconds(self.lines.range(start..).next()?.0))
        };
        with_time(lowest(seconds(&size), next_time, |seconds| fails(with_time(seconds))))
    }
}

/// The lowest value that fails, by halving. `next` gives the first value from a number on.
fn lowest(mut failing: u64, next: impl Fn(u64) -> Option<u64>, mut fails: impl FnMut(u64) -> bool) -> u64 {
    // The values in this range are still in doubt.
    let mut floor = 0;
    let mut ceiling = failing;
    while floor < ceiling {
        // The very lowest comes first, as it fails too whenever the other part of the size is the cause.
        let from = if floor == 0 { 0 } else { floor.midpoint(ceiling) };
        match next(from).filter(|value| *value < ceiling) {
            Some(value) if fails(value) => {
                failing = value;
                ceiling = from;
            }
            Some(value) => floor = value + 1,
            None => ceiling = from,
        }
    }
    failing
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(seconds: u64, memory: u64) -> Size {
        Size { time_limit: TimeLimit::from_seconds(seconds), memory: Megabytes(memory) }
    }

    #[test]
    fn the_least_size_that_fails_is_found_in_few_tries() {
        let mut sizes = Sizes::default();
        for number in 0..10_000 {
            sizes.count(size(60 * number, 10_000 - number), true);
        }
        let mut tries = 0;
        let least = sizes.least_that_fails(size(0, 9000), |tried| {
            tries += 1;
            tried.is_at_least(size(1000, 500))
        });
        assert_eq!(least, size(1020, 500));
        assert!(tries < 40, "{tries}");

        let mut too_large = TooLarge::default();
        too_large.add(size(1, 500));
        assert_eq!(sizes.shortest_besides(&too_large), Some(size(60 * 9501, 499)));
    }
}
