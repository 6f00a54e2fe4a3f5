//! All of the host's GPUs, from one report to the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use launch::{GpuReport, HostGpu};
use model::GpuReading;

use super::nvidia::{self, LastSamples};
use crate::sys::nvml::{LIBRARY, Nvml, Session};

pub struct Host {
    root: PathBuf,
    library: PathBuf,
    nvml: Option<Nvml>,
    session: Option<Session>,
    /// What NVIDIA's driver listed when the session began.
    addresses: Vec<String>,
    last_samples: LastSamples,
    amd_cards: Vec<gpus::amd::Card>,
    /// The utilisation at each look since the last report, by [`name`].
    looks: BTreeMap<String, Vec<u32>>,
}

impl Host {
    /// A made-up machine has its NVML in `lib`.
    pub fn new(made_up_root: Option<PathBuf>) -> Self {
        Self {
            library: made_up_root.as_ref().map_or(LIBRARY.into(), |root| root.join("lib").join(LIBRARY)),
            root: made_up_root.unwrap_or_else(|| Path::new("/").into()),
            nvml: None,
            session: None,
            addresses: Vec::new(),
            last_samples: LastSamples::default(),
            amd_cards: Vec::new(),
            looks: BTreeMap::new(),
        }
    }

    /// Notes how busy each GPU is.
    pub fn look(&mut self) {
        let devices = self.session.iter().flat_map(Session::devices);
        let nvidia = devices.filter_map(|device| device.uuid().zip(device.utilisation()));
        let amd = self.amd_cards.iter().filter_map(|card| Some((name(&card.gpu).to_owned(), card.utilisation()?)));
        for (name, utilisation) in nvidia.chain(amd) {
            self.looks.entry(name).or_default().push(utilisation);
        }
    }

    pub fn report(&mut self) -> GpuReport {
        let listed = gpus::nvidia::survey(&self.root);
        let nvml_failure = self.start_nvml(&listed).err();
        let mut found = match &self.session {
            Some(session) => nvidia::survey(&self.root, session, listed, &mut self.last_samples),
            None => listed.into_iter().map(|gpu| (gpu, None)).collect(),
        };
        self.amd_cards = gpus::amd::survey(&self.root);
        found.extend(self.amd_cards.iter().map(|card| (card.gpu.clone(), amd_reading(card))));

        let looks = std::mem::take(&mut self.looks);
        let mut report = GpuReport { nvml_failure, ..GpuReport::default() };
        for (index, (gpu, reading)) in (0..).zip(found) {
            if let Some(reading) = reading {
                let mean = looks.get(name(&gpu)).and_then(|looks| nvidia::mean(looks));
                report.readings.push(GpuReading { index, utilisation: mean.or(reading.utilisation), ..reading });
            }
            report.gpus.push(gpu);
        }
        gpus::check_files(&mut report.gpus);
        report
    }

    /// NVML finds GPUs only as it starts, so it is started again whenever it may have missed one.
    fn start_nvml(&mut self, listed: &[HostGpu]) -> Result<(), String> {
        let addresses: Vec<String> = listed.iter().map(|gpu| gpu.address.clone()).collect();
        if addresses != self.addresses
            || self.session.as_ref().is_some_and(|session| nvidia::lacks_one(session, listed))
        {
            self.session = None;
            self.addresses = addresses;
        }
        self.nvml = self.nvml.or_else(|| Nvml::load(&self.library));
        let (Some(nvml), None) = (self.nvml, &self.session) else { return Ok(()) };
        match nvml.start() {
            Ok(session) => self.session = Some(session),
            // A host may have the library and no card.
            Err(_) if listed.is_empty() => {}
            Err(cause) => return Err(cause),
        }
        Ok(())
    }
}

fn name(gpu: &HostGpu) -> &str {
    if gpu.is_amd { &gpu.address } else { &gpu.uuid }
}

fn amd_reading(card: &gpus::amd::Card) -> Option<GpuReading> {
    let used_bytes = card.used_bytes()?;
    Some(GpuReading {
        index: 0,
        utilisation: card.utilisation(),
        used_bytes,
        processes: card.processes(),
        millijoules: None,
    })
}
