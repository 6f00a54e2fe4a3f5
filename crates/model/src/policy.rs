//! The settings that the scheduler reads.

use crate::{
    Backfill, Caller, IndexSet, Job, JobId, License, Megabytes, Node, NodeSpec, Partition, PrivateData, StepDefaults,
    TresWeights, Uid,
};

/// The settings that the scheduler reads. They enter through the journal, like everything else that it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub cluster: String,
    pub first_job_id: JobId,
    pub partitions: Vec<Partition>,
    pub licenses: Vec<License>,
    /// Those from which steps reserve.
    pub step_ports: Option<IndexSet>,
    /// Who, beside root, may act on any job or node.
    pub administrators: Vec<Uid>,
    /// How long an ended job stays in the queue's memory.
    pub min_job_age_seconds: u32,
    /// Between TERM and KILL.
    pub kill_grace_seconds: u32,
    /// How long a node may be silent before it is down.
    pub node_timeout_seconds: u32,
    pub requeue: bool,
    pub kill_on_invalid_dependency: bool,
    /// A user with no association is refused, rather than enrolled in the account `default`.
    pub requires_association: bool,
    pub priority: PriorityPolicy,
    pub power: PowerPolicy,
    /// Users see only their own jobs, and those of the accounts that they coordinate.
    pub private_jobs: bool,
    /// A job from `scrontab` is cancelled only with `scancel --cron`.
    pub guards_cron_jobs: bool,
    /// `salloc` with no command opens its shell on the job's first node.
    pub interactive_step: bool,
    pub backfill: Backfill,
    /// Users may give `scontrol top` for their own jobs.
    pub user_top: bool,
    pub transfer: TransferPolicy,
    pub private_data: Vec<PrivateData>,
    pub reboots: RebootPolicy,
    pub steps: StepDefaults,
    /// There is a `controller.prolog`.
    pub has_prolog: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RebootPolicy {
    pub at_once: Option<u32>,
    pub timeout_seconds: u32,
    /// The cluster's settings give some node a `site.reboot-program`.
    pub has_program: bool,
}

/// The greatest part of a priority that each factor can give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weights {
    /// These two, where absent, are 0 until the site has added an account.
    pub age: Option<u32>,
    pub fair_share: Option<u32>,
    pub size: u32,
    pub partition: u32,
    pub qos: u32,
    pub association: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PriorityPolicy {
    pub weights: Weights,
    /// The wait at which the age factor is full.
    pub max_age_seconds: u32,
    /// Of usage. Zero for no decay.
    pub half_life_seconds: u32,
    /// Between counts of usage, while there is any to count. Zero for none.
    pub period_seconds: u32,
    pub favour_small: bool,
    /// The priority that asking for all of the cluster's CPUs, memory or devices would give.
    pub tres_weights: Option<TresWeights>,
    /// `MAX_TRES`: of a partition's billing weights, only the heaviest term counts on each node.
    pub bills_largest_tres: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PowerPolicy {
    /// Absent if no node is powered down for being idle.
    pub idle_after_seconds: Option<u32>,
    /// How long a node takes to power down, and how long it may take to come back.
    pub suspend_seconds: u32,
    pub resume_seconds: u32,
    pub keep_awake: Vec<String>,
    /// Whether the controller has a program for each. Without, only nodes with `can_sleep` and `wake_address` can.
    pub has_suspend_program: bool,
    pub has_resume_program: bool,
    /// Nodes that count as asleep before they have ever joined, as those of a cloud do.
    pub pools: Vec<CloudNodes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudNodes {
    pub name: String,
    pub nodes: Vec<String>,
    pub spec: NodeSpec,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransferPolicy {
    /// What one user may have in the spool.
    pub quota: Megabytes,
    /// For a job's outputs to leave its node, and again to reach the submit host.
    pub time_limit_seconds: u32,
    /// How long outputs that could not be delivered are kept.
    pub keep_seconds: u32,
}

impl Policy {
    /// How long a node may be silent while most of the others are too, as the fault may then be the controller's.
    pub fn doubt_seconds(&self) -> u64 {
        12 * u64::from(self.node_timeout_seconds)
    }

    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn is_private(&self, data: PrivateData) -> bool {
        self.private_data.contains(&data)
    }

    /// As Slurm's `PrivateData` has it.
    pub fn private_words(&self) -> String {
        let words = self.private_data.iter().map(|data| data.name()).chain(self.private_jobs.then_some("jobs"));
        let words = Vec::from_iter(std::collections::BTreeSet::from_iter(words));
        if words.is_empty() { "none".into() } else { words.join(",") }
    }

    /// Whether the accounts show users only their own jobs. Others' jobs add up to their usage.
    pub fn has_private_history(&self) -> bool {
        self.private_jobs || self.is_private(PrivateData::Usage)
    }

    pub fn is_administrator(&self, uid: Uid) -> bool {
        uid == Uid::ROOT || self.administrators.contains(&uid)
    }

    /// Whether the settings alone let `caller` act on `job`. Operators and coordinators may too.
    pub fn trusts(&self, caller: &Caller, job: &Job) -> bool {
        caller.uid == job.uid || self.is_administrator(caller.uid)
    }
}

impl PowerPolicy {
    /// Whether there is a means to power the node down, and one to wake it.
    pub fn can_sleep(&self, node: &Node) -> bool {
        let can_wake = self.has_resume_program || node.spec.wake_address.is_some();
        self.has_suspend_program || (node.spec.can_sleep && can_wake)
    }
}
