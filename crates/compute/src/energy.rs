//! Shares out what the node's meters count among the steps that run, so that a job's steps add up to the job.
//!
//! A job gets the processors' energy in proportion to its CPUs, and that of its GPUs. While it has numbered steps
//! here, they share that, and its script gets none of it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use launch::{JobKey, Launch, StepKey};
use model::{IndexSet, StepId};

use crate::gpu_share::TracedReading;
use crate::rapl::Rapl;

/// Well within the time in which a counter can wrap, which is a few minutes.
pub const READ_INTERVAL: Duration = Duration::from_secs(30);

pub struct EnergyMeter {
    rapl: Option<Rapl>,
    cpus: u32,
    last_read: Instant,
    /// Each GPU's counter, as it last stood.
    gpu_millijoules: BTreeMap<u32, u64>,
    steps: BTreeMap<StepKey, StepMeter>,
    /// All that was counted since then.
    window: (Instant, Option<f64>),
}

#[derive(Default)]
struct StepMeter {
    job_cpus: u32,
    cpus: u32,
    gpus: IndexSet,
    /// It is no script or shell.
    is_numbered: bool,
    joules: Option<f64>,
}

/// Those of a job's steps among which its energy is shared.
fn at_work(mut steps: Vec<&mut StepMeter>) -> Vec<&mut StepMeter> {
    let has_numbered = steps.iter().any(|step| step.is_numbered);
    steps.retain(|step| step.is_numbered == has_numbered);
    steps
}

impl EnergyMeter {
    pub fn new(rapl: Option<Rapl>, cpus: u32) -> Self {
        let now = Instant::now();
        let window = (now, None);
        Self { rapl, cpus, last_read: now, gpu_millijoules: BTreeMap::new(), steps: BTreeMap::new(), window }
    }

    pub fn start(&mut self, launch: &Launch) {
        let Some(of_job) = launch.job.allocation.on(&launch.node) else { return };
        let Some(own) = launch.step.allocation.on(&launch.node) else { return };
        if self.rapl.is_none() && own.gres.is_empty() {
            return;
        }
        self.read();
        let meter = StepMeter {
            job_cpus: of_job.cpus.count(),
            cpus: own.cpus.count().max(1),
            gpus: launch.inventory.gpus_used_by(own),
            is_numbered: launch.step.id != StepId::BATCH && !launch.step.spec.kind.is_shell(),
            joules: None,
        };
        self.steps.insert(JobKey::of(&launch.job).step(launch.step.id), meter);
    }

    /// In millijoules. Nothing for a step that began before this daemon did.
    pub fn so_far(&mut self, key: StepKey) -> Option<u64> {
        self.steps.get(&key)?;
        self.read();
        Some((self.steps.get(&key)?.joules? * 1000.0).round() as u64)
    }

    pub fn stop(&mut self, key: StepKey) -> Option<u64> {
        let millijoules = self.so_far(key);
        self.steps.remove(&key);
        millijoules
    }

    pub fn read_if_due(&mut self, is_here: impl Fn(JobKey) -> bool) {
        if self.last_read.elapsed() >= READ_INTERVAL {
            self.steps.retain(|key, _| is_here(key.job_key()));
            self.read();
        }
    }

    /// The mean since the last call.
    pub fn take_watts(&mut self) -> Option<u32> {
        self.read();
        let (since, joules) = std::mem::replace(&mut self.window, (Instant::now(), None));
        let seconds = Some(since.elapsed().as_secs_f64()).filter(|seconds| *seconds >= 1.0)?;
        Some((joules? / seconds).round() as u32)
    }

    fn read(&mut self) {
        self.last_read = Instant::now();
        if let Some(microjoules) = self.rapl.as_mut().map(Rapl::take_microjoules) {
            self.count_processors(microjoules as f64 / 1e6);
        }
    }

    /// For each job, its steps that pass `uses`. Those have been measured, whatever their share comes to.
    fn users(&mut self, uses: impl Fn(&StepMeter) -> bool) -> Vec<Vec<&mut StepMeter>> {
        let mut jobs = BTreeMap::<_, Vec<_>>::new();
        for (key, step) in self.steps.iter_mut().filter(|(_, step)| uses(step)) {
            step.joules.get_or_insert(0.0);
            jobs.entry(key.job_key()).or_default().push(step);
        }
        jobs.into_values().map(at_work).collect()
    }

    fn count_processors(&mut self, joules: f64) {
        *self.window.1.get_or_insert(0.0) += joules;
        let cpus = self.cpus;
        let jobs = self.users(|_| true);
        // Jobs may share CPUs.
        let cpus = cpus.max(jobs.iter().map(|steps| steps[0].job_cpus).sum());
        for steps in jobs {
            let all: u32 = steps.iter().map(|step| step.cpus).sum();
            for step in steps {
                let part = f64::from(step.job_cpus) / f64::from(cpus) * f64::from(step.cpus) / f64::from(all);
                *step.joules.get_or_insert(0.0) += joules * part;
            }
        }
    }

    pub fn count_gpus(&mut self, readings: &[TracedReading]) {
        for reading in readings {
            let Some(now) = reading.millijoules else { continue };
            // A driver that is loaded again counts from 0.
            let Some(used) = self.gpu_millijoules.insert(reading.gpu, now).and_then(|last| now.checked_sub(last))
            else {
                continue;
            };
            let joules = used as f64 / 1000.0;
            *self.window.1.get_or_insert(0.0) += joules;
            let jobs = self.users(|step| step.gpus.contains(reading.gpu));
            let of_job = joules / jobs.len() as f64;
            for steps in jobs {
                let each = of_job / steps.len() as f64;
                for step in steps {
                    *step.joules.get_or_insert(0.0) += each;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use model::JobId;

    use super::*;

    #[test]
    fn steps_add_up_to_their_job_and_a_job_gets_only_its_part() {
        let key = |job, step| StepKey { job: JobId(job), attempt: 0, step };
        let step = |job_cpus, cpus, gpus, is_numbered| StepMeter { job_cpus, cpus, gpus, is_numbered, joules: None };
        let gpu = |millijoules| [TracedReading { millijoules: Some(millijoules), ..TracedReading::default() }];
        let mut meter = EnergyMeter::new(None, 8);
        meter.steps.insert(key(1, StepId::BATCH), step(4, 4, IndexSet::single(0), false));
        meter.steps.insert(key(2, StepId::BATCH), step(2, 2, IndexSet::default(), false));
        meter.count_processors(80.0);
        meter.count_gpus(&gpu(1_000_000));
        meter.steps.insert(key(1, StepId(0)), step(4, 3, IndexSet::single(0), true));
        meter.steps.insert(key(1, StepId(1)), step(4, 1, IndexSet::default(), true));
        meter.count_processors(80.0);
        meter.count_gpus(&gpu(1_500_000));
        meter.count_gpus(&gpu(7));
        let keys = [key(1, StepId::BATCH), key(1, StepId(0)), key(1, StepId(1)), key(2, StepId::BATCH)];
        assert_eq!(keys.map(|key| meter.stop(key)), [40_000, 530_000, 10_000, 40_000].map(Some));
        assert_eq!(meter.stop(key(3, StepId::BATCH)), None);
    }
}
