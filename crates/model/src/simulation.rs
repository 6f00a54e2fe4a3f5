//! What `stokehold simulate` hands the scheduler, and what it gets back.

use crate::{JobRequest, SnapshotHead, Time, Uid};

/// Replays jobs on a cluster, of which it is given the policy, the nodes and the associations.
pub type Simulator = fn(SnapshotHead, Vec<Arrival>) -> ScheduleFigures;

/// One job of a log.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub at: Time,
    pub uid: Uid,
    pub request: JobRequest,
    /// How long it runs, unless its time limit comes first.
    pub seconds: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct ScheduleFigures {
    /// Those that ran to their end. The means are over these.
    pub jobs: u64,
    pub mean_bounded_slowdown: f64,
    pub mean_wait_seconds: f64,
    pub max_wait_seconds: f64,
    /// Of the CPUs, from the first submission to the last end.
    pub utilisation: f64,
    /// Why the first job that was refused was.
    pub first_refusal: Option<String>,
}
