//! What a node tells Prometheus of its GPUs, and of the jobs that hold them.

use std::sync::{Mutex, PoisonError};

use model::JobId;
use transport::metrics::{Labels, Scrape};

/// As of the last reading. A process is one daemon.
static GPUS: Mutex<Vec<GpuMetrics>> = Mutex::new(Vec::new());

/// Of one GPU, or of one job's part of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct GpuMetrics {
    pub node: String,
    pub gpu: u32,
    pub uuid: String,
    pub job: Option<JobId>,
    pub utilisation: Option<u32>,
    pub used_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
    /// How many jobs hold the GPU.
    pub jobs: Option<u64>,
    pub idle_seconds: Option<u64>,
}

pub(crate) fn publish(gpus: Vec<GpuMetrics>) {
    *GPUS.lock().unwrap_or_else(PoisonError::into_inner) = gpus;
}

impl GpuMetrics {
    fn labels(&self) -> Labels {
        let mut labels = vec![("node", self.node.clone()), ("gpu", self.gpu.to_string()), ("uuid", self.uuid.clone())];
        // Prometheus has a label `job` of its own.
        labels.extend(self.job.map(|job| ("job_id", job.to_string())));
        labels
    }

    fn utilisation_ratio(&self) -> Option<f64> {
        Some(f64::from(self.utilisation?) / 100.0)
    }
}

fn samples<V>(all: &[GpuMetrics], value: fn(&GpuMetrics) -> Option<V>) -> Vec<(Labels, V)> {
    all.iter().filter_map(|one| Some((one.labels(), value(one)?))).collect()
}

pub fn add_to(scrape: &mut Scrape) {
    let all = GPUS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let (jobs, gpus): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| one.job.is_some());
    let ratio = GpuMetrics::utilisation_ratio;
    scrape.gauges("gpu_utilisation_ratio", "The part of the time that a GPU is at work", samples(&gpus, ratio));
    scrape.gauges("gpu_memory_used_bytes", "A GPU's memory that is in use", samples(&gpus, |it| it.used_bytes));
    scrape.gauges("gpu_memory_bytes", "All of a GPU's memory", samples(&gpus, |it| it.capacity_bytes));
    scrape.gauges("gpu_jobs", "The jobs that hold a GPU, or shards of it", samples(&gpus, |it| it.jobs));
    scrape.gauges("job_gpu_held", "1 for each GPU that a job holds", samples(&jobs, |_| Some(1_u64)));
    scrape.gauges("job_gpu_utilisation_ratio", "A job's part of a GPU's utilisation", samples(&jobs, ratio));
    scrape.gauges("job_gpu_memory_used_bytes", "A job's part of a GPU's memory", samples(&jobs, |it| it.used_bytes));
    let idle = samples(&jobs, |it| it.idle_seconds);
    scrape.gauges("job_gpu_idle_seconds", "For how long a GPU has done no work for a job that holds it", idle);
}
