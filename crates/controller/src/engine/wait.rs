//! Callers who wait for a job, and the tethers by which `srun` and `salloc` show that they are still there.
//!
//! None of this is in the journal. After a restart the callers ask again, and what nobody asks after is cancelled.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use model::{Caller, Job, JobId, JobKind, JobState, RefusalKind, Selector, StepId};
use scheduler::{Command, Viewer};
use wire::{Await, r#await::Until, reply};

use super::{Engine, PATROL, now};
use crate::links::LinkId;
use crate::links::gateway::{Call, CallId, Responder};

/// How long a job or step may be without its tether: longer than any restart of a gateway.
const TETHER_GRACE: Duration = Duration::from_secs(120);

struct Waiter {
    caller: Caller,
    wait: Await,
    responder: Responder,
}

impl Waiter {
    fn id(&self) -> CallId {
        self.responder.id
    }

    fn tether(&self) -> Option<(JobId, Option<StepId>)> {
        self.wait.tether.then_some((self.wait.job, self.wait.step))
    }
}

#[derive(Default)]
pub struct Waits {
    waiters: BTreeMap<(JobId, CallId), Waiter>,
    jobs_by_call: BTreeMap<CallId, JobId>,
    /// Since when each job or step that needs a tether has had none.
    loose: BTreeMap<(JobId, Option<StepId>), Instant>,
    last_patrol: Option<Instant>,
}

impl Waits {
    fn add(&mut self, job: JobId, waiter: Waiter) {
        waiter.tether().map(|tether| self.loose.remove(&tether));
        self.jobs_by_call.insert(waiter.id(), job);
        self.waiters.insert((job, waiter.id()), waiter);
    }

    fn remove(&mut self, call: CallId) -> Option<Waiter> {
        self.waiters.remove(&(self.jobs_by_call.remove(&call)?, call))
    }

    fn on(&self, job: JobId) -> impl Iterator<Item = &Waiter> {
        self.waiters
            .range((job, (LinkId::FIRST, 0))..)
            .take_while(move |((id, _), _)| *id == job)
            .map(|(_, waiter)| waiter)
    }

    /// Starts the grace, unless somebody else holds the same tether.
    fn loosen(&mut self, tether: (JobId, Option<StepId>)) {
        if !self.on(tether.0).any(|waiter| waiter.tether() == Some(tether)) {
            self.loose.insert(tether, Instant::now());
        }
    }

    pub fn expect_tether(&mut self, job: &Job, step: Option<StepId>) {
        let needs_one = match step {
            Some(_) => job.main_step() != step,
            None => job.spec.kind != JobKind::Batch && !job.spec.detached && job.ending.is_none(),
        };
        if needs_one {
            self.loosen((job.id, step));
        }
    }

    /// The job's own, and its steps'.
    pub fn expect_tethers(&mut self, job: &Job) {
        job.steps.iter().map(|step| Some(step.id)).chain([None]).for_each(|step| self.expect_tether(job, step));
    }

    pub fn expects_tethers(&self) -> bool {
        !self.loose.is_empty()
    }
}

impl Engine {
    pub(super) fn wait(&mut self, caller: Caller, wait: Await, responder: Responder) {
        let state = self.ledger.state();
        if wait.tether && state.job(wait.job).is_some_and(|job| job.uid != caller.uid) {
            return responder.reply(RefusalKind::AccessDenied.because("only its owner may tether a job"));
        }
        if state.policy().private_jobs
            && state.select(&model::Selector::of(wait.job)).first().is_some_and(|job| !state.shows(&caller, job))
        {
            return responder.reply(model::Refusal::from(RefusalKind::InvalidJob));
        }
        match self.result(&caller, &wait) {
            Some(reply) => responder.reply(reply),
            None => self.waits.add(wait.job, Waiter { caller, wait, responder }),
        }
    }

    /// The reply, if the wait is over.
    fn result(&self, caller: &Caller, wait: &Await) -> Option<reply::Kind> {
        let state = self.ledger.state();
        let job = match (wait.step, wait.until(), state.job(wait.job)) {
            (None, Until::Over, _) if state.is_over(wait.job) => {
                state.select(&Selector::of(wait.job)).into_iter().max_by_key(|job| job.badness())?
            }
            (None, Until::Over, None) if !state.select(&Selector::of(wait.job)).is_empty() => return None,
            (.., None) => return Some(reply::Kind::Refusal(RefusalKind::InvalidJob.into())),
            (Some(step), _, Some(job)) if job.step(step).is_none() => job,
            (None, Until::Started, Some(job)) if !job.is_pending() => job,
            (None, Until::Ending, Some(job)) if job.ending.is_some() => job,
            _ => return None,
        };
        let mut view = self.view(&mut Viewer::new(state, now()), caller, job);
        // The task that ended worst may have left memory long before the last one ended.
        let failed =
            state.array_outcome(wait.job).filter(|outcome| outcome.failed_by.is_some() && state.is_over(wait.job));
        if let Some((ending, progress)) =
            view.job.ending.as_mut().zip(failed.and_then(|outcome| outcome.array.as_ref()))
        {
            ending.exit = ending.exit.worse(progress.worst);
            ending.state = if ending.state == JobState::Completed { JobState::Failed } else { ending.state };
        }
        Some(reply::Kind::Job(view))
    }

    /// The job has changed.
    pub(super) fn wake(&mut self, job: JobId) {
        let ready =
            self.waits.on(job).filter_map(|waiter| Some((waiter.id(), self.result(&waiter.caller, &waiter.wait)?)));
        for (call, reply) in ready.collect::<Vec<_>>() {
            let Some(Waiter { wait, responder, .. }) = self.waits.remove(call) else { continue };
            if wait.tether && wait.until() == Until::Started {
                self.waits.loosen((job, wait.step));
            }
            responder.reply(reply);
        }
    }

    /// Lets go of the calls in a range, wherever they wait, and returns the tethers among them.
    fn drop_calls(&mut self, calls: RangeInclusive<CallId>) -> Vec<(JobId, Option<StepId>)> {
        self.parked.drop_calls(|call| calls.contains(&call));
        let deferred = self.sequel.reads.extract_if(.., |read| calls.contains(&read.responder.id));
        let mut gone: Vec<Waiter> =
            Vec::from_iter(deferred.filter_map(|Call { caller, request, responder, .. }| match request {
                wire::request::Kind::AwaitJob(wait) => Some(Waiter { caller, wait, responder }),
                _ => None,
            }));
        let waiting: Vec<CallId> = self.waits.jobs_by_call.range(calls).map(|(call, _)| *call).collect();
        gone.extend(waiting.into_iter().filter_map(|call| self.waits.remove(call)));
        let is_owners =
            |waiter: &&Waiter| self.ledger.state().job(waiter.wait.job).is_some_and(|job| job.uid == waiter.caller.uid);
        gone.iter().filter(is_owners).filter_map(Waiter::tether).collect()
    }

    pub(super) fn hung_up(&mut self, call: CallId) {
        self.drop_calls(call..=call).into_iter().for_each(|(job, step)| self.note(Command::Abandon { job, step }));
    }

    /// Its callers are probably still there, and will ask again through its successor.
    pub(super) fn gateway_gone(&mut self, link: LinkId) {
        self.drop_calls((link, 0)..=(link, u64::MAX)).into_iter().for_each(|tether| self.waits.loosen(tether));
    }

    pub(super) fn cut_lapsed_tethers(&mut self) {
        if self.waits.last_patrol.is_some_and(|last| last.elapsed() < PATROL) {
            return;
        }
        self.waits.last_patrol = Some(Instant::now());
        if self.ledger.state().doubts_until().is_some_and(|until| until > now()) {
            // The login hosts may be as far out of reach as the nodes are.
            self.waits.loose.values_mut().for_each(|since| *since = Instant::now());
        }
        let lapsed: Vec<_> = self.waits.loose.extract_if(.., |_, since| since.elapsed() >= TETHER_GRACE).collect();
        lapsed.into_iter().for_each(|((job, step), _)| self.note(Command::Abandon { job, step }));
    }
}
