//! Callers who wait for a job, and the tethers by which `srun` and `salloc` show that they are still there.
//!
//! None of this is in the journal. After a restart the callers ask again, and what nobody asks after is cancelled.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use api::{Await, QueuedJob, Reply, Request, Until};
use model::{
    Caller, Ending, Event, Fact, Job, JobChange, JobId, JobIdentity, JobKind, JobState, Refusal, RefusalKind, Selector,
    Step, StepId, StepKind, Time,
};
use scheduler::{Command, State};

use super::consumer::{Consumer, View};
use crate::call::{Call, CallId, Responder};
use crate::clock::{Now, POLL_INTERVAL, Poller};
use crate::compute_links::ComputeLinks;
use crate::views::QueueViews;

/// How long a job or step may be without its tether: longer than any restart of a gateway.
const TETHER_GRACE: Duration = Duration::from_secs(120);

/// A job or step that lives only as long as its `srun` or `salloc` keeps a request open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tether {
    job: JobId,
    step: Option<StepId>,
}

impl Tether {
    pub fn abandon(self) -> Command {
        Command::Abandon { job: self.job, step: self.step }
    }
}

struct Waiter {
    caller: Caller,
    wait: Await,
    responder: Responder,
}

impl Waiter {
    fn tether(&self) -> Option<Tether> {
        self.wait.tether.then_some(Tether { job: self.wait.job, step: self.wait.step })
    }
}

#[derive(Default)]
pub struct Waiters {
    waiters: BTreeMap<(JobId, CallId), Waiter>,
    jobs_by_call: BTreeMap<CallId, JobId>,
    /// Jobs and arrays that the staged facts have changed.
    changed: BTreeSet<JobId>,
    /// Since when nobody has held each tether that is needed.
    unheld: BTreeMap<Tether, Instant>,
    poller: Poller,
}

impl Waiters {
    /// Replies at once if there is nothing to wait for.
    pub fn wait(&mut self, caller: Caller, wait: Await, responder: Responder, state: &State, now: Now) {
        if let Err(refusal) = check_access(state, &caller, &wait) {
            return responder.reply(refusal);
        }
        if let Some(reply) = final_reply(state, &caller, &wait, now.wall) {
            return responder.reply(reply);
        }
        let key = (wait.job, responder.id);
        self.jobs_by_call.insert(responder.id, wait.job);
        let waiter = Waiter { caller, wait, responder };
        if let Some(tether) = waiter.tether() {
            self.unheld.remove(&tether);
        }
        self.waiters.insert(key, waiter);
    }

    /// Lets go of the calls, and returns the tethers that they held. `unanswered` are those that had not got here.
    pub fn drop_calls(&mut self, calls: RangeInclusive<CallId>, unanswered: Vec<Call>, state: &State) -> Vec<Tether> {
        let mut gone = Vec::new();
        for Call { caller, request, responder, .. } in unanswered {
            if let Request::AwaitJob(wait) = request {
                gone.push(Waiter { caller, wait, responder });
            }
        }
        let waiting: Vec<CallId> = self.jobs_by_call.range(calls).map(|(call, _)| *call).collect();
        for call in waiting {
            gone.extend(self.remove(call));
        }
        let is_owner = |waiter: &&Waiter| state.job(waiter.wait.job).is_some_and(|job| job.uid == waiter.caller.uid);
        gone.iter().filter(is_owner).filter_map(Waiter::tether).collect()
    }

    /// Does nothing if somebody else holds the same tether.
    pub fn start_grace(&mut self, tether: Tether, now: Now) {
        if !self.waiting_on(tether.job).any(|waiter| waiter.tether() == Some(tether)) {
            self.unheld.insert(tether, now.instant);
        }
    }

    fn remove(&mut self, call: CallId) -> Option<Waiter> {
        let job = self.jobs_by_call.remove(&call)?;
        self.waiters.remove(&(job, call))
    }

    fn waiting_on(&self, job: JobId) -> impl Iterator<Item = &Waiter> {
        self.waiters.range((job, CallId::FIRST)..=(job, CallId::LAST)).map(|(_, waiter)| waiter)
    }

    fn expect_job_tether(&mut self, job: &Job, now: Now) {
        if job.spec.options.kind != JobKind::Batch && !job.spec.options.detached && job.ending().is_none() {
            self.start_grace(Tether { job: job.leader(), step: None }, now);
        }
    }

    /// A login has none, as what it starts may outlast its client.
    fn expect_step_tether(&mut self, job: &Job, step: &Step, now: Now) {
        if job.main_step() != Some(step.id) && step.spec.kind != StepKind::Login {
            self.start_grace(Tether { job: job.id, step: Some(step.id) }, now);
        }
    }

    fn reply_to_those_done(&mut self, job: JobId, view: View<'_>) {
        let mut replies = Vec::new();
        for waiter in self.waiting_on(job) {
            if let Some(reply) = final_reply(view.state, &waiter.caller, &waiter.wait, view.now.wall) {
                replies.push((waiter.responder.id, reply));
            }
        }
        for (call, reply) in replies {
            let Some(waiter) = self.remove(call) else { continue };
            // The job goes on, so its caller must be back with another request.
            if let Some(tether) = waiter.tether()
                && waiter.wait.until == Until::Started
            {
                self.start_grace(tether, view.now);
            }
            waiter.responder.reply(reply);
        }
    }
}

impl Consumer for Waiters {
    fn recover_job(&mut self, job: &Job, view: View<'_>) {
        self.expect_job_tether(job, view.now);
        for step in job.steps() {
            self.expect_step_tether(job, step, view.now);
        }
    }

    fn observe(&mut self, fact: &Fact, view: View<'_>) {
        match &fact.event {
            Event::Submitted(job) => self.expect_job_tether(job, view.now),
            Event::Forgotten(id) => _ = self.changed.insert(*id),
            _ => {}
        }
        let Some((job, change)) = view.job_change(fact) else { return };
        self.changed.extend([job.id, job.family()]);
        if let JobChange::StepStarted(step) = change {
            self.expect_step_tether(job, step, view.now);
        }
    }

    fn commands(&mut self, view: View<'_>, _links: &ComputeLinks) -> Vec<Command> {
        if !self.poller.is_due(view.now) {
            return Vec::new();
        }
        if view.may_be_cut_off() {
            // The login hosts may be as far out of reach as the nodes are.
            for since in self.unheld.values_mut() {
                *since = view.now.instant;
            }
        }
        let lapsed = self.unheld.extract_if(.., |_, since| view.now.since(*since) >= TETHER_GRACE);
        lapsed.map(|(tether, _)| tether.abandon()).collect()
    }

    fn act(&mut self, view: View<'_>, _links: &mut ComputeLinks) {
        for job in std::mem::take(&mut self.changed) {
            self.reply_to_those_done(job, view);
        }
    }

    fn discard(&mut self) {
        self.changed.clear();
    }

    fn idle_time(&self, _now: Now) -> Duration {
        if self.unheld.is_empty() { Duration::MAX } else { POLL_INTERVAL }
    }
}

fn check_access(state: &State, caller: &Caller, wait: &Await) -> Result<(), Refusal> {
    if wait.tether && state.job(wait.job).is_some_and(|job| job.uid != caller.uid) {
        return Err(RefusalKind::AccessDenied.because("only its owner may tether a job"));
    }
    if state.policy().private_jobs
        && state.select(&Selector::of(wait.job)).first().is_some_and(|job| !state.shows(caller, job))
    {
        return Err(RefusalKind::InvalidJob.into());
    }
    Ok(())
}

/// The reply, if the wait is over.
fn final_reply(state: &State, caller: &Caller, wait: &Await, now: Time) -> Option<Reply> {
    let records = || state.select(&Selector::of(wait.job));
    let job = match (wait.step, wait.until, state.job(wait.job)) {
        (None, Until::Over, _) if state.is_over(wait.job) => {
            records().into_iter().max_by_key(|job| (!job.is_follower(), job.ending().map(Ending::badness)))?
        }
        (None, Until::Over, None) if state.array_outcome(wait.job).is_some() || !records().is_empty() => return None,
        (.., None) => return Some(Reply::Refusal(RefusalKind::InvalidJob.into())),
        (Some(step), _, Some(job)) if job.step(step).is_none() => job,
        (None, Until::Started, Some(job)) if !job.is_pending() => job,
        (None, Until::Ending, Some(job)) if job.ending().is_some() => job,
        (None, Until::Notified, Some(job)) if job.ending().is_some() || job.uid != caller.uid => job,
        (None, Until::Notified, Some(job)) => {
            let (number, text) = job.messages_for_salloc().find(|(number, _)| *number > wait.seen_message)?;
            return Some(Reply::Notified(api::JobMessage { number, text: text.clone() }));
        }
        (None, Until::IdleGpusWarned, Some(job)) if job.idle_gpu_warning().is_some() || job.ending().is_some() => job,
        (None, Until::IdleGpuWarningWithdrawn, Some(job)) if job.idle_gpu_warning().is_none() => job,
        _ => return None,
    };
    let mut view = QueueViews::new(state, caller, now).of(job);
    show_worst_task(&mut view, state, wait.job);
    Some(Reply::Job(Box::new(view)))
}

/// The task that ended worst may have left memory long before the array's last one ended.
fn show_worst_task(view: &mut QueuedJob, state: &State, array: JobId) {
    let Some(outcome) = state.array_outcome(array) else { return };
    if outcome.failed_by.is_some()
        && state.is_over(array)
        && let Some(progress) = &outcome.array
        && let Some(ending) = &mut view.job.ending
    {
        ending.exit = ending.exit.worse(progress.worst);
        view.job.exit = view.job.exit.worse(progress.worst);
        if ending.state == JobState::Completed {
            ending.state = JobState::Failed;
            view.job.state = JobState::Failed;
            view.job.recorded_state = JobState::Failed;
        }
    }
}
