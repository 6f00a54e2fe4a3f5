//! What each task has used, with all that descends from it.
//!
//! The kernel tells most of it when a process is reaped. Only the sizes of several processes at once need samples.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use model::{Spread, TaskUsage};
use rustix::process::Pid;

use crate::family::Stat;

/// `/proc/self/io`, if the kernel keeps it.
static OWN_TRAFFIC: OnceLock<Option<File>> = OnceLock::new();

/// Call it before this process is secluded, after which only root may open the file.
pub fn prepare() {
    OWN_TRAFFIC.get_or_init(|| File::open("/proc/self/io").ok());
}

/// The bytes that have passed through `read`, `write` and their like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    read: u64,
    written: u64,
}

impl Traffic {
    /// That of the child which `reap` reaps. An ended child's own file is root's, but its counts are added to ours.
    pub fn of_reaped<T>(reap: impl FnOnce() -> T) -> (T, Self) {
        let own = || {
            let mut text = [0; 512];
            let length = OWN_TRAFFIC.get()?.as_ref()?.read_at(&mut text, 0).ok()?;
            Some((Self::parse(&text[..length])?, length as u64))
        };
        let (before, reaped, after) = (own(), reap(), own());
        let traffic = before.zip(after).map(|((before, looking), (after, _))| Self {
            read: after.read.saturating_sub(before.read).saturating_sub(looking),
            written: after.written.saturating_sub(before.written),
        });
        (reaped, traffic.unwrap_or_default())
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(text).ok()?;
        let count = |name| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        Some(Self { read: count("rchar:")?, written: count("wchar:")? })
    }
}

/// Of a process, or a task. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Used {
    pub cpu_micros: u64,
    pub faults: u64,
    pub traffic: Traffic,
    pub resident: u64,
    /// Zero until a sample has seen it.
    pub mapped: u64,
}

impl Used {
    /// Counts add up, and of two peaks the higher stands.
    fn add(&mut self, other: Self) {
        self.cpu_micros = self.cpu_micros.saturating_add(other.cpu_micros);
        self.faults = self.faults.saturating_add(other.faults);
        self.traffic.read = self.traffic.read.saturating_add(other.traffic.read);
        self.traffic.written = self.traffic.written.saturating_add(other.traffic.written);
        (self.resident, self.mapped) = (self.resident.max(other.resident), self.mapped.max(other.mapped));
    }
}

#[derive(Default)]
pub struct Tally {
    /// Each task's rank by its first process, whose id is also that of the task's process group.
    leaders: BTreeMap<i32, u32>,
    /// By rank: the counts of the processes that have been reaped here, and the peaks.
    tasks: BTreeMap<u32, Used>,
}

impl Tally {
    pub fn started(&mut self, rank: u32, leader: Pid) {
        self.leaders.insert(leader.as_raw_pid(), rank);
        self.tasks.entry(rank).or_default();
    }

    /// An orphan that has also left its task's process group is no task's, and counts only for the step.
    pub fn reaped(&mut self, pid: Pid, group: Option<Pid>, used: Used) {
        if let Some(rank) = [Some(pid), group].into_iter().find_map(|id| self.leaders.get(&id?.as_raw_pid())) {
            self.tasks.entry(*rank).or_default().add(used);
        }
    }

    /// The processes that belong to a task, with its rank. In `stats`, parents come before their children.
    fn ranked<'s>(&self, stats: &'s [(Pid, Stat)]) -> Vec<(u32, &'s (Pid, Stat))> {
        let mut ranks = self.leaders.clone();
        let ranked = stats.iter().filter_map(|process @ (pid, stat)| {
            let rank = *[pid.as_raw_pid(), stat.parent, stat.group].iter().find_map(|id| ranks.get(id))?;
            ranks.insert(pid.as_raw_pid(), rank);
            Some((rank, process))
        });
        ranked.collect()
    }

    pub fn sample(&mut self, stats: &[(Pid, Stat)]) {
        let (mut sizes, page) = (BTreeMap::<u32, Used>::new(), rustix::param::page_size() as u64);
        for (rank, (_, stat)) in self.ranked(stats) {
            let sum = sizes.entry(rank).or_default();
            sum.resident = sum.resident.saturating_add(stat.resident_pages * page);
            sum.mapped = sum.mapped.saturating_add(stat.mapped_bytes);
        }
        sizes.into_iter().for_each(|(rank, sizes)| self.tasks.entry(rank).or_default().add(sizes));
    }

    /// With the counts of the processes that are still `running`. Nothing, if no task was started.
    pub fn usage(&self, running: &[(Pid, Stat)]) -> Option<Box<TaskUsage>> {
        let (mut tasks, tick) = (self.tasks.clone(), 1_000_000 / rustix::param::clock_ticks_per_second().max(1));
        for (rank, (pid, stat)) in self.ranked(running) {
            let traffic =
                fs::read(format!("/proc/{}/io", pid.as_raw_pid())).ok().and_then(|text| Traffic::parse(&text));
            let (cpu_micros, traffic) = ((stat.user_ticks + stat.system_ticks) * tick, traffic.unwrap_or_default());
            tasks.entry(rank).or_default().add(Used { cpu_micros, faults: stat.faults, traffic, ..Used::default() });
        }
        let (mut all, counts_traffic) = (None::<Box<TaskUsage>>, OWN_TRAFFIC.get().is_some_and(Option::is_some));
        for (rank, used) in tasks {
            let one = |value| Some(Spread::of(rank, value));
            all.get_or_insert_default().add(&TaskUsage {
                cpu_micros: one(used.cpu_micros),
                resident: one(used.resident),
                mapped: one(used.mapped).filter(|_| used.mapped > 0),
                faults: one(used.faults),
                read: one(used.traffic.read).filter(|_| counts_traffic),
                written: one(used.traffic.written).filter(|_| counts_traffic),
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
        let (pid, mut tally) = (|id| Pid::from_raw(id).unwrap(), Tally::default());
        tally.started(4, pid(10));
        tally.started(5, pid(20));
        let process =
            |id, parent, group, mapped_bytes| (pid(id), Stat { parent, group, mapped_bytes, ..Stat::default() });
        // A task, its child in a group of its own, an orphan of the other task, and one that is nobody's.
        tally.sample(&[process(10, 1, 10, 1), process(11, 10, 11, 2), process(21, 1, 20, 8), process(30, 1, 30, 16)]);
        tally.sample(&[process(10, 1, 10, 2)]);
        for (id, group, cpu_micros) in [(10, 10, 100), (20, 20, 5), (21, 20, 6), (30, 30, 1000)] {
            tally.reaped(pid(id), Some(pid(group)), Used { cpu_micros, ..Used::default() });
        }
        let usage = tally.usage(&[]).unwrap();
        let (mapped, cpu) = (usage.mapped.unwrap(), usage.cpu_micros.unwrap());
        assert_eq!((mapped.least.value, mapped.most.value, mapped.most.task), (3, 8, 5));
        assert_eq!((cpu.least.value, cpu.least.task, cpu.total), (11, 5, 111));
    }
}
