//! What a request says of sockets, cores, threads, local disk and the network.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use crate::{CpuDistribution, GresBinding, Megabytes};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HardwareRequest {
    /// Its nodes must have at least so many free sockets, each with so many free cores.
    pub sockets_per_node: Option<u32>,
    pub cores_per_socket: Option<u32>,
    /// Its nodes must have at least so many in a core, and its tasks use no more.
    pub threads_per_core: Option<u32>,
    /// At most.
    pub tasks_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    /// The second and third levels of `--distribution`.
    pub socket_distribution: Option<CpuDistribution>,
    pub core_distribution: Option<CpuDistribution>,
    /// `--core-spec` and `--thread-spec`: it has whole nodes, and leaves so many cores or threads of each unused.
    pub specialised_cores: Option<u32>,
    pub specialised_threads: Option<u32>,
    pub gres_binding: GresBinding,
    /// `--gres-flags=one-task-per-sharing`: no two of its tasks have shards of one GPU.
    pub one_task_per_gpu: bool,
    /// `--tmp`, on each node.
    pub disk: Option<Megabytes>,
    /// `--switches`: it waits for at most so many leaf switches, for so long after it became eligible. The
    /// controller sets the wait to zero once it is over.
    pub switches: Option<u32>,
    pub switch_wait_seconds: Option<u32>,
    /// `--segment`: its nodes come in groups of so many, each in one block or beneath one leaf switch.
    pub segment: Option<u32>,
}

impl HardwareRequest {
    /// How long a job waits for its `--switches` if it does not say, as in Slurm.
    const SWITCH_WAIT_SECONDS: u32 = 300;

    /// None if it has no such wait, or that is over.
    pub fn switch_wait(&self) -> Option<u32> {
        self.switches.map(|_| self.switch_wait_seconds.unwrap_or(Self::SWITCH_WAIT_SECONDS)).filter(|wait| *wait > 0)
    }

    /// Its `--switches`, for as long as it waits for them.
    pub fn awaited_switches(&self) -> Option<u32> {
        self.switch_wait().and(self.switches)
    }
}

/// Is read and changed as a [`HardwareRequest`] is. Most jobs say none of that, and then it takes only a pointer's room.
#[derive(Clone, Debug, Default)]
pub struct Hardware(Option<Box<HardwareRequest>>);

static NOTHING: LazyLock<HardwareRequest> = LazyLock::new(HardwareRequest::default);

impl Hardware {
    pub fn is_empty(&self) -> bool {
        self.0.as_deref().is_none_or(|request| *request == *NOTHING)
    }
}

impl From<HardwareRequest> for Hardware {
    fn from(request: HardwareRequest) -> Self {
        Self((request != *NOTHING).then(|| Box::new(request)))
    }
}

impl Deref for Hardware {
    type Target = HardwareRequest;

    fn deref(&self) -> &HardwareRequest {
        self.0.as_deref().unwrap_or(&NOTHING)
    }
}

impl DerefMut for Hardware {
    fn deref_mut(&mut self) -> &mut HardwareRequest {
        self.0.get_or_insert_default()
    }
}

impl Ord for Hardware {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.0.is_none() && other.0.is_none() { Ordering::Equal } else { (**self).cmp(&**other) }
    }
}

impl PartialOrd for Hardware {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Hardware {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Hardware {}

impl Hash for Hardware {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
