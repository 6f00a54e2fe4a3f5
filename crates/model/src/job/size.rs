//! The parts of a request that most often differ from job to job.

use crate::{Megabytes, Resources, TimeLimit};

/// More of either never makes a job easier to place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size {
    pub time_limit: TimeLimit,
    /// For each node, CPU or GPU, as the request has it.
    pub memory: Megabytes,
}

impl Size {
    /// No job is smaller.
    pub const LEAST: Self = Self { time_limit: TimeLimit::from_seconds(1), memory: Megabytes(0) };
    /// Stands in for the size of any job, where requests are compared apart from that.
    pub const ANY: Self = Self { time_limit: TimeLimit::UNLIMITED, memory: Megabytes(1) };

    pub fn of(resources: &Resources) -> Self {
        let memory = resources.memory_per_node.or(resources.memory_per_cpu).or(resources.memory_per_gpu);
        Self { time_limit: resources.time_limit.unwrap_or(TimeLimit::UNLIMITED), memory: memory.unwrap_or_default() }
    }

    pub fn is_at_least(self, other: Self) -> bool {
        self.time_limit >= other.time_limit && self.memory >= other.memory
    }

    /// The lesser of each part.
    pub fn least_with(self, other: Self) -> Self {
        Self { time_limit: self.time_limit.min(other.time_limit), memory: self.memory.min(other.memory) }
    }

    /// The same request, at this size.
    pub fn applied_to(self, resources: &Resources) -> Resources {
        let mut resources = resources.clone();
        self.apply_to(&mut resources);
        resources
    }

    pub fn apply_to(self, resources: &mut Resources) {
        resources.time_limit = Some(self.time_limit);
        let asked = resources.memory_per_node.as_mut().or(resources.memory_per_cpu.as_mut());
        // Zero means all of a node's memory, so it is no size.
        if let Some(memory) = asked.or(resources.memory_per_gpu.as_mut()).filter(|memory| memory.0 > 0) {
            *memory = self.memory;
        }
    }
}
