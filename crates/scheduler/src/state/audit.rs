//! The invariants, for tests and simulations to check after every step. Too slow for the controller.

use model::grammar::gres::{GPU, SHARD};
use model::{IndexSet, Job, JobFilter, JobId, NodeAllocation, PlainJob, PowerState, StoredJob, Template};

use super::{Kept, Restoration, State, dependency};

macro_rules! require {
    ($holds:expr, $otherwise:literal $(,)?) => {
        if $holds { Ok(()) } else { Err(format!($otherwise)) }
    };
}

impl State {
    /// Names the first invariant that does not hold.
    pub fn audit(&self) -> Result<(), String> {
        let jobs = || self.jobs_after(JobId(0));
        for node in self.nodes_after("") {
            let holders = jobs().filter(|job| job.holding().contains(&node.name) && !job.is_vacated());
            let allocation: Vec<&NodeAllocation> =
                holders.filter_map(|job| job.node_history().last_on(&node.name)).collect();
            let name = &node.name;
            // A suspended job's CPUs may be given out, and it may be resumed all the same.
            let is_steady = |job: &&Job| {
                job.run()
                    .is_some_and(|run| run.clock.suspended.is_none() && run.clock.suspended_ms == 0 && !run.is_vacated)
            };
            let has_own_cpus = |job: &&Job| {
                let partition = self.policy.partition(&job.partition());
                partition.is_none_or(|partition| partition.jobs_per_cpu(&job.spec.resources) == 1)
            };
            let steady = self
                .jobs_on(name)
                .filter(is_steady)
                .filter(has_own_cpus)
                .filter_map(|job| job.node_history().last_on(name));
            let inventory = &node.spec.inventory;
            let cores_of = |cpus: &IndexSet| cpus.iter().map(|cpu| inventory.grid().core_of(cpu)).collect::<IndexSet>();
            let cores =
                Vec::from_iter(steady.map(|on_node| &on_node.cpus).chain([&inventory.system_cpus]).map(cores_of));
            require!(are_apart(cores.iter()), "two jobs, or one and the system, have one core of {name}")?;
            let disk: u64 = allocation.iter().filter_map(|on_node| on_node.disk).map(|disk| disk.0).sum();
            require!(disk <= inventory.disk.0, "{disk}M of disk are given out on {name}")?;
            let whole: IndexSet =
                allocation.iter().flat_map(|on_node| Vec::from_iter(on_node.devices(GPU).iter())).collect();
            let shards =
                |gpu| allocation.iter().any(|on_node| on_node.devices(SHARD).intersects(&inventory.shards_of(gpu)));
            require!(!whole.iter().any(shards), "a GPU of {name} is given out both whole and as shards")?;
            require!(
                allocation.is_empty() || node.power.state == PowerState::Awake,
                "{name} has jobs, and is not awake"
            )?;
            let within = allocation
                .iter()
                .all(|on_node| on_node.cpus.last().is_some_and(|last| last < node.spec.inventory.cpus));
            require!(within, "a job has no CPU on {name}, or one that is not there")?;
            let memory: u64 = allocation.iter().map(|on_node| on_node.memory.0).sum();
            require!(memory <= inventory.effective_memory().0, "{memory}M are given out on {name}")?;
            for gres in &node.spec.inventory.gres {
                let given = allocation.iter().flat_map(|on_node| &on_node.gres).filter(|given| given.name == gres.name);
                require!(are_apart(given.map(|given| &given.indices)), "two jobs have one {gres} of {name}")?;
            }
        }
        for license in &self.policy.licenses {
            require!(self.licenses_used(&license.name) <= license.count.into(), "more than {license} in use")?;
        }
        for job in jobs() {
            let id = job.id;
            require!(id < self.next_job(), "id {id} could be given out again")?;
            require!(
                job.run().is_none() || job.array.as_ref().is_none_or(|part| part.single),
                "{id} runs as many tasks",
            )?;
            let kept = job.holding().iter().filter(|node| !job.is_leaving(node)).count();
            require!(!job.is_running() || (kept > 0 && kept == job.allocated().len()), "{id} runs on too few nodes")?;
            let waiting = || job.steps().iter().flat_map(|step| step.waiting.iter());
            require!(waiting().all(|node| job.holding().contains(node)), "a step of {id} outlives its node")?;
            require!(job.steps().iter().all(|step| !step.waiting.is_empty()), "a step of {id} waits for nothing",)?;
        }
        for (id, array) in &self.arrays {
            let parts = array.members.iter().filter_map(|id| self.job(*id)?.array.as_ref());
            require!(are_apart(parts.map(|part| &part.tasks)), "a task of {id} has two records")?;
        }
        for job in jobs() {
            let id = job.id;
            let has_a_move = dependency::next_move(self, job).is_some();
            require!(self.decidable.contains(&id) == has_a_move, "the tally of {id} differs from its dependency")?;
        }
        let rebuilt = self.rebuilt();
        require!(rebuilt == *self, "the indexes differ from the records:\n{self:#?}\n{rebuilt:#?}")
    }

    /// As from a snapshot.
    fn rebuilt(&self) -> Self {
        let mut restoration = Restoration::new(self.head(), self.codec());
        for job in self.kept(.., &JobFilter::default()) {
            restoration.add(match job {
                Kept::Plain(PlainJob { id, template, bytes, .. }) => {
                    StoredJob::Plain { id, template: Template::clone(template).into(), bytes: bytes.into() }
                }
                Kept::Whole(job) => job.into_owned().into(),
            });
        }
        restoration.finish()
    }
}

fn are_apart<'a>(mut sets: impl Iterator<Item = &'a IndexSet>) -> bool {
    let mut seen = IndexSet::default();
    sets.all(|set| {
        let apart = !seen.intersects(set);
        seen.add(set);
        apart
    })
}
