//! Waiting for a job or step, for as long as it takes and across restarts of the daemons.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd};
use std::thread::JoinHandle;

use model::{Job, JobFilter, JobId, JobView, RefusalKind, Selector};
use nix::sys::signal::SigSet;
use wire::r#await::Until;
use wire::client::Client;
use wire::{Await, request};

use super::error::SubmitError;
use crate::Error;
use crate::ask::{self, answer};
use crate::signals::Blocked;

pub fn until(job: JobId, until: Until) -> Await {
    Await { job, until: until.into(), step: None, tether: false }
}

pub fn wait(client: Client, what: Await) -> Result<JobView, Error> {
    let mut client = client.with_patience(None);
    let job = what.job;
    match answer!(client, request::Kind::AwaitJob(what) => Job) {
        Err(error) if error.refusal().is_some_and(|refusal| refusal.kind == RefusalKind::InvalidJob) => {
            forgotten(&mut client, job).ok_or(error)
        }
        answer => answer,
    }
}

/// A job may end and leave the queue's memory before the wait arrives. Of an array, the task that ended worst.
fn forgotten(client: &mut Client, job: JobId) -> Option<JobView> {
    let jobs = ask::accounted(client, &JobFilter::of(Selector::of(job))).ok()?;
    let job = jobs.into_iter().max_by_key(Job::badness).filter(|job| job.ending.is_some())?;
    Some(JobView { job, ..JobView::default() })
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
        self.thread.join().unwrap_or_else(|_| Err(SubmitError::WaitBrokeOff.into()))
    }
}
