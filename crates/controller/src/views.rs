//! What a caller is shown of a job, in whichever reply.

use model::{Caller, Job, JobView, Node, Refusal, RefusalKind, StepId};
use scheduler::{State, Viewer};
use wire::daemon::Authority;
use wire::{Admission, Grant};

pub fn job<'a>(state: &'a State, viewer: &mut Viewer<'a>, caller: &Caller, job: &'a Job) -> JobView {
    let mut view = viewer.view(job);
    view.job.redact(state.confides(caller, job));
    view
}

/// What the job's owner needs to reach a step's streams: its nodes' addresses, and a ticket that they accept.
pub fn grant(state: &State, job: &Job, id: StepId, cluster: &str, authority: &Authority) -> Result<Grant, Refusal> {
    let missing = if id.0 < job.next_step { RefusalKind::AlreadyDone } else { RefusalKind::InvalidJob };
    let mut step = job.step(id).ok_or(missing)?.clone();
    let admission = Admission { job: job.id, attempt: job.attempt, step: id, uid: job.uid };
    let ticket = authority.admit(&admission).map_err(|error| RefusalKind::Other.because(error))?;
    let addresses = step.nodes().map(|name| state.node(name).map(Node::addresses).unwrap_or_default()).collect();
    let mut job = Job { steps: Vec::new(), ..job.clone() };
    job.redact(true);
    step.redact(true);
    Ok(Grant { job, step, addresses, ticket, cluster: cluster.to_owned() })
}
