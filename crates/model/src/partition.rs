//! Partitions: the sets of nodes that jobs may use.

use std::fmt;
use std::str::FromStr;

use crate::{Gid, Megabytes, ParseError, PartitionState, PreemptMode, TimeLimit, TresWeights};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partition {
    pub name: String,
    /// Absent for every node.
    pub nodes: Option<NodeList>,
    pub default: bool,
    pub max_time: TimeLimit,
    pub default_time: Option<TimeLimit>,
    pub state: PartitionState,
    /// Takes the jobs that are submitted while this one takes none.
    pub alternate: Option<String>,
    /// Who may use it. An empty list allows all, and an account stands for those beneath it too.
    pub allow_groups: Vec<Gid>,
    pub allow_accounts: Vec<String>,
    pub deny_accounts: Vec<String>,
    pub allow_qos: Vec<String>,
    pub deny_qos: Vec<String>,
    /// Its limits hold for the partition's jobs, before those of their own QOS.
    pub qos: Option<String>,
    /// Jobs of a higher tier go first whatever their priority, and may preempt. Both are 1 where absent.
    pub tier: Option<u32>,
    pub priority_factor: Option<u32>,
    /// What becomes of its jobs when one of a higher tier needs their nodes, and after how long.
    pub preempt_mode: PreemptMode,
    pub grace_seconds: u32,
    pub min_nodes: Option<u32>,
    pub max_nodes: Option<u32>,
    /// Listed only with --all.
    pub hidden: bool,
    pub root_only: bool,
    pub refuses_root: bool,
    pub requires_reservation: bool,
    /// The hosts that jobs may be submitted from, by their names up to the first dot. Empty for any.
    pub submit_hosts: Vec<String>,
    /// `OverSubscribe=EXCLUSIVE`: its jobs get whole nodes.
    pub exclusive: bool,
    /// Its jobs are admitted as with `--exclusive=user`, and as with `--exclusive=topo`.
    pub exclusive_user: bool,
    pub exclusive_topo: bool,
    /// Absent where no CPU has two jobs.
    pub oversubscription: Option<Oversubscription>,
    /// For jobs that name no memory. At most one of the two.
    pub default_memory_per_cpu: Option<Megabytes>,
    pub default_memory_per_node: Option<Megabytes>,
    pub max_memory_per_node: Option<Megabytes>,
    /// A job that asks for more is given more CPUs.
    pub max_memory_per_cpu: Option<Megabytes>,
    /// For jobs with GPUs that name no CPUs for their tasks, and no memory.
    pub default_cpus_per_gpu: Option<u32>,
    pub default_memory_per_gpu: Option<Megabytes>,
    /// For its nodes, in place of the cluster's. Where partitions differ, the longest holds. `u32::MAX` is never.
    pub idle_after_seconds: Option<u32>,
    pub suspend_seconds: Option<u32>,
    pub resume_seconds: Option<u32>,
    /// Absent: a job is charged its largest share of each node, in CPUs.
    pub billing_weights: Option<TresWeights>,
    /// For how long all of a job's GPUs may be idle before it is warned, and before it is ended.
    pub idle_gpu_warn: TimeLimit,
    pub idle_gpu_end: TimeLimit,
}

/// `OverSubscribe=YES:n` and `FORCE:n`: a partition's jobs may share CPUs with one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Oversubscription {
    /// For all of its jobs, and not only those with `--oversubscribe`.
    pub is_forced: bool,
    /// The most on one CPU.
    pub jobs: u32,
}

impl FromStr for Oversubscription {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let malformed = || ParseError::malformed(text, "NO, YES or FORCE, the last two with a count such as FORCE:2");
        // Four is Slurm's count.
        let (mode, jobs) = text.split_once(':').unwrap_or((text, "4"));
        let is_forced = mode.eq_ignore_ascii_case("force");
        let jobs = jobs.parse().ok().filter(|jobs| *jobs > 0).ok_or_else(malformed)?;
        if is_forced || mode.eq_ignore_ascii_case("yes") { Ok(Self { is_forced, jobs }) } else { Err(malformed()) }
    }
}

impl fmt::Display for Oversubscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", if self.is_forced { "FORCE" } else { "YES" }, self.jobs)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeList {
    pub names: Vec<String>,
}

/// What `scontrol` made of a partition. It stands over the settings until they say something new about that partition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionChange {
    pub name: String,
    /// Absent if it is deleted.
    pub partition: Option<Partition>,
}

impl Partition {
    /// The name is the submitting command's word, so this keeps out mistakes, and not a user who means to get in.
    pub fn takes_jobs_from(&self, host: &[u8]) -> bool {
        let short = |name: &[u8]| name.split(|byte| *byte == b'.').next().unwrap_or_default().to_ascii_lowercase();
        self.submit_hosts.is_empty() || self.submit_hosts.iter().any(|allowed| short(allowed.as_bytes()) == short(host))
    }

    /// This one, with each field that differs from `old` to `new` as `new` has it.
    pub fn following(&self, old: &Self, new: &Self) -> Self {
        macro_rules! each {
            ($($field:ident)*) => {
                Self { $($field: if old.$field == new.$field { &self.$field } else { &new.$field }.clone()),* }
            };
        }
        each!(
            name nodes default max_time default_time state alternate allow_groups allow_accounts deny_accounts allow_qos
            deny_qos qos tier priority_factor preempt_mode grace_seconds min_nodes max_nodes hidden root_only
            refuses_root requires_reservation submit_hosts exclusive exclusive_user exclusive_topo oversubscription
            default_memory_per_cpu default_memory_per_node max_memory_per_node max_memory_per_cpu default_cpus_per_gpu
            default_memory_per_gpu idle_after_seconds suspend_seconds resume_seconds billing_weights idle_gpu_warn
            idle_gpu_end
        )
    }

    pub fn has(&self, node: &str) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.names.iter().any(|name| name == node))
    }

    /// How many jobs may be on a CPU that such a job has here, itself included.
    pub fn jobs_per_cpu(&self, resources: &crate::Resources) -> u32 {
        let has_asked = resources.selection.oversubscribe && !resources.exclusive;
        self.oversubscription.filter(|sharing| sharing.is_forced || has_asked).map_or(1, |sharing| sharing.jobs)
    }

    /// Whether no job would be ended for idle GPUs without a warning first.
    pub fn warns_before_idle_gpu_end(&self) -> bool {
        self.idle_gpu_end == TimeLimit::UNLIMITED || self.idle_gpu_warn < self.idle_gpu_end
    }
}
