//! Signals as events that can be waited for beside others.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// Holds signals back from this thread, and from those that it starts, until it is dropped.
pub struct Blocked(SigSet);

impl Blocked {
    pub fn new(signals: SigSet) -> io::Result<Self> {
        Ok(Self(signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?))
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        let _ = self.0.thread_set_mask();
    }
}

pub enum Event {
    /// With whether a process sent it, rather than the terminal.
    Signal(Signal, bool),
    Ready,
    TimedOut,
}

pub struct Signals {
    descriptor: SignalFd,
    _blocked: Blocked,
}

impl Signals {
    /// Leaves alone those that are ignored, as under `nohup`: to block one would be to receive it.
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let set: SigSet = signals.iter().copied().filter(|signal| !crate::sys::is_ignored(*signal as i32)).collect();
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self { _blocked: Blocked::new(set)?, descriptor: SignalFd::with_flags(&set, flags)? })
    }

    /// Waits for a signal, for `other` to be ready, or for the deadline.
    pub fn next(&self, other: Option<BorrowedFd<'_>>, deadline: Option<Instant>) -> io::Result<Event> {
        loop {
            if let Some(info) = self.descriptor.read_signal()? {
                return Ok(Event::Signal(Signal::try_from(info.ssi_signo as i32)?, info.ssi_pid != 0));
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let timeout = left.map_or(PollTimeout::NONE, |left| left.try_into().unwrap_or(PollTimeout::MAX));
            let watched = [self.descriptor.as_fd()].into_iter().chain(other);
            let mut watched: Vec<_> = watched.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)).collect();
            match poll(&mut watched, timeout) {
                Ok(_) if watched.get(1).is_some_and(|other| other.any() == Some(true)) => return Ok(Event::Ready),
                Ok(0) if left.is_some_and(|left| left.is_zero()) => return Ok(Event::TimedOut),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}
