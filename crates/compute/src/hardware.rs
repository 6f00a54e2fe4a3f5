//! What the machine has, from `/proc`, `/sys` and `/dev`. No vendor's library is loaded.

mod cores;
mod disk;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use model::environment::GpuMaker;
use model::grammar::gres::GPU;
use model::{Gres, Inventory, Load, Megabytes, NodeSpec, Time};

use crate::options::Options;
use crate::{clock, wake_on_lan};

#[derive(Debug, thiserror::Error)]
#[error("/proc/meminfo has no {label}")]
struct MissingFigure {
    label: &'static str,
}

/// The node, and the host's number for each of its CPUs if jobs are to be bound to them.
pub fn describe(options: &Options, bound: SocketAddr) -> io::Result<(NodeSpec, Vec<u32>)> {
    let root = Path::new("/");
    let declared = &options.hardware;
    let cpus = cores::offer(&cores::read(root, &cores::allowed()?), declared, options.bind_cpus);
    let mut gres = if options.detect_gpus { gpus(root) } else { Vec::new() };
    if let Some(files) = declared.gpu_files() {
        gres = vec![Gres { name: GPU.into(), kind: None, count: files.len() as u32 }];
    }
    let found = Inventory {
        memory: declared.memory.map_or_else(|| memory(root, "MemTotal:"), Ok)?,
        disk: declared.disk.unwrap_or_else(|| disk::size(&options.tmp_folder)),
        gres,
        ..cpus.inventory
    };
    let host_name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let by_name =
        || if bound.ip().is_unspecified() { format!("{host_name}:{}", bound.port()) } else { bound.to_string() };
    let system = nix::sys::utsname::uname()?;
    let now = clock::now();
    let uptime = nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME)?;
    let spec = NodeSpec {
        address: options.address.clone().unwrap_or_else(by_name),
        inventory: declared.apply(found).map_err(io::Error::other)?,
        network: declared.network.clone(),
        features: options.features.clone(),
        architecture: system.machine().to_string_lossy().into_owned(),
        system: format!("{} {}", system.sysname().display(), system.release().display()),
        version: env!("CARGO_PKG_VERSION").into(),
        booted: Time::from_seconds(now.seconds() - uptime.tv_sec()),
        daemon_started: now,
        weight: options.weight,
        pricing: options.pricing.clone(),
        wake_address: options.wake_address.unwrap_or_else(wake_on_lan::address).map(Vec::from),
        can_sleep: options.programs.sleep.is_some(),
        host_name,
        ..NodeSpec::default()
    };
    Ok((spec, cpus.host_cpus))
}

pub fn load(root: &Path) -> Option<Load> {
    let average: f64 = fs::read_to_string(root.join("proc/loadavg")).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(Load { hundredths: (average * 100.0).round() as u32, free_memory: memory(root, "MemAvailable:").ok()? })
}

fn memory(root: &Path, label: &'static str) -> io::Result<Megabytes> {
    let text = fs::read_to_string(root.join("proc/meminfo"))?;
    let kilobytes =
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok());
    kilobytes.map(|kilobytes| Megabytes(kilobytes >> 10)).ok_or_else(|| io::Error::other(MissingFigure { label }))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The driver's folder for each card. The snap may list the PCI bus and read in those folders, but may not list them.
fn nvidia_cards(root: &Path) -> Vec<PathBuf> {
    let driver = root.join("proc/driver/nvidia/gpus");
    if !driver.exists() {
        return Vec::new();
    }
    let devices = entries(&root.join("sys/bus/pci/devices"));
    if devices.is_empty() {
        return entries(&driver);
    }
    let folders = devices.iter().filter_map(|device| Some(driver.join(device.file_name()?)));
    folders.filter(|folder| folder.exists()).collect()
}

/// AMD's driver numbers its folders from 0, and the snap may not list them either.
fn amd_nodes(root: &Path) -> impl Iterator<Item = PathBuf> {
    let nodes = root.join("sys/devices/virtual/kfd/kfd/topology/nodes");
    (0_u32..).map(move |number| nodes.join(number.to_string())).take_while(|folder| folder.exists())
}

/// None if the node offers no GPUs.
pub fn gpu_maker(spec: &NodeSpec, configured: Option<GpuMaker>) -> Option<GpuMaker> {
    let offers_gpus = spec.inventory.gres.iter().any(|gres| gres.name == GPU);
    offers_gpus.then(|| configured.unwrap_or_else(|| cards(Path::new("/")).0))
}

/// The kind of each: NVIDIA's in the order of their bus addresses, or else AMD's. With none, the maker is NVIDIA.
fn cards(root: &Path) -> (GpuMaker, Vec<Option<String>>) {
    let model = |folder: &PathBuf| {
        let text = fs::read_to_string(folder.join("information")).ok()?;
        kind(text.lines().find_map(|line| line.strip_prefix("Model:"))?)
    };
    let mut nvidia: Vec<Option<String>> = nvidia_cards(root).iter().map(model).collect();
    if nvidia.is_empty() {
        let is_card = |path: &&PathBuf| {
            path.file_name().and_then(|name| name.to_str()?.strip_prefix("nvidia")?.parse::<u32>().ok()).is_some()
        };
        nvidia = entries(&root.join("dev")).iter().filter(is_card).map(|_| None).collect();
    }
    // The CPUs are listed there too, with an id of 0.
    let is_card = |folder: &PathBuf| fs::read_to_string(folder.join("gpu_id")).is_ok_and(|id| id.trim() != "0");
    let amd: Vec<Option<String>> = amd_nodes(root).filter(is_card).map(|_| None).collect();
    if nvidia.is_empty() && !amd.is_empty() { (GpuMaker::Amd, amd) } else { (GpuMaker::Nvidia, nvidia) }
}

/// Neighbours of one model are one entry.
fn gpus(root: &Path) -> Vec<Gres> {
    let (_, kinds) = cards(root);
    kinds
        .chunk_by(|left, right| left == right)
        .map(|same| Gres { name: GPU.into(), kind: same[0].clone(), count: same.len() as u32 })
        .collect()
}

/// `a100` for `NVIDIA A100-SXM4-80GB`, and `rtx4090` for `NVIDIA GeForce RTX 4090`: what people write after `gpu:`.
fn kind(model: &str) -> Option<String> {
    let model = model.to_ascii_lowercase();
    let words: Vec<&str> =
        model.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let at = words.iter().position(|word| word.contains(|character: char| character.is_ascii_digit()))?;
    let is_bare_number = words[at].starts_with(|character: char| character.is_ascii_digit());
    Some(words[if is_bare_number { at.checked_sub(1)? } else { at }..=at].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    fn found(files: &[(&str, &str)]) -> Vec<String> {
        gpus(machine(files).path()).iter().map(Gres::to_string).collect()
    }

    #[test]
    fn the_maker_is_amd_only_where_there_is_no_card_of_nvidias() {
        let amd = ("sys/devices/virtual/kfd/kfd/topology/nodes/0/gpu_id", "4711");
        assert_eq!(cards(machine(&[amd]).path()).0, GpuMaker::Amd);
        assert_eq!(cards(machine(&[amd, ("dev/nvidia0", "")]).path()).0, GpuMaker::Nvidia);
    }

    #[test]
    fn gpus_are_found_with_the_kind_that_people_write() {
        let cards = [
            ("proc/driver/nvidia/gpus/0000:07:00.0/information", "Model: \t\t NVIDIA A100-SXM4-80GB\nIRQ: 5\n"),
            ("proc/driver/nvidia/gpus/0000:0a:00.0/information", "Model: \t\t NVIDIA A100-SXM4-80GB\n"),
            ("proc/driver/nvidia/gpus/0000:41:00.0/information", "Model: \t\t NVIDIA GeForce RTX 4090\n"),
        ];
        assert_eq!(found(&cards), ["gpu:a100:2", "gpu:rtx4090:1"]);
        assert_eq!(
            found(&[("dev/nvidia0", ""), ("dev/nvidia1", ""), ("dev/nvidiactl", ""), ("dev/nvidia-uvm", "")]),
            ["gpu:2"]
        );
        let amd = "sys/devices/virtual/kfd/kfd/topology/nodes";
        assert_eq!(found(&[(&format!("{amd}/0/gpu_id"), "0\n"), (&format!("{amd}/1/gpu_id"), "4711\n")]), ["gpu:1"]);
        assert!(found(&[("dev/null", "")]).is_empty());
    }

    #[test]
    fn nvidias_cards_are_those_devices_on_the_bus_that_its_driver_describes() {
        let files = [
            ("sys/bus/pci/devices/0000:00:1f.0/vendor", "0x8086\n"),
            ("sys/bus/pci/devices/0000:07:00.0/vendor", "0x10de\n"),
            ("sys/bus/pci/devices/0000:07:00.1/vendor", "0x10de\n"),
            ("proc/driver/nvidia/gpus/0000:07:00.0/information", "Model: \t\t NVIDIA H100 PCIe\n"),
            // Only a listing of the driver's folder, which the snap is denied, would find this one.
            ("proc/driver/nvidia/gpus/0000:99:00.0/information", "Model: \t\t Tesla T4\n"),
        ];
        assert_eq!(found(&files), ["gpu:h100:1"]);
    }

    #[test]
    fn memory_and_load_are_what_the_kernel_reports() {
        let meminfo = ("proc/meminfo", "MemTotal:  24680448 kB\nMemFree: 1024 kB\nMemAvailable: 2048 kB\n");
        let root = machine(&[meminfo, ("proc/loadavg", "0.10 1.15 3.00 1/200 4711\n")]);
        assert_eq!(memory(root.path(), "MemTotal:").unwrap(), Megabytes(24102));
        assert_eq!(load(root.path()), Some(Load { hundredths: 115, free_memory: Megabytes(2) }));
    }
}
