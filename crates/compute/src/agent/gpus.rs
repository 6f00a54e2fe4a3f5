//! The agent's part in measuring GPUs: it counts each reading for the jobs that hold the GPU, tells the controller and
//! the metrics, and passes a warning about idle GPUs on to its job. A job with no GPU has no part in this.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use launch::{Assignment, FromNode, JobGpuLoad, JobKey, NodeGpuLoad, StepKey};
use model::grammar::gres::GPU;
use model::{GpuLoad, GpuUsage, IdleGpuWarning, JobIdentity, StepId, Usage};

use super::Agent;
use super::job::Job;
use crate::gpu_account::GpuAccount;
use crate::gpu_share::{Share, TracedReading};
use crate::idle_clock::IdleClock;
use crate::inbox::Message;
use crate::job_records::JobRecords;
use crate::metrics::{self, GpuMetrics};
use crate::node::Node;

/// A GPU counts as idle once it has done no work for this long, or sooner if its job has been warned.
const IDLE_AFTER: Duration = Duration::from_secs(60);
/// The least between reports to the controller, unless a job has come or gone, or is idle here.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);
/// The id of a sample for this daemon's own use. The controller's start at 1.
pub const OWN_SAMPLE: u64 = 0;

pub struct GpuJobs {
    jobs: BTreeMap<JobKey, GpuJob>,
    saved: JobRecords<GpuAccount>,
    last_report: Option<(Instant, NodeGpuLoad)>,
}

#[derive(Default)]
struct GpuJob {
    account: GpuAccount,
    is_saved: bool,
    idle_clock: IdleClock,
    /// When this daemon first knew of the warning.
    warned: Option<Instant>,
}

/// What one reading says of one GPU of one job.
struct HeldGpu {
    job: JobKey,
    gpu: u32,
    share: Share,
    idle_for: Option<Duration>,
    is_idle: bool,
}

impl GpuJobs {
    pub fn open(state: &Path) -> io::Result<Self> {
        let saved = JobRecords::open(state, "gpu-usage")?;
        let restore = |(key, account)| (key, GpuJob { account, is_saved: true, ..GpuJob::default() });
        Ok(Self { jobs: saved.load(|_| true).into_iter().map(restore).collect(), saved, last_report: None })
    }

    /// After the assignment's steps have been started.
    pub fn assign(&mut self, assignment: &Assignment, job: &Job, node: &Node) {
        let key = JobKey::of(&assignment.job);
        if !self.jobs.contains_key(&key)
            && let Some(account) = GpuAccount::open(assignment, &node.name, &node.inventory)
        {
            self.jobs.insert(key, GpuJob { account, ..GpuJob::default() });
        }
        let Some(held) = self.jobs.get_mut(&key) else { return };
        held.account.assign(assignment, &node.name, &node.inventory);
        if !job.is_running() {
            held.idle_clock = IdleClock::default();
        }
        let warning = assignment.idle_gpu_warning;
        if held.account.warning != warning {
            tell_of_warning(assignment, job, &node.name);
            held.account.warning = warning;
            held.warned = None;
            held.save(key, &self.saved);
        }
        held.warned = warning.map(|_| held.warned.unwrap_or_else(Instant::now));
    }

    pub fn remove(&mut self, key: JobKey) {
        if self.jobs.remove(&key).is_some_and(|held| held.is_saved) {
            self.saved.save(key, None);
        }
    }

    /// Lets go of what was saved for jobs that ended while this daemon was away.
    pub fn keep_only(&mut self, jobs: &BTreeMap<JobKey, Job>) {
        let gone: Vec<JobKey> = self.jobs.keys().copied().filter(|key| !jobs.contains_key(key)).collect();
        for key in gone {
            self.remove(key);
        }
    }

    pub fn start_new_link(&mut self) {
        self.last_report = None;
    }

    pub fn job_usage(&self, key: JobKey) -> Option<GpuUsage> {
        Some(self.jobs.get(&key)?.account.usage).filter(GpuUsage::is_measured)
    }

    /// Puts this node's own figures in place of any that `step` has claimed.
    pub fn overrule(&self, key: StepKey, usage: &mut Usage) {
        usage.gpus = self.jobs.get(&key.job_key()).and_then(|held| held.account.step_usage(key.step)).map(Box::new);
    }

    /// A step has no task until its inputs are in place.
    pub fn take_own_sample(&mut self, key: JobKey, usage: Option<Usage>) {
        if usage.is_some_and(|usage| usage.tasks.is_some())
            && let Some(held) = self.jobs.get_mut(&key)
        {
            held.account.awaits_inputs = false;
        }
    }

    /// Counts the readings in the accounts and on the idle clocks.
    fn count(&mut self, readings: &[TracedReading], jobs: &BTreeMap<JobKey, Job>, now: Instant) -> Vec<HeldGpu> {
        let mut holders = BTreeMap::<u32, u32>::new();
        for gpu in self.jobs.values().flat_map(|held| held.account.gpus.iter()) {
            *holders.entry(gpu).or_default() += 1;
        }
        let mut all = Vec::new();
        for (&key, held) in &mut self.jobs {
            let Some(job) = jobs.get(&key) else { continue };
            let is_at_work = job.is_running() && !held.is_preparing(job);
            for gpu in held.account.gpus.clone().iter() {
                let reading = readings.iter().find(|reading| reading.gpu == gpu);
                let is_only_job = holders.get(&gpu) == Some(&1);
                let share = reading.map(|reading| held.account.share(key, reading, is_only_job)).unwrap_or_default();
                if let Some(reading) = reading.filter(|_| job.is_running() && !job.is_in_prolog()) {
                    let is_running = |id| job.steps.get(&id).is_some_and(|step| step.result.is_none());
                    held.account.add(key, reading, is_only_job, is_running);
                }
                let idle_for = held.idle_clock.note(gpu, is_at_work && share.is_idle, now);
                let is_idle = idle_for.is_some_and(|idle_for| idle_for >= IDLE_AFTER || held.warned.is_some());
                all.push(HeldGpu { job: key, gpu, share, idle_for, is_idle });
            }
            if !readings.is_empty() && held.account.usage.is_measured() {
                held.save(key, &self.saved);
            }
            if held.account.awaits_inputs
                && let Some(script) = job.steps.get(&StepId::BATCH)
            {
                script.inbox.offer(Message::Sample(OWN_SAMPLE));
            }
        }
        all
    }

    fn report(&self, readings: &[TracedReading], all: &[HeldGpu], jobs: &BTreeMap<JobKey, Job>) -> NodeGpuLoad {
        let mut report = NodeGpuLoad::default();
        for reading in readings {
            let mut holders = all.iter().filter(|held| held.gpu == reading.gpu).peekable();
            let is_idle = holders.peek().is_some() && holders.all(|held| held.is_idle);
            report.load.add(&GpuLoad::of_one(reading.utilisation, Some(reading.used_bytes), is_idle));
        }
        for gpus in all.chunk_by(|left, right| left.job == right.job) {
            let key = gpus[0].job;
            let Some((held, job)) = self.jobs.get(&key).zip(jobs.get(&key)) else { continue };
            let mut load = GpuLoad::default();
            for gpu in gpus {
                load.add(&GpuLoad::of_one(gpu.share.utilisation, gpu.share.used_bytes, gpu.is_idle));
            }
            report.jobs.push(JobGpuLoad {
                key,
                load,
                is_preparing: held.is_preparing(job),
                idle_seconds: gpus.iter().map(|gpu| gpu.idle_for).min().flatten().map(|idle_for| idle_for.as_secs()),
                warned_seconds: held.warned.map(|since| since.elapsed().as_secs()),
            });
        }
        report
    }

    fn is_due(&self, report: &NodeGpuLoad) -> bool {
        let Some((sent, last)) = &self.last_report else { return true };
        let keys = |report: &NodeGpuLoad| report.jobs.iter().map(|job| job.key).collect::<BTreeSet<_>>();
        let has_idle_job = report.jobs.iter().chain(&last.jobs).any(|job| job.idle_seconds.is_some());
        sent.elapsed() >= REPORT_INTERVAL || has_idle_job || keys(report) != keys(last)
    }

    fn metrics(&self, readings: &[TracedReading], all: &[HeldGpu], node: &Node) -> Vec<GpuMetrics> {
        let mut metrics = Vec::new();
        for gpu in 0..node.inventory.count_of(GPU) {
            let device = node.inventory.device(GPU, gpu);
            let uuid = device.map(|device| device.uuid.clone()).unwrap_or_default();
            let named = GpuMetrics { node: node.name.clone(), gpu, uuid, ..GpuMetrics::default() };
            let reading = readings.iter().find(|reading| reading.gpu == gpu);
            let holders = all.iter().filter(|held| held.gpu == gpu);
            metrics.push(GpuMetrics {
                utilisation: reading.and_then(|reading| reading.utilisation),
                used_bytes: reading.map(|reading| reading.used_bytes),
                capacity_bytes: device.map(|device| device.memory.bytes()).filter(|bytes| *bytes > 0),
                jobs: Some(holders.clone().count() as u64),
                ..named.clone()
            });
            for held in holders.filter(|held| self.jobs.get(&held.job).is_some_and(|job| !job.account.is_private)) {
                let at_work = held.share.utilisation.map(|_| Duration::ZERO);
                metrics.push(GpuMetrics {
                    job: Some(held.job.job),
                    utilisation: held.share.utilisation,
                    used_bytes: held.share.used_bytes,
                    idle_seconds: held.idle_for.or(at_work).map(|idle_for| idle_for.as_secs()),
                    ..named.clone()
                });
            }
        }
        metrics
    }
}

impl GpuJob {
    fn is_preparing(&self, job: &Job) -> bool {
        job.is_in_prolog() || self.account.awaits_inputs
    }

    fn save(&mut self, key: JobKey, saved: &JobRecords<GpuAccount>) {
        saved.save(key, Some(&self.account));
        self.is_saved = true;
    }
}

/// A step is told on its first node. If the job has a main step, the others' output most likely goes to the same place.
fn tell_of_warning(assignment: &Assignment, job: &Job, node: &str) {
    let line = match assignment.idle_gpu_warning {
        Some(warning) => format!("stokehold: warning: {}", warning.notice(&assignment.job.label())),
        None if job.is_stopped() => return,
        None => format!("stokehold: {}", IdleGpuWarning::WITHDRAWN),
    };
    let main_step = assignment.job.spec.options.kind.main_step();
    for assigned in assignment.steps.iter().map(|assigned| &assigned.step) {
        if main_step.is_none_or(|main| main == assigned.id)
            && assigned.allocation.node_names().next() == Some(node)
            && let Some(step) = job.steps.get(&assigned.id)
        {
            step.inbox.offer(Message::Notice(line.clone()));
        }
    }
}

impl Agent {
    pub(super) fn gpus_read(&mut self, readings: &[TracedReading]) {
        let now = Instant::now();
        let held = self.gpus.count(readings, &self.jobs, now);
        metrics::publish(self.gpus.metrics(readings, &held, &self.node));
        let report = self.gpus.report(readings, &held, &self.jobs);
        if self.gpus.is_due(&report) {
            self.gpus.last_report = Some((now, report.clone()));
            self.send(FromNode::Gpus(report));
        }
    }
}
