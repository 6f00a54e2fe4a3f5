//! Job arrays. One record stands for all the tasks that wait, and a task gets its own when it starts.

use crate::{Exit, IndexSet, JobId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArraySpec {
    pub tasks: IndexSet,
    pub throttle: Option<u32>,
}

/// A record's part of an array: one task, or the tasks that have not been split off yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArrayPart {
    pub id: JobId,
    pub tasks: IndexSet,
    /// True once the record stands for one task, shown as `7_3` and not `7_[3]`.
    pub single: bool,
    pub throttle: Option<u32>,
    /// Of the array as it was submitted.
    pub min: u32,
    pub max: u32,
    pub step: u32,
    pub count: u32,
}

/// Which tasks of an array have ended, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArrayProgress {
    pub tasks: IndexSet,
    pub started: IndexSet,
    pub succeeded: IndexSet,
    pub failed: IndexSet,
    /// The worst exit among the failed.
    pub worst: Exit,
}
