//! Signals and children's ends, as things to wait for.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use nix::sys::signalfd::{SfdFlags, SigSet, SignalFd};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, WaitStatus};

use crate::error::{Doing, Error};
use crate::sys;

pub struct Signals(SignalFd);

/// A request to stop.
pub struct Caught {
    pub signal: Signal,
    /// Typed at the terminal, which sends it to COMMAND too.
    pub typed: bool,
}

impl Signals {
    pub fn catch() -> Result<Self, Error> {
        let catch = || {
            let mut set = SigSet::from_iter([SIGCHLD, SIGINT, SIGQUIT, SIGTERM]);
            // Were SIGCHLD ignored, children would vanish without a status.
            for signal in &set {
                sys::reset(signal)?;
            }
            // nohup must keep its meaning.
            if sys::reset(SIGHUP)? {
                sys::ignore(SIGHUP)?;
            } else {
                set.add(SIGHUP);
            }
            set.thread_block()?;
            SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
        };
        catch().map(Self).doing("watch for signals")
    }

    /// Returns at a signal, a child's end, input on `also`, or the deadline.
    pub fn wait(&self, also: Option<BorrowedFd<'_>>, deadline: Option<Instant>) -> Result<Option<Caught>, Error> {
        let mut watched: Vec<_> =
            [self.0.as_fd()].into_iter().chain(also).map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()).as_millis() + 1);
        match poll(&mut watched, PollTimeout::from(left.map(|left| u16::try_from(left).unwrap_or(u16::MAX)))) {
            Err(nix::Error::EINTR) => {}
            polled => drop(polled.doing("wait for a signal")?),
        }
        Ok(self.0.read_signal().doing("read a signal")?.and_then(|info| {
            let signal = Signal::try_from(info.ssi_signo.cast_signed()).ok().filter(|signal| *signal != SIGCHLD)?;
            Some(Caught { signal, typed: info.ssi_code == nix::libc::SI_KERNEL && signal != SIGHUP })
        }))
    }
}

/// How a child ended.
#[derive(Clone, Copy)]
pub struct End(WaitStatus);

impl End {
    pub fn by_signal(self) -> bool {
        self.0.signaled()
    }

    /// As a shell gives it.
    pub fn status(self) -> u8 {
        let status = self.0.exit_status().or(self.0.terminating_signal().map(|signal| 128 + signal));
        status.and_then(|status| status.try_into().ok()).unwrap_or(u8::MAX)
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.terminating_signal() {
            Some(signal) => write!(f, "signal {signal}"),
            None => write!(f, "status {}", self.status()),
        }
    }
}

/// The children that have ended, adopted ones too.
pub fn reap() -> impl Iterator<Item = (Pid, End)> {
    let next = || rustix::process::wait(WaitOptions::NOHANG).ok().flatten();
    std::iter::from_fn(next).map(|(pid, status)| (Pid::from_raw(pid.as_raw_pid()), End(status)))
}
