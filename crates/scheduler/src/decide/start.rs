//! Starts the jobs that a planning cycle has placed.

use std::collections::BTreeMap;

use model::{
    IndexSet, Job, JobChange, JobId, JobIdentity, JobKind, JobState, NodeAllocation, NodeSet, Resources, Run, RunClock,
    Step, StepId, StepSpec, TimeLimit,
};

use super::{Draft, selection};
use crate::cycle::{Cycle, Start};
use crate::layout::usable_cpus;
use crate::placement::Placement;

impl Draft<'_> {
    pub(super) fn start_jobs(&mut self) {
        let cycle = Cycle::for_now(self.state, self.now);
        self.decision.depth = cycle.depth;
        self.decision.backfilling = cycle.has_promised();
        // What is left of each array's record, after the tasks that have been split off it.
        let mut remainders = BTreeMap::<JobId, Job>::new();
        for start in cycle.starts {
            let id = start.job.id;
            let remainder = remainders.remove(&id);
            if let Some(rest) = self.start(Start { job: remainder.as_ref().unwrap_or(start.job), ..start }) {
                remainders.insert(id, rest);
            }
        }
    }

    /// The job's variables tell them, and are made where the nodes' inventories are not known.
    pub(super) fn count_usable_cpus(&self, resources: &Resources, allocation: &mut [NodeAllocation]) {
        for on_node in allocation.iter_mut().filter(|_| !resources.hardware.is_empty()) {
            let Some(host) = self.state.hosts.get(&on_node.node) else { continue };
            let topology = &host.empty.topology;
            let left = topology.left_for_steps(resources, on_node).cpus.count();
            let usable = usable_cpus(resources, topology.grid, left);
            on_node.usable_cpus = (usable < on_node.cpus.count()).then_some(usable);
        }
    }

    /// Returns the record of the array's other tasks, if there are any.
    pub(super) fn start(&mut self, Start { job, placement, is_backfilled }: Start<'_>) -> Option<Job> {
        let Placement { partition, mut allocation, shortened_limit } = placement;
        allocation.nodes.change(|nodes| {
            self.count_usable_cpus(&job.spec.resources, nodes);
            selection::put_batch_host_first(self.state, &job.spec.resources, nodes);
        });
        let now = self.now;
        let batch_node =
            allocation.nodes.first().filter(|_| job.spec.options.kind == JobKind::Batch && !job.is_follower());
        let batch_node = batch_node.and_then(|on_node| {
            Some(self.state.hosts.get(&on_node.node)?.empty.topology.left_for_steps(&job.spec.resources, on_node))
        });
        let deadline = job.spec.options.deadline.filter(|_| job.time_limit() == TimeLimit::UNLIMITED);
        let run = Run {
            clock: RunClock::started_at(now),
            partition,
            holding: allocation.node_names().collect(),
            backfilled: is_backfilled,
            awaits_prolog: self.state.policy.has_prolog,
            priority: Some(self.state.priorities().priority(job)),
            rate: self.state.known_rate(&allocation.nodes),
            until_deadline: deadline.map(|deadline| TimeLimit::from_seconds(deadline.since(now).as_secs().max(1))),
            shortened_limit,
            allocation,
            ..Run::default()
        };
        let mut transition = self.transition(job);
        let rest = match job.array.as_ref().and_then(|part| part.tasks.first()) {
            Some(task) => transition.narrow(IndexSet::single(task)),
            None => None,
        };
        transition.record(JobChange::Started(Box::new(run)));
        if let Some(on_node) = batch_node {
            transition.record(JobChange::StepStarted(Box::new(Step {
                id: StepId::BATCH,
                spec: StepSpec { name: "batch".into(), ..StepSpec::default() },
                started: now,
                waiting: NodeSet::from_iter([on_node.node.clone()]),
                allocation: vec![NodeAllocation { tasks: IndexSet::single(0), ..on_node }].into(),
                state: JobState::Running,
                ..Step::default()
            })));
        }
        rest
    }
}
