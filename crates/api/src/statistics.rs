//! What the controller counts, for `sdiag` and the metrics.

use model::{Money, Time};

/// What the controller has counted since it started. An array's tasks count one each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub since: Time,
    pub now: Time,
    pub jobs: JobCounts,
    pub pending: u64,
    pub running: u64,
    /// The decisions that tried to start a job, and those of them that met one that did not fit.
    pub planning: Cycles,
    pub backfilling: Cycles,
    /// Of the journal, in microseconds.
    pub commits: Series,
    /// Messages that wait to be sent to nodes.
    pub node_backlog: u64,
    /// Commits that dbd has not said that it has saved.
    pub accounts_backlog: u64,
    /// Those that serve requests.
    pub threads: u64,
    pub load: ClusterLoad,
}

/// How things stand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterLoad {
    pub partitions: Vec<PartitionLoad>,
    pub nodes: Vec<NodeCount>,
    pub longest_wait_seconds: u64,
    /// Of the nodes that have a price and are not asleep.
    pub hourly_cost: Money,
    pub accounts_connected: bool,
    /// The journal cannot be written.
    pub is_read_only: bool,
}

/// The jobs of one partition, and what they use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionLoad {
    pub name: String,
    pub pending: u64,
    pub running: u64,
    pub suspended: u64,
    pub completing: u64,
    /// Of the running jobs.
    pub cpus: u64,
    pub hourly_cost: Money,
}

/// The nodes that are in one state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeCount {
    pub state: String,
    pub count: u64,
    pub cpus: u64,
}

/// How many jobs have reached each point of their life.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobCounts {
    pub submitted: u64,
    pub started: u64,
    pub backfilled: u64,
    pub completed: u64,
    pub cancelled: u64,
    /// Ended in any other state.
    pub failed: u64,
    /// Steps that a node could not start.
    pub failed_launches: u64,
    /// In seconds, from being eligible to starting.
    pub waits: Series,
}

/// What the scheduler's cycles have taken.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cycles {
    pub microseconds: Series,
    /// The jobs that were tried.
    pub depth: Series,
}

/// A summary of repeated measurements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Series {
    pub count: u64,
    pub last: u64,
    pub max: u64,
    pub total: u64,
    /// How many values were at most 1, above that and at most 4, then 16, and so on.
    pub buckets: Vec<u64>,
}
