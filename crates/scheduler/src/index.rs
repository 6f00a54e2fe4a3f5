//! Entering a record in an index and taking it out again, by one piece of code, so that the two cannot differ.

use std::collections::BTreeSet;

pub fn toggle<T: Ord>(set: &mut BTreeSet<T>, value: T, present: bool) {
    if present {
        set.insert(value);
    } else {
        set.remove(&value);
    }
}

/// Wraps, so that taking away always undoes adding.
pub fn shifted(sum: u64, part: u64, present: bool) -> u64 {
    if present { sum.wrapping_add(part) } else { sum.wrapping_sub(part) }
}
