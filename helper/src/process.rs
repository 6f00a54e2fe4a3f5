//! Processes, held by pidfd so that a reused pid is never signalled.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, pidfd_open, pidfd_send_signal, waitid};
use tokio::io::{Interest, unix::AsyncFd};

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
        let (session, start_time) = (fields.nth(3)?.parse().ok()?, fields.nth(15)?.parse().ok()?);
        Some(Self { pid: text.split_once(' ')?.0.parse().ok()?, session, start_time })
    }

    fn of(pid: u32) -> Option<Self> {
        Self::parse(&read(pid, "stat")?)
    }
}

fn read(pid: u32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into())
}

pub struct Process(AsyncFd<OwnedFd>);

impl Process {
    /// Only for a child that has not been reaped, whose pid therefore cannot have been reused.
    pub fn open(pid: u32) -> std::io::Result<Self> {
        let pid = Pid::from_raw(pid.cast_signed()).ok_or(rustix::io::Errno::SRCH)?;
        Ok(Self(crate::sys::watch(pidfd_open(pid, PidfdFlags::empty())?, Interest::READABLE)?))
    }

    /// The process that `stat` described, if it still runs.
    pub fn find(stat: Stat) -> Option<Self> {
        Self::open(stat.pid).ok().filter(|process| Stat::of(stat.pid) == Some(stat) && process.is_alive())
    }

    pub fn is_alive(&self) -> bool {
        !has_exited(&self.0)
    }

    /// False if it has gone, or is not ours to kill.
    pub fn kill(&self) -> bool {
        pidfd_send_signal(&self.0, Signal::KILL).is_ok()
    }

    /// Waits for the exit, and reaps the process if it is the helper's child.
    pub async fn exited(&self) {
        if self.is_alive() {
            let _ = self.0.readable().await;
        }
        let _ = waitid(WaitId::PidFd(self.0.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
    }
}

pub fn has_exited(pidfd: impl AsFd) -> bool {
    let ask = || poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&Timespec::default()));
    rustix::io::retry_on_intr(ask) != Ok(0)
}

/// Kills what `uid` has in the session that `leader` began: the best that can be done without a cgroup.
pub async fn kill_session(leader: Stat, uid: u32) {
    // A pid is not reused while a session bears its number, so a stranger with that pid means that it has ended.
    while crate::sys::pid_in_use(leader.pid) && Stat::of(leader.pid).is_none_or(|now| now == leader) {
        let pids = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let killed: Vec<_> = pids
            .filter_map(Stat::of)
            .filter(|member| member.session == leader.pid && member.start_time >= leader.start_time)
            .filter(|member| read(member.pid, "status").is_some_and(|text| text.contains(&format!("\nUid:\t{uid}\t"))))
            .filter_map(Process::find)
            .filter(Process::kill)
            .collect();
        if killed.is_empty() {
            return;
        }
        for process in killed {
            process.exited().await;
        }
        // A session that forks as fast as it dies must not keep other calls waiting.
        tokio::task::yield_now().await;
    }
}
