//! What a step used, added up over its tasks and nodes.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub user_micros: u64,
    pub system_micros: u64,
    /// Bytes: the highest peak of any one node, and that node.
    pub peak_memory: u64,
    pub peak_node: Option<String>,
    /// Bytes: the sum of the nodes' peaks.
    pub total_memory: u64,
    /// On the word of `step`, and so never billed.
    pub tasks: Option<Box<TaskUsage>>,
    /// From the node's own readings. Whatever `step` puts here is dropped.
    pub gpus: Option<Box<StepGpuUsage>>,
    /// Its part of what its nodes' processors, memory and GPUs drew, likewise.
    pub millijoules: Option<u64>,
}

/// How a step's tasks differ in their use of GPUs. A task's figure is the sum over its GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepGpuUsage {
    /// The mean over the run, in hundredths of a percent of one GPU.
    pub utilisation: Option<Spread>,
    /// Bytes, at each GPU's peak.
    pub memory: Option<Spread>,
}

/// How the tasks differ, each with all that descends from it. What was measured for no task is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskUsage {
    pub cpu_micros: Option<Spread>,
    /// Bytes, at each task's peak: of memory, and of address space.
    pub resident: Option<Spread>,
    pub mapped: Option<Spread>,
    /// Page faults that had to wait for storage.
    pub faults: Option<Spread>,
    /// Bytes, through any descriptor.
    pub read: Option<Spread>,
    pub written: Option<Spread>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spread {
    pub least: Extreme,
    pub most: Extreme,
    pub total: u64,
    /// The tasks that were measured.
    pub count: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extreme {
    pub value: u64,
    /// Its rank. The step's allocation tells its node.
    pub task: u32,
}

impl Usage {
    /// Adds what one node used.
    pub fn add(&mut self, node: &str, used: &Self) {
        self.user_micros = self.user_micros.saturating_add(used.user_micros);
        self.system_micros = self.system_micros.saturating_add(used.system_micros);
        self.total_memory = self.total_memory.saturating_add(used.peak_memory);
        if self.peak_node.is_none() || used.peak_memory > self.peak_memory {
            self.peak_memory = used.peak_memory;
            self.peak_node = Some(node.to_owned());
        }
        if let Some(mut tasks) = used.tasks.as_deref().copied() {
            // A task that is alone on its node used all that the node counted, and that count is the better one.
            if let Some(alone) = tasks.cpu_micros.filter(|spread| spread.count == 1) {
                tasks.cpu_micros = Some(Spread::of(alone.most.task, used.cpu_micros()));
                tasks.resident = Some(Spread::of(alone.most.task, used.peak_memory));
            }
            self.tasks.get_or_insert_default().add(&tasks);
        }
        self.millijoules = self.millijoules.into_iter().chain(used.millijoules).reduce(u64::saturating_add);
        if let Some(gpus) = &used.gpus {
            self.gpus.get_or_insert_default().add(gpus);
        }
    }

    pub fn cpu_micros(&self) -> u64 {
        self.user_micros.saturating_add(self.system_micros)
    }
}

impl TaskUsage {
    /// Adds the figures of other tasks.
    pub fn add(&mut self, other: &Self) {
        for (ours, theirs) in [
            (&mut self.cpu_micros, other.cpu_micros),
            (&mut self.resident, other.resident),
            (&mut self.mapped, other.mapped),
            (&mut self.faults, other.faults),
            (&mut self.read, other.read),
            (&mut self.written, other.written),
        ] {
            *ours = Spread::join(*ours, theirs);
        }
    }
}

impl StepGpuUsage {
    /// Adds the figures of other tasks.
    pub fn add(&mut self, other: &Self) {
        self.utilisation = Spread::join(self.utilisation, other.utilisation);
        self.memory = Spread::join(self.memory, other.memory);
    }
}

impl Spread {
    /// Of one task.
    pub fn of(task: u32, value: u64) -> Self {
        let only = Extreme { task, value };
        Self { least: only, most: only, total: value, count: 1 }
    }

    pub fn mean(&self) -> u64 {
        self.total / u64::from(self.count.max(1))
    }

    fn join(ours: Option<Self>, theirs: Option<Self>) -> Option<Self> {
        ours.into_iter().chain(theirs).reduce(Self::with)
    }

    /// A tie goes to the lower rank, so that the order in which nodes report does not show.
    fn with(self, other: Self) -> Self {
        Self {
            least: std::cmp::min_by_key(self.least, other.least, |least| (least.value, least.task)),
            most: std::cmp::max_by_key(self.most, other.most, |most| (most.value, !most.task)),
            total: self.total.saturating_add(other.total),
            count: self.count.saturating_add(other.count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(peak_memory: u64, tasks: &[(u32, u64)]) -> Usage {
        let mut all = TaskUsage::default();
        for (task, value) in tasks {
            let one = Some(Spread::of(*task, *value));
            all.add(&TaskUsage { cpu_micros: one, resident: one, ..TaskUsage::default() });
        }
        Usage { peak_memory, user_micros: 7, tasks: Some(Box::new(all)), ..Usage::default() }
    }

    #[test]
    fn the_extremes_are_the_same_whichever_node_reports_first() {
        let nodes = [node(100, &[(0, 30), (1, 50)]), node(100, &[(2, 50), (3, 30)]), node(40, &[(4, 1)])];
        for order in [[0, 1, 2], [2, 1, 0]] {
            let mut step = Usage::default();
            for at in &order {
                step.add("node", &nodes[*at]);
            }
            let tasks = step.tasks.unwrap();
            let least = Extreme { task: 0, value: 30 };
            let most = Extreme { task: 1, value: 50 };
            assert_eq!(tasks.resident, Some(Spread { least, most, total: 200, count: 5 }));
            assert_eq!((tasks.cpu_micros.unwrap().least, tasks.mapped), (Extreme { task: 4, value: 7 }, None));
        }
    }
}
