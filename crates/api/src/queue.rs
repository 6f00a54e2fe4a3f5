//! What follows from a page of the queue: each job's times and resources, and an array's records as one.

use std::collections::BTreeMap;

use model::{IndexSet, JobId, Megabytes, Selector, Time, Tres};

use crate::{JobPage, QueuedJob};

impl QueuedJob {
    /// As in Slurm, a job that ended without starting started at its end.
    pub fn start(&self, now: Time) -> Option<Time> {
        self.job.started().or(self.job.ended()).or(self.status.expected_start).or(self.job.awaited_begin(now))
    }

    /// [`Time::NEVER`] with no limit. A suspension puts it off once the job is resumed, and a preemption brings it
    /// forward.
    pub fn end(&self, now: Time) -> Option<Time> {
        let job = &self.job;
        job.ended().or_else(|| {
            let Some(run) = &job.run else { return self.start(now).map(|start| job.time_limit.after(start)) };
            let limit = job.time_limit.after(Time(run.clock.started.0.saturating_add_unsigned(run.clock.suspended_ms)));
            Some(run.preemption.as_ref().map_or(limit, |preemption| preemption.deadline.min(limit)))
        })
    }

    /// What a job was given, or until then what it asks for.
    pub fn tres(&self) -> Tres {
        let resources = &self.job.spec.resources;
        match &self.job.run {
            Some(run) => Tres::of_job(&run.allocation.nodes, &resources.licenses),
            None => {
                let mut tres = Tres::requested(resources, self.status.nodes, self.status.cpus, self.status.memory);
                tres.billing = self.status.billing;
                tres
            }
        }
    }

    /// The memory that a job asks for: on each CPU, or else on each node. The default is that of the nodes that it has,
    /// or would get.
    pub fn memory_asked(&self) -> (Option<Megabytes>, Option<Megabytes>) {
        let resources = &self.job.spec.resources;
        match (resources.memory_per_cpu, resources.memory_per_node) {
            (Some(per_cpu), _) => (Some(per_cpu), None),
            (None, None) if resources.memory_per_gpu.is_none() => {
                (Some(Megabytes(self.status.memory.0 / u64::from(self.status.cpus.max(1)))), None)
            }
            (None, per_node) => (None, Some(per_node.unwrap_or_default())),
        }
    }

    /// The tasks that it was given, or until then that it asks for.
    pub fn task_count(&self) -> u32 {
        match &self.job.run {
            Some(run) => run.allocation.task_count(),
            None => self.job.spec.resources.tasks_on(self.status.nodes),
        }
    }
}

impl JobPage {
    /// Puts an array's waiting records into one, where they ask for the same and wait for the same reason.
    pub fn join_arrays(&mut self) {
        let jobs = &mut self.jobs;
        let mut firsts: BTreeMap<(JobId, String), usize> = BTreeMap::new();
        let mut joined = Vec::new();
        for index in 0..jobs.len() {
            let (earlier, [queued, ..]) = jobs.split_at_mut(index) else { break };
            let Some(part) = queued.job.array.as_ref().filter(|_| queued.job.is_pending()) else { continue };
            let first =
                earlier.get_mut(*firsts.entry((part.id, queued.status.shown_reason().to_owned())).or_insert(index));
            let alike = first.filter(|first| {
                let first = &first.job;
                let job = &queued.job;
                first.spec == job.spec && first.dependency() == job.dependency() && first.begin == job.begin
            });
            if let Some(whole) = alike.and_then(|first| first.job.array.as_mut()) {
                whole.tasks.add(&part.tasks);
                whole.single = false;
                joined.push(queued.job.id);
            }
        }
        jobs.retain(|queued| joined.binary_search(&queued.job.id).is_err());
    }

    /// Leaves in each array record only the tasks that were asked about.
    pub fn narrow(&mut self, selectors: &[Selector]) {
        // Absent where the whole of it was named.
        let mut named: BTreeMap<JobId, Option<IndexSet>> = BTreeMap::new();
        for selector in selectors {
            match (named.entry(selector.job).or_insert_with(|| Some(IndexSet::default())), &selector.tasks) {
                (Some(all), Some(tasks)) => all.add(tasks),
                (all, _) => *all = None,
            }
        }
        for job in self.jobs.iter_mut().map(|queued| &mut queued.job).filter(|job| named.get(&job.id) != Some(&None)) {
            let Some(array) = job.array.as_mut().filter(|array| !array.single) else { continue };
            if let Some(Some(tasks)) = named.get(&array.id) {
                array.tasks = array.tasks.intersection(tasks);
                array.single = array.tasks.len() == 1;
                array.throttle = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use model::{Preemption, RunClock, TimeLimit};

    use super::*;
    use crate::RunView;

    #[test]
    fn a_suspension_puts_the_end_off_and_a_preemption_brings_it_forward() {
        let mut queued = QueuedJob::default();
        queued.job.time_limit = TimeLimit::from_seconds(60);
        let mut run = RunView {
            clock: RunClock { suspended_ms: 5000, ..RunClock::started_at(Time(1000)) },
            ..RunView::default()
        };
        queued.job.run = Some(run.clone());
        assert_eq!(queued.end(Time(0)), Some(Time(66_000)));
        run.preemption = Some(Preemption { deadline: Time(9000), ..Preemption::default() });
        queued.job.run = Some(run);
        assert_eq!(queued.end(Time(0)), Some(Time(9000)));
    }
}
