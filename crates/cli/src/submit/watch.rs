//! Waiting for a job or step, for as long as it takes and across restarts of the daemons.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::JoinHandle;

use api::{Await, Client, QueuedJob};
use model::{Ending, JobFilter, JobId, RefusalKind, Selector};
use nix::sys::signal::SigSet;

use super::error::SubmitError;
use crate::Error;
use crate::signals::Blocked;

pub fn wait(mut client: Client, what: Await) -> Result<QueuedJob, Error> {
    match client.await_job(what) {
        Err(error) if error.refusal().is_some_and(|refusal| refusal.kind == RefusalKind::InvalidJob) => {
            forgotten(&mut client, what.job).ok_or(error.into())
        }
        answer => Ok(answer?),
    }
}

/// A job may end and leave the queue's memory before the wait arrives. Of an array, the task that ended worst.
fn forgotten(client: &mut Client, job: JobId) -> Option<QueuedJob> {
    let jobs = client.accounted_jobs(&JobFilter::of(Selector::of(job))).ok()?;
    let job = jobs
        .into_iter()
        .max_by_key(|job| job.ending.as_ref().map(Ending::badness))
        .filter(|job| job.ending.is_some())?;
    Some(QueuedJob { job, ..QueuedJob::default() })
}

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
            wait(Client::default(), what)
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
