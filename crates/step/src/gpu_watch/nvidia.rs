//! NVIDIA's GPUs and MIG instances, as NVML tells them.

use std::collections::BTreeMap;
use std::path::Path;

use launch::HostGpu;
use model::{GpuProcess, GpuReading, Megabytes};

use crate::sys::nvml::{Device, LinkEnd, Sample, Session, Status};

/// The timestamp of the last sample that was read of each GPU's processes, by its UUID.
pub type LastSamples = BTreeMap<String, u64>;

/// In the order of their addresses. `listed` are those of the kernel's driver, and NVML has lost any that it lacks.
pub fn survey(
    root: &Path,
    session: &Session,
    mut listed: Vec<HostGpu>,
    last_samples: &mut LastSamples,
) -> Vec<(HostGpu, Option<GpuReading>)> {
    let mut found = Vec::new();
    for device in session.devices() {
        let Some(gpu) = describe(root, device, &mut listed) else { continue };
        let parts = match device.mig_instances().filter(|_| gpu.fault.is_none()) {
            None => vec![(gpu, device)],
            Some(instances) if instances.is_empty() => vec![(faulty(gpu, "is in MIG mode with no instance"), device)],
            Some(instances) => instances.into_iter().map(|each| (instance(root, &gpu, device, each), each)).collect(),
        };
        for (gpu, device) in parts {
            let reading = read(device, last_samples.entry(gpu.uuid.clone()).or_default());
            found.push((gpu, reading));
        }
    }
    found.extend(listed.into_iter().map(|gpu| (faulty(gpu, "is lost: NVML cannot reach it"), None)));
    found.sort_by(|(left, _), (right, _)| left.address.cmp(&right.address));
    found
}

/// Whether the driver has a GPU, with a file, that this session cannot use.
pub fn lacks_one(session: &Session, listed: &[HostGpu]) -> bool {
    let usable = session.devices().into_iter().filter(|device| fault(*device).is_none()).count();
    usable < listed.iter().filter(|gpu| gpu.files.iter().any(|file| Path::new(file).exists())).count()
}

pub fn mean(percentages: &[u32]) -> Option<u32> {
    let sum: u64 = percentages.iter().map(|percent| u64::from(*percent.min(&100))).sum();
    // Rounded up, so that a GPU which did anything does not look idle.
    (!percentages.is_empty()).then(|| sum.div_ceil(percentages.len() as u64) as u32)
}

fn faulty(gpu: HostGpu, fault: &str) -> HostGpu {
    HostGpu { fault: Some(fault.into()), ..gpu }
}

fn fault(device: Device<'_>) -> Option<&'static str> {
    match device.memory().err()? {
        Status::GPU_IS_LOST => Some("is lost: NVML cannot reach it"),
        Status::RESET_REQUIRED => Some("must be reset"),
        _ => None,
    }
}

/// Takes the driver's own entry for it out of `listed`, to fill in what NVML withholds. None if nothing names it.
fn describe(root: &Path, device: Device<'_>, listed: &mut Vec<HostGpu>) -> Option<HostGpu> {
    let address = device.address();
    let file = device.minor().map(|minor| gpus::nvidia::file(root, minor));
    let is_same = |gpu: &HostGpu| {
        Some(&gpu.address) == address.as_ref() || file.as_ref().is_some_and(|file| gpu.files.contains(file))
    };
    let known = listed.iter().position(is_same).map(|position| listed.remove(position));
    let address = address.or(known.as_ref().map(|gpu| gpu.address.clone())).or(file.clone())?;
    let known = known.unwrap_or_default();
    let cpus = Some(gpus::near_cpus(root, &address)).filter(|cpus| !cpus.is_empty());
    let mut gpu = HostGpu {
        model: device.name().unwrap_or(known.model),
        memory: memory(device),
        uuid: device.uuid().unwrap_or(known.uuid),
        files: file.map_or(known.files, |file| vec![file]),
        cpus: cpus.unwrap_or_else(|| device.near_cpus()),
        fault: fault(device).map(str::to_owned),
        address,
        ..HostGpu::default()
    };
    for link in device.links() {
        match link {
            LinkEnd::Switch => gpu.switch_links += 1,
            LinkEnd::Device(address) => gpu.peers.push(address),
        }
    }
    Some(gpu)
}

fn memory(device: Device<'_>) -> Megabytes {
    Megabytes(device.memory().map_or(0, |memory| memory.total >> 20))
}

/// Instances cannot use their GPU's links.
fn instance(root: &Path, whole: &HostGpu, gpu: Device<'_>, instance: Device<'_>) -> HostGpu {
    let name = instance.name().unwrap_or_default();
    let mut part = HostGpu {
        mig_profile: Some(name.rsplit_once("MIG ").map_or("mig", |(_, profile)| profile).to_owned()),
        memory: memory(instance),
        uuid: instance.uuid().unwrap_or_default(),
        peers: Vec::new(),
        switch_links: 0,
        ..whole.clone()
    };
    let ids = gpu.minor().zip(instance.instance_ids());
    match ids.and_then(|(minor, (outer, inner))| gpus::nvidia::mig_files(root, minor, outer, inner)) {
        Some(files) => part.files.extend(files),
        None => part.fault = Some("is not in /proc/driver/nvidia-caps/mig-minors".into()),
    }
    part
}

/// None for a GPU that tells nothing. Some that share the host's memory tell only how busy they are.
fn read(device: Device<'_>, last_sample: &mut u64) -> Option<GpuReading> {
    let utilisation = device.utilisation();
    let used_bytes = device.memory().ok().map(|memory| memory.used);
    if utilisation.is_none() && used_bytes.is_none() {
        return None;
    }
    let samples = match device.samples_since(*last_sample) {
        Err(Status::NOT_FOUND) => Some(Vec::new()),
        samples => samples.ok(),
    };
    *last_sample = samples.iter().flatten().map(|sample| sample.timestamp).fold(*last_sample, u64::max);
    let mut processes: Vec<GpuProcess> = Vec::new();
    for process in device.processes() {
        if processes.iter().all(|known| known.pid != process.pid) {
            processes.push(GpuProcess {
                pid: process.pid,
                utilisation: samples.as_deref().map(|samples| utilisation_by(process.pid, samples)),
                used_bytes: if process.used_bytes == u64::MAX { 0 } else { process.used_bytes },
            });
        }
    }
    Some(GpuReading {
        index: 0,
        utilisation,
        used_bytes: used_bytes.unwrap_or(0),
        processes,
        millijoules: device.millijoules(),
    })
}

/// A process that did nothing has no sample.
fn utilisation_by(pid: u32, samples: &[Sample]) -> u32 {
    let own: Vec<u32> = samples.iter().filter(|sample| sample.pid == pid).map(|sample| sample.utilisation).collect();
    mean(&own).unwrap_or(0)
}
