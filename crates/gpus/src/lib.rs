//! What the kernel says of the host's GPUs, in `/proc`, `/sys` and `/dev`.
//!
//! No vendor's library is loaded here. The watcher in `step` adds what NVML knows; compute reads this much itself only
//! until its watcher has first answered. Every function takes the folder that stands for `/`.

pub mod amd;
mod files;
mod kind;
pub mod nvidia;
#[cfg(test)]
mod tests;

use std::path::Path;

use launch::HostGpu;

pub use files::near_cpus;
pub use kind::kind;

/// Whether a GPU's driver is loaded. Unlike a survey, this cannot wait on a driver that hangs.
pub fn has_driver(root: &Path) -> bool {
    nvidia::has_driver(root) || amd::has_driver(root)
}

/// For compute, which may be confined. NVIDIA's and then AMD's, each in the order of their addresses.
pub fn outline(root: &Path) -> Vec<HostGpu> {
    let mut gpus = nvidia::outline(root);
    gpus.extend(amd::survey(root).into_iter().map(|card| card.gpu));
    gpus
}

/// Finds fault with those that lack one of their files.
pub fn check_files(gpus: &mut [HostGpu]) {
    for gpu in gpus.iter_mut().filter(|gpu| gpu.fault.is_none()) {
        let missing = gpu.files.iter().find(|file| !Path::new(file).exists());
        gpu.fault = missing.map(|file| format!("has no file {file}"));
    }
}
