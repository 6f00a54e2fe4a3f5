//! What one job and its steps have used of this node's GPUs so far. It is saved, and so outlasts a restart.

use launch::{Assignment, JobKey};
use model::grammar::gres::GPU;
use model::{GpuUsage, IdleGpuWarning, IndexSet, Inventory, JobIdentity, JobKind, Spread, StepGpuUsage, StepId};

use crate::gpu_share::{Share, TracedReading};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuAccount {
    pub gpus: IndexSet,
    /// Of the others it has only shards.
    whole_gpus: IndexSet,
    pub usage: GpuUsage,
    /// Those that have GPUs here, until the controller has recorded them.
    steps: Vec<StepGpuAccount>,
    /// Its script may have yet to start, as its input files are on their way.
    pub awaits_inputs: bool,
    /// The one that has been passed on, while it stands.
    pub warning: Option<IdleGpuWarning>,
    pub is_private: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct StepGpuAccount {
    id: StepId,
    /// An interactive shell, or an SSH session.
    is_shell: bool,
    /// The ranks on this node.
    tasks: IndexSet,
    /// In the order of the GPUs.
    meters: Vec<GpuMeter>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct GpuMeter {
    gpu: u32,
    usage: GpuUsage,
}

proto::message!(GpuAccount { gpus, whole_gpus, usage, steps, awaits_inputs, warning, is_private });
proto::message!(StepGpuAccount { id, is_shell, tasks, meters });
proto::message!(GpuMeter { gpu, usage });

impl GpuAccount {
    /// Nothing for a job that has no GPU here, unless it has a warning for this node to pass on.
    pub fn open(assignment: &Assignment, node: &str, inventory: &Inventory) -> Option<Self> {
        let job = &assignment.job;
        let on_node = job.allocation.on(node)?;
        if on_node.gres.is_empty() && assignment.idle_gpu_warning.is_none() {
            return None;
        }
        let gpus = inventory.gpus_used_by(on_node);
        let sizes = gpus.iter().filter_map(|gpu| Some(inventory.device(GPU, gpu)?.memory.bytes()));
        let usage = GpuUsage { capacity_bytes: sizes.max().filter(|bytes| *bytes > 0), ..GpuUsage::default() };
        let runs_script = job.spec.options.kind == JobKind::Batch
            && !job.is_follower()
            && job.allocation.node_names().next() == Some(node);
        let awaits_inputs = runs_script && job.spec.options.transfer.is_some();
        Some(Self { gpus, whole_gpus: on_node.devices(GPU), usage, awaits_inputs, ..Self::default() })
    }

    pub fn assign(&mut self, assignment: &Assignment, node: &str, inventory: &Inventory) {
        self.is_private = assignment.is_private;
        self.steps.retain(|known| assignment.steps.iter().any(|assigned| assigned.step.id == known.id));
        for step in assignment.steps.iter().map(|assigned| &assigned.step) {
            let is_new = self.steps.iter().all(|known| known.id != step.id);
            let Some(on_node) = step.allocation.on(node).filter(|_| is_new) else { continue };
            let gpus = inventory.gpus_used_by(on_node);
            let meters = gpus.iter().map(|gpu| GpuMeter { gpu, usage: GpuUsage::default() }).collect();
            let is_shell = step.spec.kind.is_shell();
            self.steps.push(StepGpuAccount { id: step.id, is_shell, tasks: on_node.tasks.clone(), meters });
        }
    }

    /// The job's part of a reading of one of its GPUs. `is_only_job` is whether no other job has a share of it.
    pub fn share(&self, key: JobKey, reading: &TracedReading, is_only_job: bool) -> Share {
        if self.whole_gpus.contains(reading.gpu) {
            reading.whole()
        } else {
            reading.share(|step| step.job_key() == key, is_only_job)
        }
    }

    /// Counts a reading of one of its GPUs, for the job and for those of its steps that are running.
    pub fn add(
        &mut self,
        key: JobKey,
        reading: &TracedReading,
        is_only_job: bool,
        is_running: impl Fn(StepId) -> bool,
    ) {
        let share = self.share(key, reading, is_only_job);
        self.usage.add_reading(share.utilisation, share.used_bytes);

        let is_only_job = is_only_job || self.whole_gpus.contains(reading.gpu);
        let mut users = Vec::new();
        for step in self.steps.iter_mut().filter(|step| is_running(step.id)) {
            let precedence = step.precedence();
            let meter = step.meters.iter_mut().find(|meter| meter.gpu == reading.gpu);
            users.extend(meter.map(|meter| (step.id, precedence, meter)));
        }
        let highest = users.iter().map(|(_, precedence, _)| *precedence).max();
        let claimants = users.iter().filter(|(_, precedence, _)| Some(*precedence) == highest).count();
        for (id, precedence, meter) in users {
            let is_only_step = Some(precedence) == highest && claimants == 1;
            let share = reading.share(|step| step == key.step(id), is_only_job && is_only_step);
            meter.usage.add_reading(share.utilisation, share.used_bytes);
        }
    }

    pub fn step_usage(&self, id: StepId) -> Option<StepGpuUsage> {
        let step = self.steps.iter().find(|step| step.id == id)?;
        let mut all = StepGpuUsage::default();
        for (position, rank) in step.tasks.iter().enumerate() {
            let of_task = |figure| Some(Spread::of(rank, step.task_figure(position, figure)?));
            let utilisation = of_task(GpuUsage::mean_hundredths as fn(&GpuUsage) -> _);
            all.add(&StepGpuUsage { utilisation, memory: of_task(|usage| usage.peak_bytes) });
        }
        (all != StepGpuUsage::default()).then_some(all)
    }
}

impl StepGpuAccount {
    /// A script or a shell sees all of the job's GPUs, but is taken to leave them to the steps that it starts. A shell
    /// beside a script is taken to be only looking.
    fn precedence(&self) -> u8 {
        match self.id {
            _ if self.is_shell => 0,
            StepId::BATCH => 1,
            _ => 2,
        }
    }

    /// Only `step` knows which process is which task. So the GPUs are dealt to the tasks in order, and tasks that
    /// share one get equal parts of it.
    fn task_figure(&self, position: usize, figure: fn(&GpuUsage) -> Option<u64>) -> Option<u64> {
        let gpus = self.meters.len();
        let tasks = self.tasks.count() as usize;
        if tasks <= gpus {
            let own = self.meters.iter().enumerate().filter(|(at, _)| at * tasks / gpus == position);
            return own.filter_map(|(_, meter)| figure(&meter.usage)).reduce(u64::saturating_add);
        }
        let at = position * gpus / tasks;
        let whole = figure(&self.meters.get(at)?.usage)?;
        let first = (at * tasks).div_ceil(gpus);
        let sharers = (((at + 1) * tasks).div_ceil(gpus) - first) as u64;
        // The first take what is left over, so that the parts add up.
        Some(whole / sharers + u64::from(((position - first) as u64) < whole % sharers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu_share::TracedProcess;

    const KEY: JobKey = JobKey { job: model::JobId(7), attempt: 0 };

    /// Each step has its id, so many tasks, and all of the job's GPUs.
    fn account(gpus: u32, steps: &[(StepId, u32)]) -> GpuAccount {
        let meters: Vec<_> = (0..gpus).map(|gpu| GpuMeter { gpu, ..GpuMeter::default() }).collect();
        let step = |&(id, tasks): &_| StepGpuAccount {
            id,
            is_shell: false,
            tasks: IndexSet::counted(0, tasks),
            meters: meters.clone(),
        };
        let gpus = IndexSet::counted(0, gpus);
        let steps = steps.iter().map(step).collect();
        GpuAccount { whole_gpus: gpus.clone(), gpus, steps, ..GpuAccount::default() }
    }

    fn reading(gpu: u32, percent: u32, used_bytes: u64) -> TracedReading {
        TracedReading { gpu, utilisation: Some(percent), used_bytes, ..TracedReading::default() }
    }

    /// The least, the most and the sum.
    fn percents(account: &GpuAccount, id: StepId) -> Option<[u64; 3]> {
        let spread = account.step_usage(id)?.utilisation?;
        Some([spread.least.value, spread.most.value, spread.total].map(|hundredths| hundredths / 100))
    }

    #[test]
    fn a_step_has_the_mean_utilisation_and_the_peak_memory_of_its_own_time() {
        let mut account = account(1, &[(StepId(0), 1)]);
        assert_eq!(account.step_usage(StepId(0)), None);
        account.add(KEY, &reading(0, 100, 8), true, |_| true);
        account.add(KEY, &reading(0, 50, 2), true, |_| true);
        account.add(KEY, &reading(0, 0, 9), true, |_| false);
        assert_eq!(percents(&account, StepId(0)), Some([75, 75, 75]));
        assert_eq!(account.step_usage(StepId(0)).unwrap().memory, Some(Spread::of(0, 8)));
        assert_eq!((account.usage.mean_hundredths(), account.usage.peak_bytes), (Some(5000), Some(9)));
    }

    #[test]
    fn the_gpus_are_dealt_to_the_tasks_and_the_sum_stays_the_same() {
        for (tasks, expected) in [(1, [120, 120, 120]), (2, [30, 90, 120]), (3, [30, 45, 120]), (14, [4, 12, 120])] {
            let mut account = account(2, &[(StepId(0), tasks)]);
            account.add(KEY, &reading(0, 90, 0), true, |_| true);
            account.add(KEY, &reading(1, 30, 0), true, |_| true);
            assert_eq!(percents(&account, StepId(0)), Some(expected), "{tasks}");
        }
    }

    #[test]
    fn a_shell_beside_a_script_leaves_the_untraced_work_to_it() {
        let mut account = account(1, &[(StepId::BATCH, 1), (StepId(0), 1)]);
        account.steps[1].is_shell = true;
        account.add(KEY, &reading(0, 80, 0), true, |_| true);
        assert_eq!([StepId::BATCH, StepId(0)].map(|id| percents(&account, id)), [Some([80; 3]), None]);
    }

    #[test]
    fn untraced_work_is_the_one_numbered_steps_and_not_its_scripts_nor_that_of_two_that_overlap() {
        let steps = [(StepId::BATCH, 1), (StepId(0), 1), (StepId(1), 1)];
        let all = |account: &GpuAccount| steps.map(|(id, _)| percents(account, id).map(|[.., sum]| sum));
        let mut account = account(1, &steps);
        account.add(KEY, &reading(0, 70, 0), true, |_| true);
        assert_eq!(all(&account), [None, None, None]);
        account.add(KEY, &reading(0, 80, 0), true, |id| id != StepId(1));
        assert_eq!(all(&account), [None, Some(80), None]);
        let process = TracedProcess { step: Some(KEY.step(StepId(1))), utilisation: None, used_bytes: 0 };
        account.add(KEY, &TracedReading { processes: vec![process], ..reading(0, 60, 0) }, true, |_| true);
        assert_eq!(all(&account), [Some(0), Some(40), Some(60)]);
        assert_eq!(account.usage.mean_hundredths(), Some(7000));
    }
}
