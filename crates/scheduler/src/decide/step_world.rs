//! `srun a : b`: several steps that start together, on nodes of their own, with one run of ranks between them.

use model::{
    Caller, Job, JobChange, JobIdentity, NodeAllocation, Refusal, RefusalKind, Resources, Step, StepId, WorldPart,
    limits,
};

use super::components::of_component;
use super::step::check_record_size;
use super::{Draft, StepOrder};

impl Draft<'_> {
    /// In a heterogeneous job all get the number `first`. In any other they are numbered on from it.
    pub(super) fn create_steps_of_one_world(
        &mut self,
        caller: &Caller,
        mut order: StepOrder,
        first: StepId,
    ) -> Result<(), Refusal> {
        let state = self.state;
        let others = std::mem::take(&mut order.others);
        let orders = Vec::from_iter([order].into_iter().chain(others));
        let jobs = orders.iter().map(|order| state.job(order.job).ok_or(RefusalKind::InvalidJob));
        let jobs = jobs.collect::<Result<Vec<&Job>, _>>()?;
        self.check_step_components(caller, &jobs)?;
        if orders.iter().any(|order| order.spec.kind.is_shell()) {
            return Err(RefusalKind::InvalidRequest.because("a shell is a step of one component"));
        }
        let mut steps = self.plan_steps(&jobs, orders, first)?;
        let world = number_on(&jobs, &mut steps)?;
        for (job, mut step) in jobs.into_iter().zip(steps) {
            step.spec.world.clone_from(&world);
            if let Some(codec) = state.codec() {
                check_record_size(job, &step, codec)?;
            }
            self.transition(job).record(JobChange::StepStarted(Box::new(step)));
        }
        Ok(())
    }

    fn plan_steps(&self, jobs: &[&Job], mut orders: Vec<StepOrder>, first: StepId) -> Result<Vec<Step>, Refusal> {
        let mut steps: Vec<Step> = Vec::new();
        for (position, job) in jobs.iter().enumerate() {
            let mut order = orders.remove(0);
            let mut id = first;
            let taken = steps.iter().flat_map(|step| step.waiting.iter());
            if job.component().is_some() {
                // A node that has replaced a failed one may be another component's too.
                order.spec.resources.excluded_nodes.extend(taken.filter(|node| job.holding().contains(node)).cloned());
            } else {
                id.0 = id.0.saturating_add(position as u32);
                let named_later = orders.iter().flat_map(|later| &later.spec.resources.required_nodes);
                keep_apart(job, &mut order.spec.resources, taken.chain(named_later))
                    .map_err(|refusal| of_component(position, refusal))?;
            }
            steps.push(self.plan_step(job, order, id).map_err(|refusal| of_component(position, refusal))?);
        }
        Ok(steps)
    }
}

/// Where one job's nodes must do for all components, each takes as few as it can, and none of the others'.
fn keep_apart<'n>(
    job: &Job,
    resources: &mut Resources,
    others: impl Iterator<Item = &'n String>,
) -> Result<(), Refusal> {
    resources.excluded_nodes.extend(others.cloned());
    let is_excluded = |node: &str| resources.excluded_nodes.iter().any(|excluded| excluded == node);
    if job.is_running()
        && (job.nodes().all(is_excluded) || resources.required_nodes.iter().any(|node| is_excluded(node)))
    {
        return Err(RefusalKind::NodeConfiguration.because("each component of a step needs nodes of its own"));
    }
    if resources.min_nodes.is_none() && resources.required_nodes.is_empty() {
        match resources.tasks {
            Some(_) => resources.pack = resources.pack.or(Some(true)),
            None => resources.min_nodes = Some(1),
        }
    }
    Ok(())
}

/// Each step comes with ranks from 0, and leaves with those that follow the step's before it.
fn number_on(jobs: &[&Job], steps: &mut [Step]) -> Result<Vec<WorldPart>, Refusal> {
    let mut world = Vec::new();
    let mut first_rank = 0;
    for (job, step) in jobs.iter().zip(steps) {
        step.allocation.nodes.change(|nodes| {
            for on_node in nodes {
                on_node.tasks = on_node.tasks.iter().map(|rank| first_rank + rank).collect();
            }
        });
        let ranks_on = |on_node: &NodeAllocation| NodeAllocation {
            node: on_node.node.clone(),
            tasks: on_node.tasks.clone(),
            ..Default::default()
        };
        let nodes = Vec::from_iter(step.allocation.nodes.iter().map(ranks_on));
        world.push(WorldPart { job: job.id, step: step.id, allocation: nodes.into() });
        first_rank += step.allocation.task_count();
        if first_rank > limits::TASKS {
            return Err(RefusalKind::InvalidTaskCount.because(format!("the limit is {} tasks in all", limits::TASKS)));
        }
    }
    Ok(world)
}
