//! The host's GPUs, as the watcher on the host side tells them to compute.

use model::{GpuReading, IndexSet, Megabytes};

/// All that compute says to its watcher.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuWatch {
    pub interval_seconds: u32,
    /// If not, only `files` are watched.
    pub detects: bool,
    /// Those that the settings declare.
    pub files: Vec<String>,
    /// A made-up machine, in place of `/`.
    pub root: Option<String>,
}

/// A whole GPU, or one MIG instance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostGpu {
    /// On the PCI bus, or where that is not known, the device's file. MIG instances have their GPU's.
    pub address: String,
    pub is_amd: bool,
    pub model: String,
    /// Such as `3g.20gb`.
    pub mig_profile: Option<String>,
    pub memory: Megabytes,
    pub uuid: String,
    /// The GPU's own comes first.
    pub files: Vec<String>,
    /// The nearest, by the host's numbers.
    pub cpus: IndexSet,
    /// The address at the other end of each link to another GPU.
    pub peers: Vec<String>,
    /// Links to NVSwitches, through which it reaches every GPU that has some too.
    pub switch_links: u32,
    /// Why no job can use it. It follows the GPU's name in a sentence.
    pub fault: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuReport {
    /// In the order of their addresses.
    pub gpus: Vec<HostGpu>,
    /// Here `index` is a place in `gpus`.
    pub readings: Vec<GpuReading>,
    /// Of the declared files.
    pub missing_files: Vec<String>,
    /// The host has NVML, but it would not start, so that `gpus` lack what only it can tell.
    pub nvml_failure: Option<String>,
}

/// The GPUs that a node has taken up. It outlasts a reboot, so that one which is missing afterwards is noticed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuRecord {
    pub gpus: Vec<HostGpu>,
    /// How many the settings gave at the time. To change that is to accept the GPUs as they are.
    pub declared_count: Option<u32>,
}
