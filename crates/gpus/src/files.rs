//! Small files in `/proc` and `/sys`. One that is absent or denied reads as empty.

use std::fs;
use std::path::{Path, PathBuf};

use model::IndexSet;

pub fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim().to_owned()
}

pub fn number(path: &Path) -> Option<u64> {
    text(path).parse().ok()
}

/// The number on the line `KEY NUMBER`.
pub fn property(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.trim().parse().ok())
}

/// Sorted.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// The N of each name in `folder` that is `stem` and a number N, in order.
pub fn numbered(folder: &Path, stem: &str) -> Vec<u32> {
    let mut numbers: Vec<u32> = names(folder).iter().filter_map(|name| name.strip_prefix(stem)?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

pub fn device_file(root: &Path, name: &str) -> String {
    root.join("dev").join(name).display().to_string()
}

pub fn pci_devices(root: &Path) -> PathBuf {
    root.join("sys/bus/pci/devices")
}

/// The host's CPUs beside the device at this address.
pub fn near_cpus(root: &Path, address: &str) -> IndexSet {
    text(&pci_devices(root).join(address).join("local_cpulist")).parse().unwrap_or_default()
}
