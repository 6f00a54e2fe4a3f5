//! What users and administrators order the scheduler to change.

use crate::{
    Dependency, Exit, Hardware, JobFilter, MarkKind, Megabytes, NextState, NodeList, NodeOverrides, Partition,
    PowerState, Refusal, Reservation, Selector, SignalOrder, Text, Time, TimeLimit, Urgency,
};

/// Something to do to the jobs that a filter selects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobOrder {
    /// With no selector in it, the order reaches only unfinished jobs that the caller may act on.
    pub filter: JobFilter,
    pub verb: JobAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobAction {
    Cancel,
    Signal(SignalOrder),
    /// A line for the job's error output.
    Notify(Text),
    /// True asks for a hold that the owner can release, even from an administrator.
    Hold(bool),
    Release,
    /// Puts the jobs ahead of their owner's others, in the order of the filter's selectors.
    Top,
    /// True holds the job as well.
    Requeue(bool),
    /// Requeues, and holds in the state SPECIAL_EXIT.
    RequeueAsSpecialExit,
    Update(Box<JobUpdate>),
    /// Of the steps that the filter names, or else of all the numbered steps of its jobs.
    UpdateSteps(StepUpdate),
    /// The owner of an allocation is done with it, and its command ended so.
    Relinquish(Exit),
    /// True suspends, and false resumes. For administrators.
    Suspend(bool),
}

/// `scontrol update StepId=`. The fields are as in [`JobUpdate`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepUpdate {
    pub time_limit: Option<TimeLimit>,
    pub time_limit_change_seconds: Option<i64>,
}

/// `scontrol update JobId=`. Absent fields stay as they are; an empty text, string or list clears its field.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobUpdate {
    pub name: Option<Text>,
    pub time_limit: Option<TimeLimit>,
    /// `TimeLimit=+5` and `TimeLimit=-5`.
    pub time_limit_change_seconds: Option<i64>,
    /// No limit lifts it.
    pub time_min: Option<TimeLimit>,
    pub begin: Option<Time>,
    pub deadline: Option<Time>,
    pub dependency: Option<Dependency>,
    pub nice: Option<i32>,
    pub priority: Option<u32>,
    pub comment: Option<Text>,
    pub admin_comment: Option<Text>,
    pub wckey: Option<Text>,
    pub account: Option<String>,
    pub qos: Option<String>,
    /// Comma-separated.
    pub partitions: Option<String>,
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    /// `NodeList=`: a running job gives up its other nodes.
    pub kept_nodes: Option<NodeList>,
    pub tasks: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub min_cpus_per_node: Option<u32>,
    pub memory_per_node: Option<Megabytes>,
    pub memory_per_cpu: Option<Megabytes>,
    pub required_nodes: Option<NodeList>,
    pub excluded_nodes: Option<NodeList>,
    pub constraint: Option<String>,
    pub preferred: Option<String>,
    pub contiguous: Option<bool>,
    /// As for --gres and --licenses.
    pub gres: Option<String>,
    pub licenses: Option<String>,
    pub requeue: Option<bool>,
    /// Zero lifts it.
    pub throttle: Option<u32>,
    pub work_dir: Option<Text>,
    pub stdin: Option<Text>,
    pub stdout: Option<Text>,
    pub stderr: Option<Text>,
    pub mail_user: Option<Text>,
    /// Comma-separated.
    pub mail_types: Option<String>,
    pub exclusive: Option<bool>,
    /// `NumCPUs=`: as many tasks as make up this many CPUs.
    pub cpus: Option<u32>,
    /// `EndTime=`, of a running job.
    pub end: Option<Time>,
    pub reservation: Option<String>,
    /// Only its least counts, what is specialised, its disk and its switches. No disk or no switches lifts that bound.
    pub hardware: Hardware,
}

/// An order's failure for one job or selector. The rest of the order still took effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobRefusal {
    pub job: Selector,
    pub refusal: Refusal,
}

/// `scontrol update NodeName=`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeOrder {
    pub nodes: Vec<String>,
    /// Needs a reason.
    pub mark: Option<MarkKind>,
    /// RESUME, UNDRAIN and IDLE.
    pub resume: bool,
    /// With `resume`, UNDRAIN: a node that was set down stays so.
    pub stays_down: bool,
    pub reason: Option<Text>,
    pub overrides: NodeOverrides,
    /// POWER_DOWN (as `PoweringDown`), and POWER_UP (as `PoweringUp`).
    pub power: Option<PowerState>,
    pub urgency: Urgency,
    pub reboot: Option<RebootOrder>,
    pub cancels_reboot: bool,
    /// `scontrol delete NodeName=`, for a node with no job that is not connected.
    pub delete: bool,
}

/// `scontrol reboot`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RebootOrder {
    pub is_asap: bool,
    pub next: NextState,
    pub reason: Option<Text>,
}

/// `scontrol create`, `update` and `delete`, for administrators.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClusterOrder {
    /// The partition as it is to be.
    CreatePartition(Partition),
    UpdatePartition(Partition),
    DeletePartition(String),
    CreateReservation(ReservationOrder),
    UpdateReservation(ReservationOrder),
    DeleteReservation(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservationOrder {
    /// As it is to be. With no name, a new one is named `stem` and a number.
    pub reservation: Reservation,
    pub stem: String,
    /// Choose nodes until there are this many, from its partition or the default one, with these features.
    pub node_count: Option<u32>,
    pub constraint: Option<String>,
    /// `Nodes=ALL`: all of its partition's, or of the cluster's.
    pub all_nodes: bool,
}
