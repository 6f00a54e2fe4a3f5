//! Waiting for a job or step, for as long as it takes and across restarts of the daemons.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::JoinHandle;

use api::{Await, Client, QueuedJob};
use nix::sys::signal::SigSet;

use super::error::SubmitError;
use crate::Error;
use crate::signals::Blocked;

/// A wait on a connection and a thread of its own. A tether lasts as long as the process, even if this is dropped.
pub struct Watch {
    thread: JoinHandle<Result<QueuedJob, Error>>,
    done: PipeReader,
}

impl Watch {
    pub fn start(what: Await) -> Result<Self, Error> {
        let (done, open) = std::io::pipe()?;
        // Signals are the main thread's business.
        let _blocked = Blocked::new(SigSet::all())?;
        let thread = std::thread::Builder::new().spawn(move || {
            let _open = open;
            Ok(Client::default().wait(what)?)
        })?;
        Ok(Self { thread, done })
    }

    /// Ready once [`Self::join`] will not block.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.done.as_fd()
    }

    pub fn join(self) -> Result<QueuedJob, Error> {
        self.thread.join().unwrap_or_else(|_| Err(SubmitError::WaitBrokeOff.into()))
    }
}
