//! What a caller is shown of a job, in whichever reply.

use api::{Audience, Grant, JobViews, QueuedJob};
use model::{Caller, Job, Node, Refusal, RefusalKind, StepId, TicketClaims, Time};
use scheduler::{State, Viewer};
use transport::Authority;

/// Makes the views for one reply to one caller.
pub struct QueueViews<'a> {
    state: &'a State,
    caller: &'a Caller,
    pub viewer: Viewer<'a>,
    views: JobViews,
}

impl<'a> QueueViews<'a> {
    pub fn new(state: &'a State, caller: &'a Caller, now: Time) -> Self {
        Self { state, caller, viewer: Viewer::new(state, now).for_reader(caller), views: JobViews::default() }
    }

    pub fn of(&mut self, job: &Job) -> QueuedJob {
        let audience =
            if self.state.shows_private_fields(self.caller, job) { Audience::Owner } else { Audience::Others };
        let mut view = self.views.of(job, audience);
        view.priority = self.viewer.priority(job);
        view.own_dependency = self.viewer.dependency(job).or(view.own_dependency);
        QueuedJob { job: view, status: self.viewer.status(job) }
    }
}

/// What the job's owner needs to reach a step's streams: its nodes' addresses, and a ticket that they accept.
pub fn grant(
    state: &State,
    job: &Job,
    id: StepId,
    cluster: &str,
    authority: &Authority,
) -> Result<Box<Grant>, Refusal> {
    let missing = if id.0 < job.next_step() { RefusalKind::AlreadyDone } else { RefusalKind::InvalidJob };
    let step = job.step(id).ok_or(missing)?.context();
    let claims = TicketClaims { job: job.id, attempt: job.attempt, step: id, uid: job.uid, files: None };
    let ticket = authority.sign_ticket(&claims).map_err(|error| RefusalKind::Internal.because(error))?;
    let addresses =
        step.allocation.node_names().map(|name| state.node(name).map(Node::addresses).unwrap_or_default()).collect();
    Ok(Box::new(Grant {
        job: state.context_of(job),
        step,
        addresses,
        ticket,
        cluster: cluster.to_owned(),
        defaults: state.policy().steps.clone(),
        others: Vec::new(),
    }))
}

/// For the `srun` that asked for the step: with the grants of its other components.
pub fn grant_whole(
    state: &State,
    job: &Job,
    id: StepId,
    cluster: &str,
    authority: &Authority,
) -> Result<Box<Grant>, Refusal> {
    let mut first = grant(state, job, id, cluster, authority)?;
    for part in first.step.spec.world.iter().skip(1) {
        let job = state.job(part.job).ok_or(RefusalKind::AlreadyDone)?;
        first.others.push(*grant(state, job, part.step, cluster, authority)?);
    }
    Ok(first)
}
