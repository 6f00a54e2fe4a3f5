//! What the step has used, and its memory limit where no cgroup holds it to that.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use model::{Megabytes, Supervision, Usage};
use rustix::process::Pid;

use crate::accounting::TaskAccounting;
use crate::proc_stat::Stat;
use crate::process_tree::ProcessTree;

/// The first and the longest interval between samples, where they enforce the limit.
const ENFORCING_INTERVALS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));
/// Where they only serve the tasks' figures, and should disturb them little.
const ACCOUNTING_INTERVALS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// Longer than any job.
const NEVER: Duration = Duration::from_secs(u32::MAX as u64);

pub struct Meter {
    limit: Megabytes,
    /// The cgroup's `memory.events`, where the kernel enforces the limit.
    events: Option<PathBuf>,
    next_sample: Instant,
    interval: Duration,
    longest_interval: Duration,
    peak: u64,
    pub accounting: TaskAccounting,
}

impl Meter {
    pub fn new(limit: Megabytes, enforcing_cgroup: Option<&PathBuf>) -> Self {
        let events = enforcing_cgroup.map(|cgroup| cgroup.join("memory.events"));
        let (interval, longest_interval) = if events.is_some() { ACCOUNTING_INTERVALS } else { ENFORCING_INTERVALS };
        Self {
            limit,
            events,
            next_sample: Instant::now() + interval,
            interval,
            longest_interval,
            peak: 0,
            accounting: TaskAccounting::default(),
        }
    }

    /// Follows the user's options. Where samples enforce the limit, they never come less often for that.
    pub fn supervised(mut self, supervision: Supervision) -> Self {
        let mut interval = match supervision.sample_seconds {
            Some(0) => Some(NEVER),
            seconds => seconds.map(|seconds| Duration::from_secs(seconds.into())),
        };
        if supervision.oom_kills_step {
            interval = Some(ENFORCING_INTERVALS.1);
        }
        if let Some(interval) = interval.filter(|_| self.events.is_some()) {
            self.interval = interval;
            self.longest_interval = interval;
            self.next_sample = Instant::now() + interval;
        }
        self
    }

    pub fn next_sample(&self) -> Instant {
        self.next_sample
    }

    /// Takes a sample if one is due, and says so if the step is past its limit.
    pub fn check_limit(&mut self, processes: &ProcessTree) -> Option<String> {
        let now = Instant::now();
        if now < self.next_sample {
            return None;
        }
        self.next_sample = now + self.interval;
        self.interval = (self.interval * 2).min(self.longest_interval);
        let used = self.sample(&stats(processes));
        self.is_past_limit(used)
            .then(|| format!("It used {}M, and its limit is {}M", used.div_ceil(1 << 20), self.limit.0))
    }

    fn is_past_limit(&self, used: u64) -> bool {
        self.events.is_none() && self.limit.0 != 0 && used > self.limit.bytes()
    }

    /// Resident sizes are cheap to read, but count shared pages many times and include files that the kernel can drop.
    fn sample(&mut self, stats: &[(Pid, Stat)]) -> u64 {
        self.accounting.sample(stats);
        let mut used = stats.iter().map(|(_, stat)| stat.resident_bytes()).sum();
        if self.is_past_limit(used) {
            used = stats.iter().map(|(pid, _)| own_bytes(*pid)).sum();
        }
        self.peak = self.peak.max(used);
        used
    }

    /// Says so if the kernel has killed any of the step's processes for want of memory.
    pub fn kernel_kills(&self) -> Option<(u64, String)> {
        let events = fs::read_to_string(self.events.as_ref()?).ok()?;
        let kills = events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok());
        kills.filter(|&kills| kills > 0).map(|kills| (kills, format!("Its limit is {}M", self.limit.0)))
    }

    /// Of the processes that have ended.
    pub fn usage(&self) -> Usage {
        let reaped = self.accounting.all.clone();
        let peak_memory = self.peak.max(reaped.peak_memory);
        Usage { peak_memory, total_memory: peak_memory, tasks: self.accounting.usage(&[]), ..reaped }
    }

    /// With those that are still running.
    pub fn usage_so_far(&mut self, processes: &ProcessTree) -> Usage {
        let stats = stats(processes);
        self.sample(&stats);
        let mut usage = Usage { tasks: self.accounting.usage(&stats), ..self.usage() };
        usage.user_micros += stats.iter().map(|(_, stat)| stat.user_micros()).sum::<u64>();
        usage.system_micros += stats.iter().map(|(_, stat)| stat.system_micros()).sum::<u64>();
        usage
    }
}

fn stats(processes: &ProcessTree) -> Vec<(Pid, Stat)> {
    processes.members().into_iter().filter_map(|pid| Some((pid, Stat::of(pid.as_raw_pid())?))).collect()
}

/// The process's part of the anonymous and shared memory that it maps. One that may not be looked into, such as a
/// set-uid program, is charged with all of its anonymous memory.
fn own_bytes(pid: Pid) -> u64 {
    let read = |file: &str, names: &[&str]| {
        let text = fs::read(format!("/proc/{}/{file}", pid.as_raw_pid())).ok()?;
        kilobytes(&String::from_utf8_lossy(&text), names)
    };
    read("smaps_rollup", &["Pss_Anon", "Pss_Shmem"]).or_else(|| read("status", &["RssAnon"])).unwrap_or(0) << 10
}

fn kilobytes(text: &str, names: &[&str]) -> Option<u64> {
    let rows = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    rows.filter_map(|(_, size)| size.split_ascii_whitespace().next()?.parse().ok()).reduce(u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mapped_files_are_not_counted() {
        let rollup = "Rss:  900 kB\nPss:  700 kB\nPss_Anon:  30 kB\nPss_File:  658 kB\nPss_Shmem:  12 kB\n";
        assert_eq!(kilobytes(rollup, &["Pss_Anon", "Pss_Shmem"]), Some(42));
        assert_eq!(kilobytes(rollup, &["RssAnon"]), None);
    }

    #[test]
    fn a_user_chooses_how_often_to_sample_unless_the_limit_depends_on_it() {
        let longest = |cgroup: Option<PathBuf>, sample_seconds| {
            let supervision = Supervision { sample_seconds, ..Supervision::default() };
            Meter::new(Megabytes(50), cgroup.as_ref()).supervised(supervision).longest_interval.as_secs()
        };
        let in_cgroup = [None, Some(5), Some(0)].map(|seconds| longest(Some(PathBuf::new()), seconds));
        assert_eq!(in_cgroup, [30, 5, NEVER.as_secs()]);
        assert_eq!([Some(5), Some(0)].map(|seconds| longest(None, seconds)), [1, 1]);
    }

    #[test]
    fn the_kernels_kills_are_read_from_the_cgroup_which_leaves_samples_nothing_to_enforce() {
        let cgroup = tempfile::tempdir().unwrap();
        let meter = Meter::new(Megabytes(50), Some(&cgroup.path().to_owned()));
        for (kills, expected) in [(0, None), (2, Some(2))] {
            let events = format!("max 9\noom 1\noom_kill {kills}\noom_group_kill 7\n");
            fs::write(cgroup.path().join("memory.events"), events).unwrap();
            assert_eq!(meter.kernel_kills().map(|(kills, _)| kills), expected);
        }
        assert!(!meter.is_past_limit(u64::MAX));
    }
}
