//! The daemon's settings.

use std::path::PathBuf;
use std::time::Duration;

use launch::SiteProgram;
use model::environment::GpuMaker;
use model::{DeclaredHardware, HostSettings, Megabytes, NodePricing};

#[derive(Clone, PartialEq)]
pub struct Options {
    /// Holds its certificate, which names the node, and what must outlast a restart.
    pub state: PathBuf,
    pub controller: String,
    /// Where gateways connect for steps' streams.
    pub listen: String,
    /// How other hosts reach `listen`, if not by this host's name.
    pub address: Option<String>,
    /// Where `step` connects.
    pub socket: PathBuf,
    /// For the jobs' `STOKEHOLD_SOCKET`.
    pub gateway_socket: PathBuf,
    /// The helper's own socket, or nothing for the system bus.
    pub helper: Option<PathBuf>,
    /// A file without which the helper is not called. It stands for snapd's connection, which some hosts do not
    /// enforce.
    pub helper_permit: Option<PathBuf>,
    /// Whether this host is a node.
    pub offer: bool,
    pub hardware: DeclaredHardware,
    /// As the host names it.
    pub tmp_folder: PathBuf,
    /// Each job gets a TMPDIR of its own there.
    pub job_tmp: bool,
    /// As the host names it. Each user's container images may take `image_cache` there.
    pub image_folder: PathBuf,
    pub image_cache: Megabytes,
    pub detect_gpus: bool,
    pub gpu_interval_seconds: u32,
    /// A made-up machine, in place of `/`.
    pub hardware_root: Option<PathBuf>,
    pub features: Vec<String>,
    pub weight: u32,
    pub pricing: Option<NodePricing>,
    pub gpu_maker: Option<GpuMaker>,
    /// Keep each job to its CPUs, where the host really has them.
    pub bind_cpus: bool,
    /// How long a process may outlive its SIGKILL before the node is drained.
    pub unkillable_after: Duration,
    pub programs: Programs,
    /// Nothing for a host that shares its files with no other.
    pub filesystem_domain: Option<String>,
    /// What it may keep of jobs' inputs.
    pub cache: Megabytes,
    /// For Wake-on-LAN. Detected unless it is given, and it may be given that there is none.
    pub wake_address: Option<Option<[u8; 6]>>,
    /// The part of all this that came from the cluster.
    pub cluster_settings: HostSettings,
    /// Why the node must take no jobs under these.
    pub fault: Option<String>,
    /// Its confinement, if it has any, lets it.
    pub may_read_rapl: bool,
}

/// The site's own programs. Each is a path and its arguments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Programs {
    /// A name in `/etc/passwd`, `UID` or `UID:GID`. Nothing for the default.
    pub user: Option<String>,
    pub timeout_seconds: u32,
    pub prolog: Option<Vec<String>>,
    pub epilog: Option<Vec<String>>,
    pub health_check: Option<Vec<String>>,
    pub health_interval_seconds: u32,
    pub checks_only_idle: bool,
    pub probes: Vec<PathBuf>,
    pub probe_interval_seconds: u32,
    pub check_timeout_seconds: u32,
    /// Powers this host down.
    pub sleep: Option<Vec<String>>,
    pub reboot: Option<Vec<String>>,
    /// These two run as the user.
    pub task_prolog: Option<Vec<String>>,
    pub task_epilog: Option<Vec<String>>,
}

impl Programs {
    pub(crate) fn has_prolog_or_epilog(&self) -> bool {
        self.prolog.is_some() || self.epilog.is_some()
    }

    pub(crate) fn program(&self, argv: &[String], environment: Vec<u8>) -> SiteProgram {
        let argv = argv.iter().map(|word| word.as_str().into()).collect();
        SiteProgram { argv, environment, timeout_seconds: self.timeout_seconds, ..SiteProgram::default() }
    }
}
