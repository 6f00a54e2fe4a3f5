//! Requests for steps. One that finds its job's resources busy may be queued, and is tried again when a step ends.

use api::{StepComponent, StepRequest};
use model::{Caller, Job, Refusal, RefusalKind, StepSpec};
use proto::Message;
use scheduler::{Answer, Command, StepOrder};

use crate::blobs::{self, Blob};
use crate::call::Responder;
use crate::consumers::queued_steps::PendingStep;
use crate::decider::{Decided, Decider};
use crate::refusals::check_size;
use crate::replies::{HeldAnswer, Replies, WantedStep};

pub fn create(decider: &mut Decider, replies: &mut Replies, caller: Caller, step: StepRequest, responder: Responder) {
    let StepRequest { token, job, spec, payload, wait, others } = step;
    let mut blobs = Vec::new();
    let order = order_for(StepComponent { job, spec, payload }, &mut blobs).and_then(|first| {
        let others = others.into_iter().map(|other| order_for(other, &mut blobs)).collect::<Result<_, _>>()?;
        Ok(StepOrder { token, others, ..first })
    });
    let order = match order {
        Ok(order) => order,
        Err(refusal) => return responder.reply(refusal),
    };
    let step = PendingStep { caller, order, blobs, may_wait: wait, responder };
    if let Some(step) = try_to_start(decider, replies, step) {
        decider.consumers.queued_steps.push(step);
    }
}

/// For the jobs that this commit both takes and starts. Whoever gets no step here asks for it, and is then told why not.
pub fn start_first_steps(decider: &mut Decider, replies: &mut Replies) {
    for (job, WantedStep { caller, token, step }) in std::mem::take(&mut replies.first_steps) {
        if !decider.state().job(job).is_some_and(Job::is_running) {
            continue;
        }
        let mut blobs = Vec::new();
        let order = order_for(StepComponent { job, spec: step.spec, payload: step.payload }, &mut blobs);
        let decided =
            order.and_then(|order| decider.decide(Command::Step { caller, order: StepOrder { token, ..order } }));
        let Ok(Decided { answer: Answer::Step(step), facts }) = decided else { continue };
        if facts > 0 {
            decider.durable.stage_blobs(blobs);
        }
        replies.started_steps.insert(job, step);
    }
}

/// Adds its payload to `blobs`.
fn order_for(StepComponent { job, spec, payload }: StepComponent, blobs: &mut Vec<Blob>) -> Result<StepOrder, Refusal> {
    check_size("step's description", spec.encoded_len())?;
    payload.check()?;
    let (payload_ids, own) = blobs::split(payload);
    blobs.extend(own);
    Ok(StepOrder { job, spec, payload_ids, ..StepOrder::default() })
}

/// A loop of `srun &` leaves thousands of equal requests, so one that does not fit speaks for its like.
pub fn retry_steps(decider: &mut Decider, replies: &mut Replies) {
    for queue in decider.consumers.queued_steps.take_due() {
        let mut too_large: Vec<StepSpec> = Vec::new();
        for step in queue {
            if too_large.iter().any(|spec| needs_the_same(spec, &step.order.spec)) {
                decider.consumers.queued_steps.push(step);
            } else if let Some(step) = try_to_start(decider, replies, step) {
                if step.order.others.is_empty() {
                    too_large.push(step.order.spec.clone());
                }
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
        && one.port_count == other.port_count
        && one.auto_resume == other.auto_resume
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
