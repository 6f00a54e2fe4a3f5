//! What each task has used, with all that descends from it.
//!
//! The kernel tells most of it when a process is reaped. Only the sizes of several processes at once need samples.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use model::{Spread, TaskUsage, Usage};
use rustix::process::Pid;

use crate::proc_stat::Stat;

/// `/proc/self/io`, if the kernel keeps it.
static OWN_IO_COUNTS: OnceLock<Option<File>> = OnceLock::new();

/// Call it before this process becomes a supervisor, after which only root may open the file.
pub fn open_io_counts() {
    OWN_IO_COUNTS.get_or_init(|| File::open("/proc/self/io").ok());
}

/// The bytes that have passed through `read`, `write` and their like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoCounts {
    read: u64,
    written: u64,
}

impl IoCounts {
    /// That of the child which `reap` reaps. An ended child's own file is root's, but its counts are added to ours.
    pub fn of_reaped<T>(reap: impl FnOnce() -> T) -> (T, Self) {
        let own = || {
            let mut text = [0; 512];
            let length = OWN_IO_COUNTS.get()?.as_ref()?.read_at(&mut text, 0).ok()?;
            Some((Self::parse(&text[..length])?, length as u64))
        };
        let before = own();
        let reaped = reap();
        let (Some((before, own_read)), Some((after, _))) = (before, own()) else { return (reaped, Self::default()) };
        // The first look at the file has itself been counted.
        let read = after.read.saturating_sub(before.read).saturating_sub(own_read);
        (reaped, Self { read, written: after.written.saturating_sub(before.written) })
    }

    fn of_running(pid: Pid) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{}/io", pid.as_raw_pid())).ok()?)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok()?;
        let count = |name| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        Some(Self { read: count("rchar:")?, written: count("wchar:")? })
    }
}

/// Of a process, or a task. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceUse {
    pub cpu_micros: u64,
    pub faults: u64,
    pub io: IoCounts,
    pub resident: u64,
    /// Zero until a sample has seen it.
    pub mapped: u64,
}

impl ResourceUse {
    /// Counts add up, and of two peaks the higher stands.
    fn add(&mut self, other: Self) {
        self.cpu_micros = self.cpu_micros.saturating_add(other.cpu_micros);
        self.faults = self.faults.saturating_add(other.faults);
        self.io.read = self.io.read.saturating_add(other.io.read);
        self.io.written = self.io.written.saturating_add(other.io.written);
        self.resident = self.resident.max(other.resident);
        self.mapped = self.mapped.max(other.mapped);
    }
}

#[derive(Default)]
pub struct TaskAccounting {
    /// Each task's rank by its first process, whose id is also that of the task's process group.
    leaders: BTreeMap<i32, u32>,
    /// By rank: the counts of the processes that have been reaped here, and the peaks.
    tasks: BTreeMap<u32, ResourceUse>,
    /// Of all that have been reaped, whether or not they were a task's. The kernel's own sum has earlier jobs in it.
    pub all: Usage,
}

impl TaskAccounting {
    pub fn started(&mut self, rank: u32, leader: Pid) {
        self.leaders.insert(leader.as_raw_pid(), rank);
        self.tasks.entry(rank).or_default();
    }

    /// An orphan that has also left its task's process group is no task's, and counts only for the step.
    pub fn reaped(&mut self, pid: Pid, group: Option<Pid>, used: ResourceUse) {
        if let Some(rank) = [Some(pid), group].into_iter().find_map(|id| self.leaders.get(&id?.as_raw_pid())) {
            self.tasks.entry(*rank).or_default().add(used);
        }
    }

    /// The processes that belong to a task, with its rank. In `stats`, parents come before their children.
    fn ranked<'s>(&self, stats: &'s [(Pid, Stat)]) -> Vec<(u32, &'s (Pid, Stat))> {
        let mut ranks = self.leaders.clone();
        let mut ranked = Vec::new();
        for process @ (pid, stat) in stats {
            if let Some(&rank) = [pid.as_raw_pid(), stat.parent, stat.group].iter().find_map(|id| ranks.get(id)) {
                ranks.insert(pid.as_raw_pid(), rank);
                ranked.push((rank, process));
            }
        }
        ranked
    }

    pub fn sample(&mut self, stats: &[(Pid, Stat)]) {
        let mut sizes = BTreeMap::<u32, ResourceUse>::new();
        for (rank, (_, stat)) in self.ranked(stats) {
            let sum = sizes.entry(rank).or_default();
            sum.resident = sum.resident.saturating_add(stat.resident_bytes());
            sum.mapped = sum.mapped.saturating_add(stat.mapped_bytes);
        }
        for (rank, sum) in sizes {
            self.tasks.entry(rank).or_default().add(sum);
        }
    }

    /// With the counts of the processes that are still `running`. Nothing, if no task was started.
    pub fn usage(&self, running: &[(Pid, Stat)]) -> Option<Box<TaskUsage>> {
        let mut tasks = self.tasks.clone();
        for (rank, (pid, stat)) in self.ranked(running) {
            tasks.entry(rank).or_default().add(ResourceUse {
                cpu_micros: stat.user_micros() + stat.system_micros(),
                faults: stat.faults,
                io: IoCounts::of_running(*pid).unwrap_or_default(),
                ..ResourceUse::default()
            });
        }
        let has_io_counts = OWN_IO_COUNTS.get().is_some_and(Option::is_some);
        let mut all: Option<Box<TaskUsage>> = None;
        for (rank, used) in tasks {
            let one = |value| Spread::of(rank, value);
            all.get_or_insert_default().add(&TaskUsage {
                cpu_micros: Some(one(used.cpu_micros)),
                resident: Some(one(used.resident)),
                mapped: (used.mapped > 0).then(|| one(used.mapped)),
                faults: Some(one(used.faults)),
                read: has_io_counts.then(|| one(used.io.read)),
                written: has_io_counts.then(|| one(used.io.written)),
            });
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_charged_with_its_descendants_and_with_the_orphans_of_its_group() {
        let pid = |id| Pid::from_raw(id).unwrap();
        let mut accounting = TaskAccounting::default();
        accounting.started(4, pid(10));
        accounting.started(5, pid(20));
        let process =
            |id, parent, group, mapped_bytes| (pid(id), Stat { parent, group, mapped_bytes, ..Stat::default() });
        // A task, its child in a group of its own, an orphan of the other task, and one that is nobody's.
        accounting.sample(&[
            process(10, 1, 10, 1),
            process(11, 10, 11, 2),
            process(21, 1, 20, 8),
            process(30, 1, 30, 16),
        ]);
        accounting.sample(&[process(10, 1, 10, 2)]);
        for (id, group, cpu_micros) in [(10, 10, 100), (20, 20, 5), (21, 20, 6), (30, 30, 1000)] {
            accounting.reaped(pid(id), Some(pid(group)), ResourceUse { cpu_micros, ..ResourceUse::default() });
        }
        let usage = accounting.usage(&[]).unwrap();
        let mapped = usage.mapped.unwrap();
        let cpu = usage.cpu_micros.unwrap();
        assert_eq!((mapped.least.value, mapped.most.value, mapped.most.task), (3, 8, 5));
        assert_eq!((cpu.least.value, cpu.least.task, cpu.total), (11, 5, 111));
    }
}
