//! The GPUs that the node started with, and what a report of the watcher's means for them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use launch::{GpuRecord, GpuReport, GpuWatch, HostGpu};
use model::{GpuReading, HardwareError};

use super::record::{RecordFile, SaveError};
use crate::hardware::{Equipment, Machine};
use crate::options::Options;

/// Even the driver's files in `/proc` block while it hangs.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct KnownGpus {
    pub machine: Machine,
    pub equipment: Equipment,
    file: RecordFile,
    /// None until the watcher has first answered on this node.
    record: Option<GpuRecord>,
    /// The last that was logged.
    nvml_failure: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Unchanged,
    Changed(Change),
    Fault(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The node offers and withholds what it did.
    RecordOnly,
    /// Each of its GPUs is the one that it was.
    Details,
    Devices,
}

impl KnownGpus {
    /// From the record, or failing that from what this daemon can see itself.
    pub async fn open(machine: Machine, options: &Options) -> Result<Self, HardwareError> {
        let file = RecordFile::in_state(&options.state);
        let record = if options.detect_gpus { file.load() } else { None };
        // Settings that do not fit the record may be meant for GPUs that were put in since.
        let recorded = record.and_then(|record| Some((machine.equip(&record.gpus).ok()?, Some(record))));
        let (equipment, record) = match recorded {
            Some(recorded) => recorded,
            None if options.detect_gpus => (machine.equip(&survey(root(options).into()).await)?, None),
            None => (machine.equip(&[])?, None),
        };
        Ok(Self { machine, equipment, file, record, nvml_failure: None })
    }

    /// None on a node that has no GPUs to watch.
    pub fn order(&self, options: &Options) -> Option<GpuWatch> {
        let has_had_gpus = self.record.as_ref().is_some_and(|record| !record.gpus.is_empty());
        let detects = options.detect_gpus && (has_had_gpus || gpus::has_driver(root(options)));
        let files = self.machine.declared.gpu_files().unwrap_or_default().concat();
        let root = options.hardware_root.as_ref().map(|root| root.display().to_string());
        let is_needed = detects || !files.is_empty();
        is_needed.then_some(GpuWatch { interval_seconds: options.gpu_interval_seconds, detects, files, root })
    }

    pub fn is_recorded(&self) -> bool {
        self.record.is_some()
    }

    /// The record, unless the administrator has since declared another number of GPUs.
    pub fn binding_record(&self) -> Option<&GpuRecord> {
        self.record.as_ref().filter(|record| record.declared_count == self.machine.declared.gpu_count())
    }

    /// By the node's numbers.
    pub fn readings(&self, report: &GpuReport) -> Vec<GpuReading> {
        let renumbered = |(index, gpu): (u32, &HostGpu)| {
            let is_its =
                |reading: &&GpuReading| report.gpus.get(reading.index as usize).is_some_and(|now| is_same(gpu, now));
            Some(GpuReading { index, ..report.readings.iter().find(is_its)?.clone() })
        };
        self.offered().filter_map(renumbered).collect()
    }

    pub fn log_news(&mut self, report: &GpuReport) {
        if let Some(cause) = &report.nvml_failure
            && self.nvml_failure.as_ref() != Some(cause)
        {
            tracing::warn!("the GPUs are not measured, as NVML does not start: {cause}");
        }
        self.nvml_failure.clone_from(&report.nvml_failure);
    }

    pub fn judge(&self, report: &GpuReport) -> Verdict {
        if let Some(fault) = self.missing_file(report) {
            return Verdict::Fault(fault);
        }
        if let Some(record) = self.binding_record() {
            if let Some(fault) = self.vanished(record, report).or_else(|| self.broken_driver(report)) {
                return Verdict::Fault(fault);
            }
            if record.gpus == report.gpus {
                return Verdict::Unchanged;
            }
        }
        match self.machine.equip(&report.gpus) {
            Ok(equipment) => Verdict::Changed(self.change_to(&equipment)),
            Err(error) => Verdict::Fault(format!("GPUs do not fit the settings: {error}")),
        }
    }

    pub fn record(&mut self, report: &GpuReport) -> Result<(), SaveError> {
        let record = GpuRecord { gpus: report.gpus.clone(), declared_count: self.machine.declared.gpu_count() };
        self.file.save(&record)?;
        for gpu in &record.gpus {
            if let Some(fault) = &gpu.fault {
                tracing::warn!("the GPU at {} is not offered: it {fault}", gpu.address);
            }
        }
        self.record = Some(record);
        Ok(())
    }

    /// A host with real GPUs must have all that are declared. On one with none, they are taken to be made up.
    pub fn shortfall(&self) -> Option<String> {
        let declared = self.equipment.gpus.len();
        let found = self.offered().count();
        let is_short = (1..declared).contains(&found) && self.machine.declared.gpu_files().is_none();
        is_short.then(|| format!("GPUs are missing: compute.gres has {declared}, and the host {found}"))
    }

    /// The node's real GPUs, with their numbers.
    fn offered(&self) -> impl Iterator<Item = (u32, &HostGpu)> {
        (0..).zip(&self.equipment.gpus).filter_map(|(index, gpu)| Some((index, gpu.as_ref()?)))
    }

    /// NVML used to start, as only it tells a GPU's memory. CUDA is unlikely to, and a lost GPU would go unnoticed.
    fn broken_driver(&self, report: &GpuReport) -> Option<String> {
        let has_worked = self.offered().any(|(_, gpu)| !gpu.is_amd && gpu.memory.0 > 0);
        let cause = report.nvml_failure.as_ref().filter(|_| has_worked)?;
        Some(format!("GPU driver's NVML no longer starts: {cause}"))
    }

    fn missing_file(&self, report: &GpuReport) -> Option<String> {
        let missing = report.missing_files.first()?;
        let index = self.machine.declared.gpu_files()?.iter().position(|files| files.contains(missing))?;
        Some(format!("GPU {index} has no file {missing}"))
    }

    /// One that has only moved to another address, been replaced or been divided anew has not vanished.
    fn vanished(&self, record: &GpuRecord, report: &GpuReport) -> Option<String> {
        let has_count_fallen = usable_cards(&report.gpus).len() < usable_cards(&record.gpus).len();
        let fault = |gpu: &HostGpu| match report.gpus.iter().find(|now| is_same(gpu, now)) {
            Some(now) => now.fault.clone(),
            None if has_count_fallen && !usable_cards(&report.gpus).contains(gpu.address.as_str()) => {
                let in_its_place = report.gpus.iter().find(|now| now.address == gpu.address);
                Some(in_its_place.and_then(|now| now.fault.clone()).unwrap_or("is gone".into()))
            }
            None => None,
        };
        let mut faults = self.offered().filter_map(|(index, gpu)| Some((index, gpu, fault(gpu)?)));
        let (index, gpu, fault) = faults.next()?;
        let names = [gpu.address.as_str(), &gpu.uuid].join(" ");
        let others: String = faults.map(|(index, ..)| format!(", {index}")).collect();
        let others = others.strip_prefix(", ").map(|others| format!("; also GPU {others}")).unwrap_or_default();
        Some(format!("GPU {index} ({}) {fault}{others}", names.trim_end()))
    }

    fn change_to(&self, new: &Equipment) -> Change {
        let old = &self.equipment;
        let is_kept = |pair: (&Option<HostGpu>, &Option<HostGpu>)| match pair {
            (Some(old), Some(new)) => is_same(old, new) && old.files == new.files,
            (old, new) => old == new,
        };
        if (&old.inventory, old.gpu_maker, &old.withheld_files) == (&new.inventory, new.gpu_maker, &new.withheld_files)
        {
            Change::RecordOnly
        } else if !self.is_recorded()
            || (old.gpus.len() == new.gpus.len() && old.gpus.iter().zip(&new.gpus).all(is_kept))
        {
            Change::Details
        } else {
            Change::Devices
        }
    }
}

fn root(options: &Options) -> &Path {
    options.hardware_root.as_deref().unwrap_or(Path::new("/"))
}

async fn survey(root: PathBuf) -> Vec<HostGpu> {
    if !gpus::has_driver(&root) {
        return Vec::new();
    }
    let survey = tokio::task::spawn_blocking(move || {
        let mut found = gpus::outline(&root);
        gpus::check_files(&mut found);
        found
    });
    tokio::time::timeout(SURVEY_TIMEOUT, survey).await.ok().and_then(Result::ok).unwrap_or_default()
}

/// A driver may be unable to tell a GPU's UUID.
fn is_same(one: &HostGpu, other: &HostGpu) -> bool {
    let is_unnamed = one.uuid.is_empty() || other.uuid.is_empty();
    one.address == other.address && one.mig_profile == other.mig_profile && (is_unnamed || one.uuid == other.uuid)
}

/// By their addresses.
fn usable_cards(gpus: &[HostGpu]) -> BTreeSet<&str> {
    gpus.iter().filter(|gpu| gpu.fault.is_none()).map(|gpu| gpu.address.as_str()).collect()
}
