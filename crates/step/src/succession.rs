//! Whether this process may stay for its user's next job, and making it as it was when it started.
//!
//! Nothing of one job may reach the next. What `step` changes in itself, it puts back. A task can change some things
//! in `step` too, as both are one user's, and then it does not stay.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::resource::{UsageWho, getrusage};
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getpriority_process, getrlimit, setrlimit, umask};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::paths::StepPaths;
use crate::{files, sys};

#[rustfmt::skip]
const RESOURCES: [Resource; 16] = [
    Resource::As, Resource::Core, Resource::Cpu, Resource::Data, Resource::Fsize, Resource::Locks, Resource::Memlock,
    Resource::Msgqueue, Resource::Nice, Resource::Nofile, Resource::Nproc, Resource::Rss, Resource::Rtprio,
    Resource::Rttime, Resource::Sigpending, Resource::Stack,
];
/// Those that `step` itself raises.
const RAISED: [Resource; 2] = [Resource::Memlock, Resource::Nofile];
/// The helper's.
const UMASK: u32 = 0o022;
const FOLDER_MODE: u32 = 0o700;
/// The kernel counts this process's peak in that of each task that it starts.
const MOST_KILOBYTES: i64 = 12 << 10;

/// What tasks inherit from this process, and what another process of its user can change in it.
#[derive(PartialEq)]
pub struct Inheritance {
    limits: [Rlimit; RESOURCES.len()],
    nice: Option<i32>,
    cpus: Option<CpuSet>,
    scheduling: [i64; 2],
}

impl Inheritance {
    pub fn read() -> Self {
        Self {
            limits: RESOURCES.map(getrlimit),
            nice: getpriority_process(None).ok(),
            cpus: sched_getaffinity(None).ok(),
            scheduling: sys::scheduling_policies(),
        }
    }

    /// For a step whose every process has gone. Says whether all is as it was when this was read.
    pub fn restore(&self, paths: &StepPaths) -> bool {
        umask(Mode::from_bits_truncate(UMASK));
        for (resource, limit) in RESOURCES.into_iter().zip(self.limits) {
            if RAISED.contains(&resource) {
                let _ = setrlimit(resource, limit);
            }
        }
        let _ = fs::remove_file(paths.folder.join(files::SCRIPT));
        std::env::set_current_dir("/").is_ok()
            && Self::read() == *self
            && is_small()
            && is_as_new(&paths.folder)
            && paths.cgroup.as_deref().is_some_and(|cgroup| !holds_shared_memory(cgroup))
    }
}

fn is_small() -> bool {
    getrusage(UsageWho::RUSAGE_SELF).is_ok_and(|usage| usage.max_rss() <= MOST_KILOBYTES)
}

fn is_as_new(folder: &Path) -> bool {
    let mut names = [0_u8; 1024];
    let length = rustix::fs::listxattr(folder, &mut names[..]).unwrap_or(0);
    // One could be an access control list for the files to come. Those for security are the host's own.
    let mut attributes = names[..length].split_inclusive(|byte| *byte == 0);
    folder.metadata().is_ok_and(|folder| folder.mode() & 0o7777 == FOLDER_MODE)
        && folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
        && attributes.all(|name| name.starts_with(b"security."))
}

/// Files that jobs have left in memory would count against the next one's limit, which is the parent cgroup's.
fn holds_shared_memory(cgroup: &Path) -> bool {
    let counters = fs::read_to_string(cgroup.with_file_name("memory.stat")).unwrap_or_default();
    counters.lines().any(|line| line.strip_prefix("shmem ").is_some_and(|bytes| bytes != "0"))
}
