//! What the machine has, and what of that the node offers. No vendor's library is loaded.

mod cores;
mod disk;
mod gpus;

use std::net::SocketAddr;
use std::path::Path;
use std::{fs, io};

use launch::HostGpu;
use model::environment::GpuMaker;
use model::grammar::gres::GPU;
use model::{DeclaredHardware, HardwareError, Inventory, Load, Megabytes, NodeSpec, Time};

use crate::options::Options;
use crate::{clock, wake_on_lan};

#[derive(Debug, thiserror::Error)]
#[error("/proc/meminfo has no {label}")]
struct MissingFigure {
    label: &'static str,
}

/// The host, but for its GPUs, which may come and go.
pub struct Machine {
    pub declared: DeclaredHardware,
    /// Its CPUs, memory and disk.
    found: Inventory,
    /// The host's number for each of the node's CPUs. Empty where they are made up.
    threads: Vec<u32>,
    binds_cpus: bool,
    gpu_maker: Option<GpuMaker>,
}

/// What the node offers, given the host's GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Equipment {
    pub inventory: Inventory,
    /// For each of the node's GPUs, the host's. None for one that is only declared.
    pub gpus: Vec<Option<HostGpu>>,
    /// None if it offers no GPUs.
    pub gpu_maker: Option<GpuMaker>,
    /// Of the host's GPUs that are not in the inventory, which no job may open.
    pub withheld_files: Vec<String>,
}

impl Machine {
    pub fn read(options: &Options) -> io::Result<Self> {
        let declared = options.hardware.clone();
        let host_cores = match &options.hardware_root {
            Some(root) => cores::read(root, &cores::online(root)?),
            None => cores::read(Path::new("/"), &cores::allowed()?),
        };
        let binds_cpus = options.bind_cpus && options.hardware_root.is_none();
        let cpus = cores::offer(&host_cores, &declared, binds_cpus);
        let found = Inventory {
            memory: declared.memory.map_or_else(|| memory(Path::new("/"), "MemTotal:"), Ok)?,
            disk: declared.disk.unwrap_or_else(|| disk::size(&options.tmp_folder)),
            ..cpus.inventory
        };
        Ok(Self { declared, found, threads: cpus.host_cpus, binds_cpus, gpu_maker: options.gpu_maker })
    }

    /// The host's number for each of the node's CPUs, if jobs are to be bound to them.
    pub fn host_cpus(&self) -> Vec<u32> {
        if self.binds_cpus { self.threads.clone() } else { Vec::new() }
    }

    pub fn equip(&self, host_gpus: &[HostGpu]) -> Result<Equipment, HardwareError> {
        let maker = self.gpu_maker.unwrap_or_else(|| gpus::maker(host_gpus, &self.declared));
        let chosen = gpus::choose(host_gpus, maker, &self.declared);
        let found = Inventory {
            gres: gpus::counts(&chosen),
            devices: gpus::devices(&chosen, &self.threads),
            ..self.found.clone()
        };
        let inventory = self.declared.apply(found)?;
        Ok(Equipment {
            gpus: chosen,
            gpu_maker: (inventory.count_of(GPU) > 0).then_some(maker),
            withheld_files: gpus::withheld_files(host_gpus, &inventory),
            inventory,
        })
    }
}

pub fn describe(options: &Options, inventory: Inventory, bound: SocketAddr) -> io::Result<NodeSpec> {
    let host_name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let by_name =
        || if bound.ip().is_unspecified() { format!("{host_name}:{}", bound.port()) } else { bound.to_string() };
    let system = nix::sys::utsname::uname()?;
    let now = clock::now();
    let uptime = nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME)?;
    Ok(NodeSpec {
        address: options.address.clone().unwrap_or_else(by_name),
        inventory,
        network: options.hardware.network.clone(),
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
        tmp_folder: Some(options.tmp_folder.as_path().into()),
        host_name,
        ..NodeSpec::default()
    })
}

pub fn load(root: &Path) -> Option<Load> {
    let average: f64 = fs::read_to_string(root.join("proc/loadavg")).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(Load {
        hundredths: (average * 100.0).round() as u32,
        free_memory: memory(root, "MemAvailable:").ok()?,
        watts: None,
    })
}

fn memory(root: &Path, label: &'static str) -> io::Result<Megabytes> {
    let text = fs::read_to_string(root.join("proc/meminfo"))?;
    let kilobytes =
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok());
    kilobytes.map(|kilobytes| Megabytes(kilobytes >> 10)).ok_or_else(|| io::Error::other(MissingFigure { label }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_and_load_are_what_the_kernel_reports() {
        let root = tempfile::tempdir().unwrap();
        let proc = root.path().join("proc");
        fs::create_dir(&proc).unwrap();
        fs::write(proc.join("meminfo"), "MemTotal:  24680448 kB\nMemFree: 1024 kB\nMemAvailable: 2048 kB\n").unwrap();
        fs::write(proc.join("loadavg"), "0.10 1.15 3.00 1/200 4711\n").unwrap();
        assert_eq!(memory(root.path(), "MemTotal:").unwrap(), Megabytes(24102));
        assert_eq!(load(root.path()), Some(Load { hundredths: 115, free_memory: Megabytes(2), watts: None }));
    }
}
