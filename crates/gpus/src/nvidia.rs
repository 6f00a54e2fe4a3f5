//! NVIDIA's GPUs, as far as its driver tells without NVML: no memory, no links and no MIG instances.

use std::path::Path;

use launch::HostGpu;

use crate::files::{device_file, names, near_cpus, numbered, pci_devices, property, text};

const DRIVER: &str = "proc/driver/nvidia/gpus";

pub fn has_driver(root: &Path) -> bool {
    root.join(DRIVER).exists() || !numbered(&root.join("dev"), "nvidia").is_empty()
}

/// In the order of their addresses.
pub fn survey(root: &Path) -> Vec<HostGpu> {
    let driver = root.join(DRIVER);
    if !driver.exists() {
        return bare_files(root);
    }
    let with_cpus = |address: String| HostGpu { cpus: near_cpus(root, &address), ..describe(root, address) };
    names(&driver).into_iter().map(with_cpus).collect()
}

/// As much as a confined snap may read. It may not list the driver's folder, nor read which CPUs are beside a device.
pub fn outline(root: &Path) -> Vec<HostGpu> {
    let driver = root.join(DRIVER);
    if !driver.exists() {
        return bare_files(root);
    }
    let on_bus = names(&pci_devices(root)).into_iter();
    on_bus.filter(|address| driver.join(address).exists()).map(|address| describe(root, address)).collect()
}

pub fn file(root: &Path, minor: u32) -> String {
    device_file(root, &format!("nvidia{minor}"))
}

/// The two files that a MIG instance needs besides its GPU's.
pub fn mig_files(root: &Path, minor: u32, gpu_instance: u32, compute_instance: u32) -> Option<[String; 2]> {
    let minors = text(&root.join("proc/driver/nvidia-caps/mig-minors"));
    let file = |key: String| Some(device_file(root, &format!("nvidia-caps/nvidia-cap{}", property(&minors, &key)?)));
    let instance = format!("gpu{minor}/gi{gpu_instance}");
    Some([file(format!("{instance}/access"))?, file(format!("{instance}/ci{compute_instance}/access"))?])
}

/// A sandbox may have the devices alone. Where the driver's folder is there, a file that it lacks is a stale one.
fn bare_files(root: &Path) -> Vec<HostGpu> {
    let bare = |minor| HostGpu { address: file(root, minor), files: vec![file(root, minor)], ..HostGpu::default() };
    numbered(&root.join("dev"), "nvidia").into_iter().map(bare).collect()
}

fn describe(root: &Path, address: String) -> HostGpu {
    let information = text(&root.join(DRIVER).join(&address).join("information"));
    let field = |label: &str| information.lines().find_map(|line| Some(line.strip_prefix(label)?.trim()));
    let minor = field("Device Minor:").and_then(|minor| minor.parse().ok());
    HostGpu {
        model: field("Model:").unwrap_or_default().to_owned(),
        // Question marks stand for one that the driver has not read yet.
        uuid: field("GPU UUID:").filter(|uuid| !uuid.contains('?')).unwrap_or_default().to_owned(),
        files: minor.map(|minor| file(root, minor)).into_iter().collect(),
        address,
        ..HostGpu::default()
    }
}
