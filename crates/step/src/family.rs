//! The step's processes: the tasks and all that descend from them, however they have tried to get away.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use model::{Exit, Signal};
use nix::unistd::getpgid;
use rustix::process::{Pid, getpid};

use crate::sys;
use crate::tally::{Tally, Traffic, Used};

pub struct Family {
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

pub fn reap(tally: &mut Tally) -> Reaped {
    let pid = match sys::wait::ended_child() {
        Ok(Some(pid)) => pid,
        Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Reaped::NoneLeft,
        Ok(None) | Err(_) => return Reaped::StillRunning,
    };
    let group = getpgid(Some(nix::unistd::Pid::from_raw(pid.as_raw_pid()))).ok();
    let group = group.and_then(|group| Pid::from_raw(group.as_raw()));
    let (Ok((status, used)), traffic) = Traffic::of_reaped(|| sys::wait::reap(pid)) else {
        return Reaped::StillRunning;
    };
    let micros = |time: libc::timeval| time.tv_sec.unsigned_abs() * 1_000_000 + time.tv_usec.unsigned_abs();
    let (cpu_micros, resident) = (micros(used.ru_utime) + micros(used.ru_stime), used.ru_maxrss.unsigned_abs() << 10);
    tally.reaped(pid, group, Used { cpu_micros, faults: used.ru_majflt.unsigned_abs(), traffic, resident, mapped: 0 });
    let exit = match libc::WIFSIGNALED(status) {
        true => Exit::by_signal(libc::WTERMSIG(status) as u32),
        false => Exit::with_code(libc::WEXITSTATUS(status) as u32),
    };
    Reaped::Child { pid, exit, core_dumped: exit.signal != 0 && libc::WCOREDUMP(status) }
}

impl Family {
    pub fn new(cgroup: Option<PathBuf>) -> Self {
        Self { cgroup }
    }

    /// Parents before their children, so that a shell hears a signal before it hears that the signal ended a child.
    pub fn members(&self) -> Vec<Pid> {
        let me = getpid().as_raw_pid();
        // Not every kernel is built with the files that list a thread's children.
        let scanned = (!Path::new("/proc/thread-self/children").exists()).then(children_by_parent);
        let (mut found, mut seen, mut next) = (vec![me], BTreeSet::from([me]), 0);
        while let Some(&parent) = found.get(next) {
            let children = match &scanned {
                Some(all) => all.get(&parent).cloned().unwrap_or_default(),
                None => children_of(parent),
            };
            found.extend(children.into_iter().filter(|&child| seen.insert(child)));
            next += 1;
        }
        // The walk misses a process whose parent ends during it.
        let listed = self.cgroup.iter().flat_map(|cgroup| numbers_in(cgroup.join("cgroup.procs")));
        found.extend(listed.filter(|&pid| seen.insert(pid)));
        found.into_iter().skip(1).filter_map(Pid::from_raw).collect()
    }

    /// Stops every process, and then those that they had just started.
    pub fn pause(&self) {
        let mut stopped = BTreeSet::new();
        // A family that keeps continuing its own members must not keep `step` here.
        for _ in 0..100 {
            let new: Vec<Pid> = self.members().into_iter().filter(|pid| stopped.insert(pid.as_raw_pid())).collect();
            if new.is_empty() {
                return;
            }
            new.into_iter().for_each(|pid| sys::kill(pid, Signal::STOP));
        }
    }

    pub fn signal(&self, signals: &[Signal]) {
        let members = self.members();
        signals.iter().for_each(|&signal| members.iter().for_each(|&pid| sys::kill(pid, signal)));
    }
}

fn numbers_in(file: PathBuf) -> Vec<i32> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_ascii_whitespace().filter_map(|word| word.parse().ok()).filter(|&pid| pid > 0).collect()
}

fn children_of(pid: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.flat_map(|thread| numbers_in(thread.path().join("children"))).collect()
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

/// Some of `/proc/PID/stat`. The times are in clock ticks; they and the faults include the children that it has reaped.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub parent: i32,
    pub group: i32,
    pub faults: u64,
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub mapped_bytes: u64,
    pub resident_pages: u64,
}

impl Stat {
    pub fn of(pid: i32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    /// The name, in brackets, is the process's own choice and may hold anything.
    fn parse(line: &[u8]) -> Option<Self> {
        let rest = std::str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = rest.split_ascii_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            parent: field(4)?.try_into().ok()?,
            group: field(5).and_then(|group| group.try_into().ok()).unwrap_or(0),
            faults: field(12)?.saturating_add(field(13)?),
            user_ticks: field(14)?.saturating_add(field(16)?),
            system_ticks: field(15)?.saturating_add(field(17)?),
            mapped_bytes: field(23)?,
            resident_pages: field(24)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_scan_finds_this_process_under_its_parent() {
        let parent = rustix::process::getppid().unwrap().as_raw_pid();
        assert!(children_by_parent()[&parent].contains(&getpid().as_raw_pid()));
    }

    proptest! {
        #![proptest_config(model::seeded!(128))]

        #[test]
        fn no_name_disturbs_the_figures(name in prop::collection::vec(prop::sample::select(&b") (1S\n\xff"[..]), 0..16)) {
            let line = [b"9 (", &name[..], b") S 7 9 9 0 -1 0 0 0 3 4 10 20 1 2 20 0 1 0 5 4096 33 0\n"].concat();
            let expected = Stat {
                parent: 7, group: 9, faults: 7, user_ticks: 11, system_ticks: 22, mapped_bytes: 4096, resident_pages: 33
            };
            prop_assert_eq!(Stat::parse(&line), Some(expected));
        }
    }
}
