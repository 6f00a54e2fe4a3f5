//! A job that srun or salloc waits for, and that lasts no longer than they do.

use std::time::{Duration, Instant};

use api::{Await, Client, Grant, JobQuery, JobView, Submit, Until};
use model::{JobAction, JobContext, JobFilter, JobId, JobState, Reason, RefusalKind, Selector};
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::error::SubmitError;
use super::options::Options;
use super::watch::Watch;
use super::{Front, job};
use crate::signals::{Event, Signals};
use crate::{Error, ask};

pub struct Allocation {
    pub job: JobId,
    pub cluster: String,
    /// Ends with the job: for srun once it is over, and for salloc as soon as it is ending.
    pub tether: Watch,
    /// For the submission's first step, if that has started with the job.
    pub grant: Option<Box<Grant>>,
}

pub fn filter(job: JobId) -> JobFilter {
    JobFilter::of(Selector::of(job))
}

/// In Slurm's words, what keeps a job waiting that the end of other jobs will not cure.
fn obstacle(client: &mut Client, job: JobId) -> Option<&'static str> {
    let page = client.jobs(JobQuery { filter: filter(job), ..JobQuery::default() }).ok()?;
    Some(match page.jobs.first()?.status.reason {
        Reason::PartitionDown => "Partition in DOWN state",
        Reason::PartitionInactive => RefusalKind::PartitionClosed.name(),
        Reason::PartitionConfig | Reason::PartitionTimeLimit | Reason::PartitionNodeLimit => {
            "Requested partition configuration not available now"
        }
        Reason::NodeNotAvailable => RefusalKind::NodesAway.name(),
        Reason::HeldByUser | Reason::HeldByAdmin => "Job is in held state, pending scheduler release",
        Reason::Reservation => "Requested reservation not usable now",
        _ => return None,
    })
}

/// Of a job that has started, with all of its components.
pub fn context(client: &mut Client, id: JobId) -> Result<JobContext, Error> {
    let mut job = client.await_job(Await::of(id, Until::Started))?.job.context();
    if job.spec.component.is_some() {
        let page = client.jobs(JobQuery { filter: filter(id), ..JobQuery::default() })?;
        job.components = page.jobs.iter().map(|queued| queued.job.context()).collect();
    }
    Ok(job)
}

impl Allocation {
    /// Returns once the job has started. A signal before then cancels it.
    pub fn obtain(client: &mut Client, options: &Options, submit: Submit) -> Result<Self, Error> {
        let detached = submit.request.options.detached;
        let submitted = job::submit(client, options, submit).map_err(|error| match error.refusal() {
            Some(refusal) if matches!(refusal.kind, RefusalKind::NodesBusy | RefusalKind::NodesAway) => {
                SubmitError::Busy { refusal: refusal.clone() }.into()
            }
            _ => error,
        })?;
        let end = if options.front == Front::Srun { Until::Over } else { Until::Ending };
        let tether = Watch::start(Await { tether: !detached, ..Await::of(submitted.job, end) })?;
        let allocation = Self { job: submitted.job, cluster: submitted.cluster, tether, grant: submitted.grant };
        if !submitted.started {
            allocation.await_start(client, options).inspect_err(|_| allocation.cancel(client))?;
        }
        Ok(allocation)
    }

    fn await_start(&self, client: &mut Client, options: &Options) -> Result<(), Error> {
        let job = self.job;
        let signals = Signals::catch(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        if let Some(obstacle) = obstacle(client, job) {
            options.tell(obstacle);
        }
        if options.front == Front::Salloc {
            options.tell(format_args!("Pending job allocation {job}"));
        }
        options.tell(format_args!("job {job} queued and waiting for resources"));
        let start = Watch::start(Await::of(job, Until::Started))?;
        let deadline = options.immediate.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
        match signals.next(Some(start.descriptor()), deadline)? {
            Event::Ready => {}
            Event::TimedOut => return Err(SubmitError::Busy { refusal: RefusalKind::NodesBusy.into() }.into()),
            Event::Signal(signal, _) => {
                options.tell(format_args!("Job allocation {job} has been revoked"));
                return Err(SubmitError::Aborted { signal }.into());
            }
        }
        match start.join()?.job {
            JobView { ending: Some(ending), .. } => {
                let why = ending.detail.map_or_else(|| ending.state.to_string(), |detail| detail.to_string());
                if ending.state == JobState::Cancelled {
                    options.tell("Job has been cancelled");
                }
                Err(RefusalKind::AlreadyDone.because(why).into())
            }
            _ => {
                options.tell(format_args!("job {job} has been allocated resources"));
                Ok(())
            }
        }
    }

    /// The tether would see to it too, but only after the command has returned.
    pub fn cancel(&self, client: &mut Client) {
        let _ = ask::order(client, filter(self.job), JobAction::Cancel);
    }
}
