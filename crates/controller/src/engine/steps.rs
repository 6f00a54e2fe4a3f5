//! Requests for steps, and those among them that wait for their job's other steps to leave room.

use std::collections::{BTreeMap, BTreeSet};

use model::{Caller, JobId, RefusalKind, StepSpec};
use prost::Message;
use scheduler::{Command, StepOrder};
use wire::StepRequest;

use super::Engine;
use super::change::check_size;
use crate::blobs::{self, Blob};
use crate::links::gateway::{CallId, Responder};

struct Request {
    caller: Caller,
    order: StepOrder,
    blobs: Vec<Blob>,
    may_wait: bool,
    responder: Responder,
}

/// Each job's waiting steps, in the order in which they came.
#[derive(Default)]
pub struct Parked {
    requests: BTreeMap<JobId, Vec<Request>>,
    /// Jobs that have changed since their steps were last tried.
    stirred: BTreeSet<JobId>,
}

impl Parked {
    pub fn stir(&mut self, job: JobId) {
        self.stirred.extend(self.requests.contains_key(&job).then_some(job));
    }

    pub fn is_stirred(&self) -> bool {
        !self.stirred.is_empty()
    }

    /// Drops the requests of callers who have gone.
    pub fn drop_calls(&mut self, is_gone: impl Fn(CallId) -> bool) {
        self.requests.retain(|_, requests| {
            requests.retain(|request| !is_gone(request.responder.id));
            !requests.is_empty()
        });
    }
}

impl Engine {
    pub(super) fn step(&mut self, caller: Caller, request: StepRequest, responder: Responder) {
        let StepRequest { token, job, spec, parcel, wait } = request;
        if let Err(refusal) = check_size("step's description", spec.encoded_len()).and_then(|()| parcel.check()) {
            return responder.reply(refusal);
        }
        let (payload, blobs) = blobs::digest(parcel);
        let order = StepOrder { token, job, spec, payload };
        if let Some(waiting) = self.try_step(Request { caller, order, blobs, may_wait: wait, responder }) {
            self.parked.requests.entry(job).or_default().push(waiting);
        }
    }

    /// Gives the request back if it is to wait.
    fn try_step(&mut self, request: Request) -> Option<Request> {
        match self.decide(Command::Step { caller: request.caller.clone(), order: request.order.clone() }) {
            Ok((answer, changed)) => {
                self.ledger.stage_blobs(if changed { request.blobs } else { Vec::new() });
                self.sequel.answers.push((request.responder, answer, Some(request.order.job)));
            }
            Err(refusal) if request.may_wait && refusal.kind == RefusalKind::NodesBusy => return Some(request),
            Err(refusal) => request.responder.reply(refusal),
        }
        None
    }

    /// A loop of `srun &` leaves thousands of equal requests, so one that does not fit speaks for its like.
    pub(super) fn retry_steps(&mut self) {
        let is_like = |one: &StepSpec, other: &StepSpec| {
            let manner = |spec: &StepSpec| (spec.overlap, spec.exact, spec.relative, spec.no_gres);
            one.resources == other.resources && manner(one) == manner(other)
        };
        for job in std::mem::take(&mut self.parked.stirred) {
            let (mut waiting, mut refused) = (Vec::<Request>::new(), Vec::<usize>::new());
            for request in self.parked.requests.remove(&job).unwrap_or_default() {
                if refused.iter().any(|at| is_like(&waiting[*at].order.spec, &request.order.spec)) {
                    waiting.push(request);
                } else if let Some(request) = self.try_step(request) {
                    refused.push(waiting.len());
                    waiting.push(request);
                }
            }
            self.parked.requests.extend((!waiting.is_empty()).then_some((job, waiting)));
        }
    }
}
