//! Requests for steps. One that finds its job's resources busy may be queued, and is tried again when a step ends.

use api::StepRequest;
use model::{Caller, RefusalKind, StepSpec};
use proto::Message;
use scheduler::{Command, StepOrder};

use crate::blobs;
use crate::call::Responder;
use crate::consumers::queued_steps::PendingStep;
use crate::decider::Decider;
use crate::refusals::check_size;
use crate::replies::{HeldAnswer, Replies};

pub fn create(decider: &mut Decider, replies: &mut Replies, caller: Caller, step: StepRequest, responder: Responder) {
    let StepRequest { token, job, spec, payload, wait } = step;
    if let Err(refusal) = check_size("step's description", spec.encoded_len()).and_then(|()| payload.check()) {
        return responder.reply(refusal);
    }
    let (payload_ids, blobs) = blobs::split(payload);
    let order = StepOrder { token, job, spec, payload_ids };
    let step = PendingStep { caller, order, blobs, may_wait: wait, responder };
    if let Some(step) = try_to_start(decider, replies, step) {
        decider.consumers.queued_steps.push(step);
    }
}

/// A loop of `srun &` leaves thousands of equal requests, so one that does not fit speaks for its like.
pub fn retry_steps(decider: &mut Decider, replies: &mut Replies) {
    for queue in decider.consumers.queued_steps.take_due() {
        let mut too_large: Vec<StepSpec> = Vec::new();
        for step in queue {
            if too_large.iter().any(|spec| needs_the_same(spec, &step.order.spec)) {
                decider.consumers.queued_steps.push(step);
            } else if let Some(step) = try_to_start(decider, replies, step) {
                too_large.push(step.order.spec.clone());
                decider.consumers.queued_steps.push(step);
            }
        }
    }
}

fn needs_the_same(one: &StepSpec, other: &StepSpec) -> bool {
    one.resources == other.resources
        && one.overlap == other.overlap
        && one.exact == other.exact
        && one.relative == other.relative
        && one.no_gres == other.no_gres
}

/// Gives the step back if it is to wait.
fn try_to_start(decider: &mut Decider, replies: &mut Replies, step: PendingStep) -> Option<PendingStep> {
    match decider.decide(Command::Step { caller: step.caller.clone(), order: step.order.clone() }) {
        Ok(decided) => {
            if decided.facts > 0 {
                decider.durable.stage_blobs(step.blobs);
            }
            let step_of = Some(step.order.job);
            replies.answers.push(HeldAnswer { responder: step.responder, answer: decided.answer, step_of });
        }
        Err(refusal) if step.may_wait && refusal.kind == RefusalKind::NodesBusy => return Some(step),
        Err(refusal) => step.responder.reply(refusal),
    }
    None
}
