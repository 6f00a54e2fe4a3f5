//! Callers who wait for a job, and the tethers by which `srun` and `salloc` show that they are still there.
//!
//! None of this is in the journal. After a restart the callers ask again, and what nobody asks after is cancelled.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use model::{Caller, Job, JobId, JobKind, RefusalKind, Selector, StepId};
use scheduler::{Command, State, Viewer};
use wire::{Await, r#await::Until, reply};

use super::{Engine, PATROL, now};
use crate::links::LinkId;
use crate::links::gateway::{Call, CallId, Responder};

/// How long a job or step may be without its tether: longer than any restart of a gateway.
const TETHER_GRACE: Duration = Duration::from_secs(120);

enum Waiter {
    Await(Caller, Await, Responder),
    /// A step that waits for the job's other steps to leave room.
    Step(Box<Call>),
}

impl Waiter {
    fn id(&self) -> CallId {
        match self {
            Self::Await(_, _, responder) => responder.id,
            Self::Step(call) => call.responder.id,
        }
    }

    fn tether(&self) -> Option<(JobId, Option<StepId>)> {
        match self {
            Self::Await(_, wait, _) if wait.tether => Some((wait.job, wait.step)),
            _ => None,
        }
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

    pub fn park(&mut self, job: JobId, call: Box<Call>) {
        self.add(job, Waiter::Step(call));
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

    pub fn expect_tethers(&mut self, state: &State) {
        for job in state.jobs_after(JobId(0)) {
            job.steps.iter().map(|step| Some(step.id)).chain([None]).for_each(|step| self.expect_tether(job, step));
        }
    }

    pub fn expects_tethers(&self) -> bool {
        !self.loose.is_empty()
    }

    /// Its callers are probably still there, and will ask again through its successor.
    pub fn gateway_gone(&mut self, link: LinkId) {
        let calls: Vec<CallId> = self.jobs_by_call.range((link, 0)..=(link, u64::MAX)).map(|(call, _)| *call).collect();
        let tethers: Vec<_> = calls.into_iter().filter_map(|call| self.remove(call)?.tether()).collect();
        tethers.into_iter().for_each(|tether| self.loosen(tether));
    }
}

impl Engine {
    pub(super) fn wait(&mut self, caller: Caller, wait: Await, responder: Responder) {
        let state = self.ledger.state();
        if wait.tether && state.job(wait.job).is_some_and(|job| job.uid != caller.uid) {
            return responder.reply(RefusalKind::AccessDenied.because("only its owner may tether a job"));
        }
        match self.result(&caller, &wait) {
            Some(reply) => responder.reply(reply),
            None => self.waits.add(wait.job, Waiter::Await(caller, wait, responder)),
        }
    }

    /// The reply, if the wait is over.
    fn result(&self, caller: &Caller, wait: &Await) -> Option<reply::Kind> {
        let state = self.ledger.state();
        let job = match (wait.step, wait.until(), state.job(wait.job)) {
            (None, Until::Over, _) if state.is_over(wait.job) => {
                let worst = |job: &&Job| {
                    job.ending.as_ref().map(|ending| (ending.exit.status(), ending.state != model::JobState::Completed))
                };
                state.select(&Selector::of(wait.job)).into_iter().max_by_key(worst)?
            }
            (None, Until::Over, None) if !state.select(&Selector::of(wait.job)).is_empty() => return None,
            (.., None) => return Some(reply::Kind::Refusal(RefusalKind::InvalidJob.into())),
            (Some(step), _, Some(job)) if job.step(step).is_none() => job,
            (None, Until::Started, Some(job)) if !job.is_pending() => job,
            (None, Until::Ending, Some(job)) if job.ending.is_some() => job,
            _ => return None,
        };
        Some(reply::Kind::Job(self.view(&mut Viewer::new(state, now()), caller, job)))
    }

    /// The job has changed.
    pub(super) fn wake(&mut self, job: JobId) {
        let ready = self.waits.on(job).filter_map(|waiter| match waiter {
            Waiter::Await(caller, wait, _) => Some((waiter.id(), Some(self.result(caller, wait)?))),
            Waiter::Step(_) => Some((waiter.id(), None)),
        });
        for (call, reply) in ready.collect::<Vec<_>>() {
            match (self.waits.remove(call), reply) {
                (Some(Waiter::Await(_, wait, responder)), Some(reply)) => {
                    if wait.tether && wait.until() == Until::Started {
                        self.waits.loosen((job, wait.step));
                    }
                    responder.reply(reply);
                }
                (Some(Waiter::Step(call)), _) => self.again.push(*call),
                _ => {}
            }
        }
    }

    pub(super) fn hung_up(&mut self, call: CallId) {
        self.again.retain(|again| again.responder.id != call);
        let deferred =
            self.sequel.reads.iter().position(|read| read.responder.id == call).map(|at| self.sequel.reads.remove(at));
        let deferred = deferred.and_then(|read| match read.request {
            wire::request::Kind::AwaitJob(wait) => Some(Waiter::Await(read.caller, wait, read.responder)),
            _ => None,
        });
        let Some(Waiter::Await(caller, wait, _)) = self.waits.remove(call).or(deferred) else { return };
        if wait.tether && self.ledger.state().job(wait.job).is_some_and(|job| job.uid == caller.uid) {
            self.note(Command::Abandon { job: wait.job, step: wait.step });
        }
    }

    pub(super) fn cut_lapsed_tethers(&mut self) {
        if self.waits.last_patrol.is_some_and(|last| last.elapsed() < PATROL) {
            return;
        }
        self.waits.last_patrol = Some(Instant::now());
        let lapsed: Vec<_> = self.waits.loose.extract_if(.., |_, since| since.elapsed() >= TETHER_GRACE).collect();
        lapsed.into_iter().for_each(|((job, step), _)| self.note(Command::Abandon { job, step }));
    }
}
