//! `stokehold-step --gpus [ROOT]`: prints what the watcher would tell compute.

use std::io::{self, Write};
use std::path::PathBuf;

use launch::HostGpu;
use model::{GpuReading, Text};

use super::host::Host;

pub const FLAG: &str = "--gpus";

pub fn print(made_up_root: Option<PathBuf>) -> io::Result<()> {
    let report = Host::new(made_up_root).report();
    let mut out = io::stdout().lock();
    if let Some(cause) = &report.nvml_failure {
        writeln!(out, "NVML does not start: {cause}")?;
    }
    if report.gpus.is_empty() {
        writeln!(out, "This host has no GPU.")?;
    }
    for (index, gpu) in (0..).zip(&report.gpus) {
        let reading = report.readings.iter().find(|reading| reading.index == index);
        writeln!(out, "{} {}", gpu.address, gpus::kind(gpu).as_deref().unwrap_or("(no type)"))?;
        for (label, value) in details(gpu).into_iter().chain(reading.map(usage).unwrap_or_default()) {
            if !value.is_empty() {
                writeln!(out, "  {label:<10}{}", Text::from(value))?;
            }
        }
    }
    Ok(())
}

fn details(gpu: &HostGpu) -> [(&'static str, String); 7] {
    let to_peers = gpu.peers.chunk_by(|left, right| left == right).map(|same| format!("{} to {}", same.len(), same[0]));
    let to_switches = (gpu.switch_links > 0).then(|| format!("{} to switches", gpu.switch_links));
    [
        ("fault", gpu.fault.clone().unwrap_or_default()),
        ("model", gpu.model.clone()),
        ("memory", if gpu.memory.0 > 0 { gpu.memory.to_string() } else { String::new() }),
        ("uuid", gpu.uuid.clone()),
        ("files", gpu.files.join(" ")),
        ("near CPUs", gpu.cpus.to_string()),
        ("links", to_peers.chain(to_switches).collect::<Vec<_>>().join(", ")),
    ]
}

fn usage(reading: &GpuReading) -> Vec<(&'static str, String)> {
    let words = |utilisation: Option<u32>, bytes: u64| match utilisation {
        Some(percent) => format!("{}M, {percent}% busy", bytes >> 20),
        None => format!("{}M", bytes >> 20),
    };
    let mut lines = vec![("in use", words(reading.utilisation, reading.used_bytes))];
    for process in &reading.processes {
        lines.push(("process", format!("{}: {}", process.pid, words(process.utilisation, process.used_bytes))));
    }
    lines
}
