//! The step's processes: the tasks and all that descend from them, however they have tried to get away.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use model::{Exit, Signal};
use nix::unistd::getpgid;
use rustix::process::{Pid, getpid};

use crate::accounting::{IoCounts, ResourceUse, TaskAccounting};
use crate::proc_stat::Stat;
use crate::sys;

pub struct ProcessTree {
    cgroup: Option<PathBuf>,
}

pub enum Reaped {
    Child {
        pid: Pid,
        exit: Exit,
        core_dumped: bool,
    },
    StillRunning,
    /// As orphans come to us, having no child means having no descendant.
    NoneLeft,
}

/// Reaps one child that has ended, and charges what it used to its task.
pub fn reap(accounting: &mut TaskAccounting) -> Reaped {
    let pid = match sys::wait::ended_child() {
        Ok(Some(pid)) => pid,
        Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Reaped::NoneLeft,
        Ok(None) | Err(_) => return Reaped::StillRunning,
    };
    let group = getpgid(Some(nix::unistd::Pid::from_raw(pid.as_raw_pid()))).ok();
    let group = group.and_then(|group| Pid::from_raw(group.as_raw()));
    let (Ok((status, rusage)), io) = IoCounts::of_reaped(|| sys::wait::reap(pid)) else {
        return Reaped::StillRunning;
    };
    let used = resource_use(&rusage, io);
    accounting.reaped(pid, group, used);
    accounting.all.user_micros += micros(rusage.ru_utime);
    accounting.all.system_micros += micros(rusage.ru_stime);
    accounting.all.peak_memory = accounting.all.peak_memory.max(used.resident);
    let exit = if libc::WIFSIGNALED(status) {
        Exit::by_signal(libc::WTERMSIG(status) as u32)
    } else {
        Exit::with_code(libc::WEXITSTATUS(status) as u32)
    };
    Reaped::Child { pid, exit, core_dumped: exit.signal != 0 && libc::WCOREDUMP(status) }
}

pub fn has_children() -> bool {
    !sys::wait::ended_child().is_err_and(|error| error.raw_os_error() == Some(libc::ECHILD))
}

fn micros(time: libc::timeval) -> u64 {
    time.tv_sec.unsigned_abs() * 1_000_000 + time.tv_usec.unsigned_abs()
}

fn resource_use(rusage: &libc::rusage, io: IoCounts) -> ResourceUse {
    ResourceUse {
        cpu_micros: micros(rusage.ru_utime) + micros(rusage.ru_stime),
        faults: rusage.ru_majflt.unsigned_abs(),
        io,
        resident: rusage.ru_maxrss.unsigned_abs() << 10,
        mapped: 0,
    }
}

impl ProcessTree {
    pub fn new(cgroup: Option<PathBuf>) -> Self {
        Self { cgroup }
    }

    /// Parents before their children, so that a shell hears a signal before it hears that the signal ended a child.
    pub fn members(&self) -> Vec<Pid> {
        let me = getpid().as_raw_pid();
        // Not every kernel is built with the files that list a thread's children.
        let scanned = (!Path::new("/proc/thread-self/children").exists()).then(children_by_parent);
        let mut found = vec![me];
        let mut seen = BTreeSet::from([me]);
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            let children = match &scanned {
                Some(all) => all.get(&parent).cloned().unwrap_or_default(),
                None => children_of(parent),
            };
            found.extend(children.into_iter().filter(|&child| seen.insert(child)));
            next += 1;
        }
        // The walk misses a process whose parent ends during it.
        let listed = self.cgroup.iter().flat_map(|cgroup| pids_in(cgroup.join("cgroup.procs")));
        found.extend(listed.filter(|&pid| seen.insert(pid)));
        found.into_iter().skip(1).filter_map(Pid::from_raw).collect()
    }

    /// Stops every process, and then those that they had just started.
    pub fn pause(&self) {
        let mut stopped = BTreeSet::new();
        // Processes that keep continuing one another must not keep `step` here.
        for _ in 0..100 {
            let new: Vec<Pid> = self.members().into_iter().filter(|pid| stopped.insert(pid.as_raw_pid())).collect();
            if new.is_empty() {
                return;
            }
            for pid in new {
                sys::kill(pid, Signal::STOP);
            }
        }
    }

    pub fn signal(&self, signals: &[Signal]) {
        let members = self.members();
        for &signal in signals {
            for &pid in &members {
                sys::kill(pid, signal);
            }
        }
    }
}

fn pids_in(file: PathBuf) -> Vec<i32> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_ascii_whitespace().filter_map(|word| word.parse().ok()).filter(|&pid| pid > 0).collect()
}

fn children_of(pid: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.flat_map(|thread| pids_in(thread.path().join("children"))).collect()
}

fn children_by_parent() -> BTreeMap<i32, Vec<i32>> {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        if let Some(stat) = Stat::of(pid) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    children
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scan_finds_this_process_under_its_parent() {
        let parent = rustix::process::getppid().unwrap().as_raw_pid();
        assert!(children_by_parent()[&parent].contains(&getpid().as_raw_pid()));
    }
}
