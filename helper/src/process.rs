//! Finds processes by pid and start time, and holds them by pidfd, so that a reused pid is never signalled.

use crate::error::{Context, Result};
use crate::sys;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use std::{fs, io, os::fd::AsFd, os::fd::OwnedFd};

/// The fields of `/proc/PID/stat` that tell one process from every other of this boot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stat {
    pub pid: u32,
    pub session: u32,
    pub start_time: u64,
}

impl Stat {
    /// The process's name, which its owner chooses, is skipped unread.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.rsplit_once(") ")?.1.split(' ');
        let session = fields.nth(3)?.parse().ok()?;
        let start_time = fields.nth(15)?.parse().ok()?;
        Some(Self { pid: text.split_once(' ')?.0.parse().ok()?, session, start_time })
    }

    pub fn of(pid: u32) -> Option<Self> {
        Self::parse(&read(pid, "stat"))
    }

    pub fn is_alive(self) -> Result<bool> {
        Ok(Process::find(self)?.is_some())
    }
}

pub fn read(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into()
}

pub struct Process(OwnedFd);

impl Process {
    /// The process that `stat` described, if it still runs. A helper that is out of descriptors cannot tell, and fails.
    pub fn find(stat: Stat) -> Result<Option<Self>> {
        // A pid that has passed to a thread gives one of the last two.
        let is_gone = |error| matches!(error, Some(Errno::SRCH | Errno::NOENT | Errno::INVAL));
        match Self::open(stat) {
            Err(error) if is_gone(Errno::from_io_error(&error)) => Ok(None),
            found => found.doing(format_args!("look for process {}", stat.pid)),
        }
    }

    fn open(stat: Stat) -> io::Result<Option<Self>> {
        let pid = stat.pid.try_into().ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        let now = Stat::parse(&String::from_utf8_lossy(&fs::read(format!("/proc/{}/stat", stat.pid))?));
        let is_same = now.is_some_and(|now| now.start_time == stat.start_time);
        Ok((is_same && !has_exited(&pidfd)).then_some(Self(pidfd)))
    }

    pub fn kill(&self) -> bool {
        pidfd_send_signal(&self.0, Signal::KILL).is_ok()
    }

    pub async fn exited(self) {
        let Ok(pidfd) = sys::watch(self.0, tokio::io::Interest::READABLE) else { return };
        let _ = pidfd.readable().await;
    }
}

pub fn has_exited(pidfd: impl AsFd) -> bool {
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&Timespec::default()))) != Ok(0)
}

/// Kills what `uid` has in the session of a dead `leader`: the best that can be done without a cgroup.
pub async fn kill_session(leader: Stat, uid: u32) {
    let is_member = |stat: &Stat| stat.session == leader.pid && stat.start_time >= leader.start_time;
    let is_users = |stat: &Stat| read(stat.pid, "status").contains(&format!("\nUid:\t{uid}\t"));
    // A pid is not reused while a session bears its number, so a stranger with that pid means that it has ended.
    while sys::pid_in_use(leader.pid) && Stat::of(leader.pid).is_none_or(|now| now == leader) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| Stat::of(entry.file_name().to_str()?.parse().ok()?));
        let members = all.filter(is_member).filter(is_users).filter_map(|stat| Process::find(stat).ok()?);
        let Some(last) = members.filter(Process::kill).last() else { return };
        last.exited().await;
    }
}
