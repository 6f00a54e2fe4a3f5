//! Deals CPUs to one task after another, as the second and third levels of `--distribution` have it.

use std::collections::{BTreeMap, BTreeSet};

use model::{CpuDistribution, CpuGrid, IndexSet};

#[derive(Clone, Copy)]
pub struct Rules {
    pub grid: CpuGrid,
    pub over_sockets: CpuDistribution,
    pub over_cores: CpuDistribution,
    pub tasks_per_socket: Option<u32>,
    pub tasks_per_core: Option<u32>,
}

/// No CPU is dealt twice until all have been.
pub struct Dealer<'a> {
    rules: Rules,
    all: &'a IndexSet,
    free: BTreeSet<u32>,
    tasks_on_socket: BTreeMap<u32, u32>,
    tasks_on_core: BTreeMap<u32, u32>,
    /// Where the last CPU came from, and the same within each socket.
    last_socket: Option<u32>,
    last_core: BTreeMap<u32, u32>,
}

/// The choice of a socket, or of one of its cores, for a task's next CPU.
struct Turn {
    how: CpuDistribution,
    last: Option<u32>,
    /// The task has begun to take CPUs among these.
    has_begun: bool,
    /// How many CPUs the task still lacks.
    missing: usize,
}

impl Turn {
    /// Of the ascending `cpus`, those in the part whose turn it is.
    fn choose<'c>(&self, cpus: &'c [u32], part_of: impl Fn(u32) -> u32) -> &'c [u32] {
        let first = match (self.how, self.last) {
            (CpuDistribution::Block, _) | (_, None) => 0,
            (CpuDistribution::Cyclic, Some(last)) if self.has_begun => last,
            (_, Some(last)) => last + 1,
        };
        let (before, after) = cpus.split_at(cpus.partition_point(|cpu| part_of(*cpu) < first));
        let together = |one: &u32, other: &u32| part_of(*one) == part_of(*other);
        let in_turn = || after.chunk_by(together).chain(before.chunk_by(together));
        let keeps_together = self.how == CpuDistribution::Cyclic && !self.has_begun;
        let roomy = in_turn().find(|part| !keeps_together || part.len() >= self.missing);
        roomy.or_else(|| in_turn().next()).unwrap_or_default()
    }
}

impl<'a> Dealer<'a> {
    pub fn new(all: &'a IndexSet, rules: Rules) -> Self {
        Self {
            rules,
            all,
            free: BTreeSet::new(),
            tasks_on_socket: BTreeMap::new(),
            tasks_on_core: BTreeMap::new(),
            last_socket: None,
            last_core: BTreeMap::new(),
        }
    }

    /// The next task's CPUs. They are among `beside` for as long as any of those are free.
    pub fn deal(&mut self, count: u32, beside: Option<&IndexSet>) -> IndexSet {
        let count = count.min(self.all.count());
        let mut own = IndexSet::default();
        while own.count() < count {
            if self.free.is_empty() {
                self.start_again(&own);
            }
            let Some(cpu) = self.next_cpu(&own, count - own.count(), beside) else { break };
            self.free.remove(&cpu);
            own.insert(cpu);
        }
        self.close_full_parts(&own);
        own
    }

    fn start_again(&mut self, taken: &IndexSet) {
        self.free = self.all.iter().filter(|cpu| !taken.contains(*cpu)).collect();
        self.tasks_on_socket.clear();
        self.tasks_on_core.clear();
    }

    fn next_cpu(&mut self, own: &IndexSet, missing: u32, beside: Option<&IndexSet>) -> Option<u32> {
        let Rules { grid, over_sockets, over_cores, .. } = self.rules;
        let missing = missing as usize;
        let mut choices: Vec<u32> = self.free.iter().copied().collect();
        if let Some(beside) = beside.filter(|beside| choices.iter().any(|cpu| beside.contains(*cpu))) {
            choices.retain(|cpu| beside.contains(*cpu));
        }

        let turn = Turn { how: over_sockets, last: self.last_socket, has_begun: !own.is_empty(), missing };
        let in_socket = turn.choose(&choices, |cpu| grid.socket_of(cpu));
        let socket = grid.socket_of(*in_socket.first()?);
        self.last_socket = Some(socket);

        let has_begun = own.intersects(&grid.cpus_of_socket(socket));
        let turn = Turn { how: over_cores, last: self.last_core.get(&socket).copied(), has_begun, missing };
        let cpu = *turn.choose(in_socket, |cpu| grid.core_of(cpu)).first()?;
        self.last_core.insert(socket, grid.core_of(cpu));
        Some(cpu)
    }

    /// Withdraws the rest of each socket and core that has all the tasks that it may have, now that one has `own`.
    fn close_full_parts(&mut self, own: &IndexSet) {
        let Rules { grid, tasks_per_socket, tasks_per_core, .. } = self.rules;
        let mut close = |most: Option<u32>, tasks: &mut BTreeMap<u32, u32>, part_of: &dyn Fn(u32) -> u32| {
            let Some(most) = most else { return };
            for part in own.iter().map(part_of).collect::<BTreeSet<u32>>() {
                let count = tasks.entry(part).or_default();
                *count += 1;
                if *count >= most {
                    self.free.retain(|cpu| part_of(*cpu) != part);
                }
            }
        };
        close(tasks_per_socket, &mut self.tasks_on_socket, &|cpu| grid.socket_of(cpu));
        close(tasks_per_core, &mut self.tasks_on_core, &|cpu| grid.core_of(cpu));
    }
}
