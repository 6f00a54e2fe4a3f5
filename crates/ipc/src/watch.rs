//! One turn of `poll`: each part of a program says what it waits for, and then asks what is ready.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// What to wait for.
#[derive(Default)]
pub struct Watch<'a> {
    descriptors: Vec<PollFd<'a>>,
    deadline: Option<Instant>,
}

/// The descriptors that can be read or written, or have ended, in order.
#[derive(Default)]
pub struct Ready(Vec<RawFd>);

impl<'a> Watch<'a> {
    pub fn read(&mut self, descriptor: &'a impl AsFd) {
        self.descriptors.push(PollFd::new(descriptor, PollFlags::IN));
    }

    pub fn write(&mut self, descriptor: &'a impl AsFd) {
        self.descriptors.push(PollFd::new(descriptor, PollFlags::OUT));
    }

    pub fn until(&mut self, deadline: Instant) {
        self.deadline = Some(self.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
    }

    pub fn wait(mut self) -> io::Result<Ready> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::io::retry_on_intr(|| poll(&mut self.descriptors, left.as_ref()))?;
        let ready = self.descriptors.iter().filter(|descriptor| !descriptor.revents().is_empty());
        let mut ready: Vec<_> = ready.map(|descriptor| descriptor.as_fd().as_raw_fd()).collect();
        ready.sort_unstable();
        Ok(Ready(ready))
    }
}

impl Ready {
    pub fn has(&self, descriptor: &impl AsFd) -> bool {
        self.0.binary_search(&descriptor.as_fd().as_raw_fd()).is_ok()
    }
}
