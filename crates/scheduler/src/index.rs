//! Entering a record in an index and taking it out again, by one piece of code, so that the two cannot differ.

use std::collections::{BTreeMap, BTreeSet};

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

/// Keeps how many records have each value. A value that none has is left out.
pub fn count<T: Ord + Copy>(counts: &mut BTreeMap<T, usize>, value: T, present: bool) {
    let count = counts.entry(value).or_default();
    *count = if present { *count + 1 } else { count.saturating_sub(1) };
    if *count == 0 {
        counts.remove(&value);
    }
}

/// Enters many at once, which costs less than one by one and leaves no room unused.
pub fn merge<K: Ord + Copy, V>(map: &mut BTreeMap<K, V>, mut entries: Vec<(K, V)>) {
    entries.sort_unstable_by_key(|(key, _)| *key);
    map.append(&mut BTreeMap::from_iter(entries));
}
