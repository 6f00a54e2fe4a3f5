//! Waiting for a job or step, for as long as it takes and across restarts of the daemons.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::JoinHandle;

use model::{JobId, JobView};
use nix::sys::signal::SigSet;
use wire::r#await::Until;
use wire::client::Client;
use wire::{Await, request};

use super::signals::Blocked;
use crate::Error;
use crate::ask::answer;

pub fn until(job: JobId, until: Until) -> Await {
    Await { job, until: until.into(), step: None, tether: false }
}

pub fn wait(client: Client, what: Await) -> Result<JobView, Error> {
    answer!(client.with_patience(None), request::Kind::AwaitJob(what) => Job)
}

/// A wait on a connection and a thread of its own. A tether lasts as long as the process, even if this is dropped.
pub struct Watch {
    thread: JoinHandle<Result<JobView, Error>>,
    done: PipeReader,
}

impl Watch {
    pub fn start(what: Await) -> Result<Self, Error> {
        let (done, open) = std::io::pipe()?;
        // Signals are the main thread's business.
        let _blocked = Blocked::new(SigSet::all())?;
        let thread = std::thread::Builder::new().spawn(move || {
            let _open = open;
            wait(Client::default(), what)
        })?;
        Ok(Self { thread, done })
    }

    /// Ready once [`Self::join`] will not block.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.done.as_fd()
    }

    pub fn join(self) -> Result<JobView, Error> {
        self.thread.join().unwrap_or_else(|_| Err(Error::failed("the wait for the job broke off")))
    }
}
