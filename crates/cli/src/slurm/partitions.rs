//! What several commands say of a partition.

use model::{Partition, PreemptMode};

use crate::names;

/// By name. Empty if it is open to all.
pub fn groups(partition: &Partition) -> String {
    partition.allow_groups.iter().map(|&gid| names::group(gid)).collect::<Vec<_>>().join(",")
}

pub fn preempt_mode(partition: &Partition) -> PreemptMode {
    partition.preempt_mode.max(PreemptMode::Off)
}

pub fn oversubscribe(partition: &Partition) -> &'static str {
    if partition.exclusive { "EXCLUSIVE" } else { "NO" }
}
