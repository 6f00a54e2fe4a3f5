//! The scheduler's state, apart from its jobs, as a snapshot keeps it.

use crate::{
    AssociationEntry, JobId, MailQueue, Members, Node, Outcome, PartitionChange, Policy, Rates, Receipt, Reservation,
    Time, Uid, UsageRecord,
};

/// A stored state is a `SnapshotHead` and the jobs, each prefixed with its length.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SnapshotHead {
    pub policy: Policy,
    pub next_job: JobId,
    pub nodes: Vec<Node>,
    pub outcomes: Vec<Outcome>,
    /// Of the arrays in memory, as they stand so far.
    pub arrays: Vec<Outcome>,
    /// Absent from a snapshot that is older than associations. Those of a new cluster then stand in.
    pub associations: Option<AssociationSnapshot>,
    pub partitions: Vec<PartitionChange>,
    pub reservations: Vec<Reservation>,
    pub rates: Rates,
    pub members: Members,
    pub crontabs: Vec<crate::Crontab>,
    pub cron_zone: crate::ZoneRules,
    /// The latest first.
    pub receipts: Vec<Receipt>,
    pub run_times: Vec<RunTimes>,
    pub mail: MailQueue,
    pub epilogs: Vec<crate::OwedEpilog>,
    pub cluster_settings: crate::ClusterSettings,
}

/// How long a user's last jobs ran, in seconds, the latest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunTimes {
    pub uid: Uid,
    pub seconds: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AssociationSnapshot {
    pub entries: Vec<AssociationEntry>,
    pub version: u64,
    pub last_association: u32,
    pub last_qos: u32,
    pub usage: Vec<UsageRecord>,
    pub decayed: Time,
}
