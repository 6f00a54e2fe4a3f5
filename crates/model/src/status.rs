//! What only the scheduler can tell about jobs and nodes. It is worked out when somebody asks, and never stored.

use crate::{GpuLoad, GresAllocation, JobId, Load, Megabytes, Money, Node, NodeState, Reason, Time, TimeLimit};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobStatus {
    pub reason: Reason,
    /// Slurm's more exact word for `reason`, such as AssocGrpCpuLimit, if it has one.
    pub reason_name: Option<String>,
    /// Of a pending job, where it is known.
    pub expected_start: Option<Time>,
    pub expected_nodes: Vec<String>,
    /// Why it waits, in a sentence or two. Only when asked for.
    pub explanation: Option<String>,
    /// The fewest nodes and CPUs that a pending job could run on; what a started one has.
    pub nodes: u32,
    pub cpus: u32,
    /// In all, likewise.
    pub memory: Megabytes,
    pub billing: u64,
    /// Of a job that waits only for room or a limit, unless its priority was set outright. Only when asked for.
    pub factors: Option<Factors>,
    /// As its nodes last said. Only when asked for.
    pub gpu_load: Option<Box<GpuLoad>>,
}

impl JobStatus {
    /// As Slurm words it.
    pub fn shown_reason(&self) -> &str {
        self.reason_name.as_deref().unwrap_or(self.reason.name())
    }
}

/// A pending job's priority, as `sprio` shows it. Each is from 0 to 1, before its weight.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Factors {
    pub age: f64,
    pub fair_share: f64,
    pub size: f64,
    pub partition: f64,
    pub qos: f64,
    pub association: f64,
    /// Added as it is: 2^31 while every weight is 0.
    pub site: u32,
    /// One for each of the policy's `tres_weights`, in their order: its part of what the cluster has.
    pub tres: Vec<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeView {
    pub node: Node,
    /// IDLE, MIXED or ALLOCATED by its CPUs, or DOWN. Drains and silence are in `node`.
    pub state: NodeState,
    pub allocated_cpus: u32,
    pub allocated_memory: Megabytes,
    pub allocated_gres: Vec<GresAllocation>,
    /// Some job there is on its way out.
    pub completing: bool,
    pub partitions: Vec<String>,
    /// As it last said, if it is connected.
    pub load: Option<Load>,
    pub gpu_load: Option<GpuLoad>,
    /// The reservation that it is in at present, and whether that is for maintenance.
    pub reservation: Option<String>,
    pub maintenance: bool,
    /// The only user, and the only label, whose jobs may join those that it has.
    pub owner: Option<crate::Uid>,
    pub mcs_label: Option<String>,
    /// It is in `power.pools`.
    pub is_cloud: bool,
}

/// When and where a job would start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forecast {
    /// The id that it would get.
    pub job: JobId,
    /// Absent if it waits for jobs with no time limit, or for nodes that are out of service.
    pub start: Option<Time>,
    pub cpus: u32,
    pub nodes: Vec<String>,
    pub partition: String,
    /// What an hour of it costs at present prices, if its nodes all have one, and the time limit that it would get.
    pub rate: Option<Money>,
    pub time_limit: TimeLimit,
    pub currency: String,
    /// What the site's rules said, and changed.
    pub messages: Vec<String>,
}
