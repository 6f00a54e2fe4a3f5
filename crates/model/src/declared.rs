//! Hardware as a node's settings declare it, and how that is laid over what was detected.

use crate::grammar::gres::{GPU, SHARD};
use crate::{CpuGrid, Device, Gres, IndexSet, Inventory, Megabytes, NetworkPlace, limits};

/// What is None is detected.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeclaredHardware {
    pub cpus: Option<u32>,
    pub sockets: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub numa_domains: Option<u32>,
    pub system_cores: SystemCores,
    pub memory: Option<Megabytes>,
    pub system_memory: Megabytes,
    pub disk: Option<Megabytes>,
    pub gres: DeclaredGres,
    /// Numbers of cores, not of CPUs. A list shorter than the devices is spread evenly over them.
    pub device_cores: Vec<PerDevice<IndexSet>>,
    pub device_files: Vec<PerDevice<Vec<String>>>,
    pub device_links: Vec<PerDevice<Vec<u32>>>,
    pub network: NetworkPlace,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeclaredGres {
    /// The host's GPUs are offered, and `listed` has none.
    pub is_auto: bool,
    pub listed: Vec<Gres>,
}

/// A value for each device of one generic resource, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerDevice<T> {
    pub name: String,
    pub values: Vec<T>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SystemCores {
    /// As in Slurm: the last core of the last socket, then that of the socket before it, and so on round.
    Count(u32),
    Listed(IndexSet),
}

impl Default for SystemCores {
    fn default() -> Self {
        Self::Count(0)
    }
}

/// Settings that do not fit each other, or the machine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HardwareError {
    #[error(
        "{cpus} CPUs do not divide into whole cores with compute.sockets={sockets} and \
         compute.threads-per-core={threads_per_core}"
    )]
    UnevenCores { cpus: u32, sockets: u32, threads_per_core: u32 },
    #[error("compute.numa-domains: {cores} cores do not divide into {domains} domains")]
    UnevenDomains { cores: u32, domains: u32 },
    #[error("{key}: there is no core {core}; the node's cores are 0-{}, and threads are not counted", cores - 1)]
    NoSuchCore { key: &'static str, core: u32, cores: u32 },
    #[error("compute.system-cores leaves jobs none of the node's {cores} cores")]
    NoCoreLeft { cores: u32 },
    #[error("compute.system-memory leaves jobs none of the node's {memory}")]
    NoMemoryLeft { memory: Megabytes },
    #[error("{key} describes {described} of `{name}`, but the node has {count}; see compute.gres")]
    DeviceCount { key: &'static str, name: String, described: usize, count: u32 },
    #[error("compute.gres: shards are parts of GPUs, and the node has no GPU")]
    ShardsWithoutGpus,
}

impl DeclaredHardware {
    /// Refuses what would be wrong on any machine.
    pub fn check(&self) -> Result<(), HardwareError> {
        let mut largest = Inventory {
            cpus: self.cpus.unwrap_or(limits::NODE_UNITS),
            memory: Megabytes(limits::MEGABYTES),
            ..Inventory::default()
        };
        if self.cpus.is_some() {
            self.apply_to_cores(&mut largest)?;
        }
        self.apply_to_memory(&mut largest)?;
        if self.gres.is_auto {
            // As many as any setting speaks of: those for other resources can then be checked too.
            let counts = [described(&self.device_files), described(&self.device_links), described(&self.device_cores)];
            let count = counts.into_iter().flatten().next().unwrap_or(1);
            largest.gres = vec![Gres { name: GPU.into(), kind: None, count }];
        }
        self.apply_to_devices(&mut largest)
    }

    /// `found` has the CPUs that the node offers, and those of the host's GPUs that it offers.
    pub fn apply(&self, mut found: Inventory) -> Result<Inventory, HardwareError> {
        self.apply_to_cores(&mut found)?;
        self.apply_to_memory(&mut found)?;
        self.apply_to_devices(&mut found)?;
        found.disk = self.disk.unwrap_or(found.disk);
        Ok(found)
    }

    /// The files of each GPU, if they are declared.
    pub fn gpu_files(&self) -> Option<&[Vec<String>]> {
        self.device_files.iter().find(|files| files.name == GPU).map(|files| files.values.as_slice())
    }

    /// None where the host's GPUs are offered, however many they are.
    pub fn gpu_count(&self) -> Option<u32> {
        if self.gres.is_auto {
            return described(&self.device_files);
        }
        Some(self.gres.listed.iter().filter(|gres| gres.name == GPU).map(|gres| gres.count).sum())
    }

    fn apply_to_cores(&self, node: &mut Inventory) -> Result<(), HardwareError> {
        let found = node.grid();
        let cpus = node.cpus;
        let sockets = self.sockets.unwrap_or(found.sockets);
        let threads_per_core = self.threads_per_core.unwrap_or(found.threads_per_core);
        let divisor = sockets.saturating_mul(threads_per_core);
        if cpus == 0 || !cpus.is_multiple_of(divisor) {
            return Err(HardwareError::UnevenCores { cpus, sockets, threads_per_core });
        }
        node.sockets = sockets;
        node.cores_per_socket = cpus / divisor;
        node.threads_per_core = threads_per_core;
        if let Some(domains) = self.numa_domains {
            node.numa_domains = equal_domains(node.grid(), domains)?;
        }
        node.system_cpus = self.system_cores.cpus(node.grid())?;
        Ok(())
    }

    fn apply_to_memory(&self, node: &mut Inventory) -> Result<(), HardwareError> {
        node.memory = self.memory.unwrap_or(node.memory);
        node.system_memory = self.system_memory;
        if node.effective_memory().0 == 0 {
            return Err(HardwareError::NoMemoryLeft { memory: node.memory });
        }
        Ok(())
    }

    fn apply_to_devices(&self, node: &mut Inventory) -> Result<(), HardwareError> {
        if !self.gres.is_auto {
            node.gres.clear();
        }
        node.gres.extend(self.gres.listed.iter().cloned());
        if node.count_of(SHARD) > 0 && node.count_of(GPU) == 0 {
            return Err(HardwareError::ShardsWithoutGpus);
        }
        for files in &self.device_files {
            for (device, files) in one_each(node, "compute.gres-files", files)? {
                device.files.clone_from(files);
            }
        }
        for links in &self.device_links {
            for (device, links) in one_each(node, "compute.gres-links", links)? {
                device.links.clone_from(links);
            }
        }
        for cores in &self.device_cores {
            place_beside_cores(node, cores)?;
        }
        node.devices.sort_by(|left, right| (&left.name, left.index).cmp(&(&right.name, right.index)));
        Ok(())
    }
}

impl SystemCores {
    fn cpus(&self, grid: CpuGrid) -> Result<IndexSet, HardwareError> {
        let cores = grid.sockets * grid.cores_per_socket;
        let kept = match self {
            Self::Listed(kept) => kept.clone(),
            Self::Count(count) => {
                let from_the_end =
                    |turn: u32| cores - 1 - turn % grid.sockets * grid.cores_per_socket - turn / grid.sockets;
                let mut kept: Vec<u32> = (0..cores.min(*count)).map(from_the_end).collect();
                kept.sort_unstable();
                kept.into_iter().collect()
            }
        };
        let cpus = cpus_of_cores(grid, "compute.system-cores", &kept)?;
        if kept.count() == cores { Err(HardwareError::NoCoreLeft { cores }) } else { Ok(cpus) }
    }
}

/// How many GPUs a setting describes.
fn described<T>(setting: &[PerDevice<T>]) -> Option<u32> {
    setting.iter().find(|each| each.name == GPU).map(|each| each.values.len() as u32)
}

fn equal_domains(grid: CpuGrid, domains: u32) -> Result<Vec<IndexSet>, HardwareError> {
    let cores = grid.sockets * grid.cores_per_socket;
    if !cores.is_multiple_of(domains) {
        return Err(HardwareError::UnevenDomains { cores, domains });
    }
    let cpus_each = cores / domains * grid.threads_per_core;
    Ok((0..domains).map(|domain| IndexSet::counted(domain * cpus_each, cpus_each)).collect())
}

fn cpus_of_cores(grid: CpuGrid, key: &'static str, listed: &IndexSet) -> Result<IndexSet, HardwareError> {
    let cores = grid.sockets * grid.cores_per_socket;
    if let Some(core) = listed.last().filter(|core| *core >= cores) {
        return Err(HardwareError::NoSuchCore { key, core, cores });
    }
    let mut cpus = IndexSet::default();
    for core in listed.iter() {
        cpus.add(&grid.cpus_of_core(core));
    }
    Ok(cpus)
}

/// Each of the node's devices of that name, in order. Those that it only counted are added.
fn devices_named<'a>(node: &'a mut Inventory, name: &str) -> Vec<&'a mut Device> {
    let known: Vec<u32> = node.devices.iter().filter(|device| device.name == name).map(|device| device.index).collect();
    for index in (0..node.count_of(name)).filter(|index| !known.contains(index)) {
        node.devices.push(Device { name: name.into(), index, ..Device::default() });
    }
    let mut devices: Vec<_> = node.devices.iter_mut().filter(|device| device.name == name).collect();
    devices.sort_by_key(|device| device.index);
    devices
}

fn one_each<'a, T>(
    node: &'a mut Inventory,
    key: &'static str,
    setting: &'a PerDevice<T>,
) -> Result<impl Iterator<Item = (&'a mut Device, &'a T)>, HardwareError> {
    let PerDevice { name, values } = setting;
    let count = node.count_of(name);
    if values.len() != count as usize {
        return Err(HardwareError::DeviceCount { key, name: name.clone(), described: values.len(), count });
    }
    Ok(devices_named(node, name).into_iter().zip(values))
}

fn place_beside_cores(node: &mut Inventory, setting: &PerDevice<IndexSet>) -> Result<(), HardwareError> {
    let key = "compute.gres-cores";
    let PerDevice { name, values } = setting;
    let count = node.count_of(name);
    if count == 0 || !(count as usize).is_multiple_of(values.len()) {
        return Err(HardwareError::DeviceCount { key, name: name.clone(), described: values.len(), count });
    }
    let grid = node.grid();
    for (devices, cores) in devices_named(node, name).chunks_mut(count as usize / values.len()).zip(values) {
        let cpus = cpus_of_cores(grid, key, cores)?;
        for device in devices {
            device.cpus = cpus.clone();
        }
    }
    Ok(())
}
