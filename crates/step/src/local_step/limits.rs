//! The tasks' resource limits, which follow the submitter's as with Slurm's `--propagate`.

use model::SoftLimit;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[rustfmt::skip]
const RESOURCES: [(&str, Resource); 10] = [
    ("AS", Resource::As), ("CORE", Resource::Core), ("CPU", Resource::Cpu), ("DATA", Resource::Data),
    ("FSIZE", Resource::Fsize), ("MEMLOCK", Resource::Memlock), ("NOFILE", Resource::Nofile),
    ("NPROC", Resource::Nproc), ("RSS", Resource::Rss), ("STACK", Resource::Stack),
];

/// Each task takes several of our descriptors. Returns the limit as it was, for tasks that are given none of their own.
pub fn lift_descriptor_limit() -> (Resource, Rlimit) {
    let before = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before });
    (Resource::Nofile, before)
}

/// RDMA pins its buffers. The helper lifts the hard limit too, where it may.
pub fn lift_memory_lock_limit() {
    let maximum = getrlimit(Resource::Memlock).maximum;
    let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
}

/// The submitter's soft limit, as far as this node's hard one allows.
pub fn capped(limit: &SoftLimit) -> Option<(Resource, Rlimit)> {
    let (_, resource) = RESOURCES.into_iter().find(|(name, _)| *name == limit.resource)?;
    let maximum = getrlimit(resource).maximum;
    Some((resource, Rlimit { current: [limit.value, maximum].into_iter().flatten().min(), maximum }))
}
