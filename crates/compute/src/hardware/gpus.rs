//! Which of the host's GPUs the node offers, and as which of its devices.

use std::collections::BTreeSet;
use std::path::Path;

use launch::HostGpu;
use model::environment::GpuMaker;
use model::grammar::gres::GPU;
use model::{DeclaredHardware, Device, Gres, IndexSet, Inventory};

/// A node offers one maker's GPUs: that of the declared files, or else NVIDIA's unless only AMD's are there.
pub fn maker(host: &[HostGpu], declared: &DeclaredHardware) -> GpuMaker {
    let by_files = declared.gpu_files().into_iter().flatten().find_map(|files| with_files(host, files));
    let first = by_files.or(host.iter().min_by_key(|gpu| gpu.is_amd));
    if first.is_some_and(|gpu| gpu.is_amd) { GpuMaker::Amd } else { GpuMaker::Nvidia }
}

/// The host's GPU for each of the node's, if there is one.
pub fn choose(host: &[HostGpu], maker: GpuMaker, declared: &DeclaredHardware) -> Vec<Option<HostGpu>> {
    if let Some(files) = declared.gpu_files() {
        return files.iter().map(|files| with_files(host, files).cloned()).collect();
    }
    let usable = host.iter().filter(|gpu| gpu.fault.is_none() && gpu.is_amd == (maker == GpuMaker::Amd));
    if declared.gres.is_auto {
        return usable.cloned().map(Some).collect();
    }
    let listed = declared.gres.listed.iter().filter(|gres| gres.name == GPU);
    let kinds: Vec<Option<&str>> =
        listed.flat_map(|gres| std::iter::repeat_n(gres.kind.as_deref(), gres.count as usize)).collect();
    let mut left: Vec<&HostGpu> = usable.collect();
    let mut chosen = vec![None; kinds.len()];
    // A site may call a type what it likes, so whatever is left goes to those that nothing matched.
    let rounds: [fn(&HostGpu, Option<&str>) -> bool; 3] = [is_of_kind, resembles, |_, _| true];
    for fits in rounds {
        for (place, kind) in chosen.iter_mut().zip(&kinds).filter(|(place, _)| place.is_none()) {
            *place = left.iter().position(|gpu| fits(gpu, *kind)).map(|position| left.remove(position).clone());
        }
    }
    chosen
}

fn is_of_kind(gpu: &HostGpu, kind: Option<&str>) -> bool {
    kind.zip(::gpus::kind(gpu)).is_some_and(|(declared, found)| declared.eq_ignore_ascii_case(&found))
}

/// As `nvidia_a100` and `3g.20gb` do for types that are detected as `a100` and `a100_3g.20gb`.
fn resembles(gpu: &HostGpu, kind: Option<&str>) -> bool {
    let declared = kind.map(str::to_ascii_lowercase);
    declared
        .zip(::gpus::kind(gpu))
        .is_some_and(|(declared, found)| declared.contains(&found) || found.contains(&declared))
}

/// The MIG instances of a GPU share its own file, and differ in the rest.
fn with_files<'a>(host: &'a [HostGpu], declared: &[String]) -> Option<&'a HostGpu> {
    let declared: Vec<String> = declared.iter().map(|file| real_path(file)).collect();
    let is_declared = |file: &String| declared.contains(&real_path(file));
    host.iter().filter(|gpu| gpu.fault.is_none()).find(|gpu| match gpu.mig_profile {
        Some(_) => gpu.files.iter().all(is_declared),
        None => gpu.files.first().is_some_and(is_declared),
    })
}

/// A device may be declared by a link to it, such as those in `/dev/dri/by-path`.
fn real_path(file: &str) -> String {
    std::fs::canonicalize(file).map_or_else(|_| file.to_owned(), |path| path.display().to_string())
}

/// Neighbours of one type are one entry.
pub fn counts(chosen: &[Option<HostGpu>]) -> Vec<Gres> {
    let kinds: Vec<Option<String>> = chosen.iter().map(|gpu| ::gpus::kind(gpu.as_ref()?)).collect();
    let entry = |same: &[Option<String>]| Gres { name: GPU.into(), kind: same[0].clone(), count: same.len() as u32 };
    kinds.chunk_by(|left, right| left == right).map(entry).collect()
}

/// `threads` has the host's number for each of the node's CPUs.
pub fn devices(chosen: &[Option<HostGpu>], threads: &[u32]) -> Vec<Device> {
    let device = |(index, gpu): (u32, &Option<HostGpu>)| {
        let gpu = gpu.as_ref()?;
        let near: IndexSet =
            (0..).zip(threads).filter(|(_, cpu)| gpu.cpus.contains(**cpu)).map(|(cpu, _)| cpu).collect();
        let links: Vec<u32> = chosen.iter().map(|other| other.as_ref().map_or(0, |other| links(gpu, other))).collect();
        Some(Device {
            name: GPU.into(),
            index,
            model: gpu.model.clone(),
            memory: gpu.memory,
            uuid: gpu.uuid.clone(),
            files: gpu.files.clone(),
            cpus: if near.count() as usize == threads.len() { IndexSet::default() } else { near },
            links: if links.iter().any(|count| *count > 0) { links } else { Vec::new() },
        })
    };
    (0..).zip(chosen).filter_map(device).collect()
}

fn links(from: &HostGpu, to: &HostGpu) -> u32 {
    if from.address == to.address {
        return 0;
    }
    from.peers.iter().filter(|peer| **peer == to.address).count() as u32 + from.switch_links.min(to.switch_links)
}

pub fn withheld_files(host: &[HostGpu], node: &Inventory) -> Vec<String> {
    let offered: BTreeSet<String> =
        node.devices.iter().flat_map(|device| &device.files).map(|file| real_path(file)).collect();
    let all: BTreeSet<&String> = host.iter().flat_map(|gpu| &gpu.files).collect();
    // NVIDIA's files are made at their first use, which may be a job's.
    let can_be_opened = |file: &str| file.starts_with("/dev/nvidia") || Path::new(file).exists();
    all.into_iter().filter(|file| !offered.contains(&real_path(file)) && can_be_opened(file)).cloned().collect()
}
