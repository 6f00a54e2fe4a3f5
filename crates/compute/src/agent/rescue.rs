//! When a job's `step` dies, its scratch folder is still there, and another `step` sends the outputs from it.

use std::sync::Arc;

use launch::{JobKey, Occasion, SiteProgram, TransferOrder};
use model::{JobContext, OutputStage, StepId, StepResult};

use super::Agent;
use crate::event::Event;
use crate::node::Node;
use crate::program_keys;
use crate::site::run::ProgramRun;

const MOST_TRIES: u32 = 3;
/// In effect none: the controller says when the time for a job's outputs is up.
const TIMEOUT_SECONDS: u32 = 365 * 86_400;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    NotNeeded,
    Needed,
    UnderWay,
    /// The outputs were sent, or the tries are used up.
    Over,
}

#[derive(Default)]
pub struct Rescue {
    state: State,
    tries: u32,
    /// What another `step` is told, if the job's files may travel.
    order: Option<Box<TransferOrder>>,
    /// The controller has recorded that this node is sending, and so will take the outputs.
    is_expected: bool,
}

impl Rescue {
    pub fn assign(&mut self, job: &JobContext) {
        self.is_expected = job.outputs.as_ref().is_some_and(|outputs| outputs.stage == OutputStage::Sending);
        if job.spec.options.transfer.as_ref().is_some_and(|transfer| transfer.may_travel()) {
            let &JobContext { id, attempt, uid, gid, .. } = job;
            let job = JobContext { id, attempt, uid, gid, ..JobContext::default() };
            self.order = Some(Box::new(TransferOrder { occasion: Occasion::Rescue, job }));
        }
    }

    /// If the step died, before its report or while it was sending, the result is made to say that it is still
    /// sending, which keeps the job on this node.
    pub fn batch_step_ended(&mut self, earlier: Option<&StepResult>, result: &mut StepResult) {
        let died_sending = earlier.is_some_and(|earlier| earlier.is_sending) && !result.is_sending;
        if result.lost.is_some() || died_sending {
            result.is_sending = true;
            if self.state == State::NotNeeded {
                self.state = State::Needed;
            }
        }
    }
}

impl Agent {
    /// Call it before the job's reports are taken, as it may change the batch step's result.
    pub(super) fn rescue_outputs(&mut self, key: JobKey) {
        let Some(job) = self.jobs.get_mut(&key).filter(|job| job.is_assigned()) else { return };
        let Some(result) = job.steps.get_mut(&StepId::BATCH).and_then(|step| step.result.as_mut()) else { return };
        let rescue = &mut job.rescue;
        match (rescue.state, &rescue.order) {
            (State::Over, _) | (State::Needed, None) => result.is_sending = false,
            (State::Needed, Some(order)) if rescue.is_expected => {
                tokio::spawn(send_outputs(self.node.clone(), key, order.clone()));
                rescue.state = State::UnderWay;
                rescue.tries += 1;
            }
            (State::NotNeeded | State::Needed | State::UnderWay, _) => {}
        }
    }

    pub(super) fn rescue_ended(&mut self, key: JobKey, has_sent: bool) {
        let Some(job) = self.jobs.get_mut(&key) else { return };
        let rescue = &mut job.rescue;
        if rescue.state == State::UnderWay {
            rescue.state = if has_sent || rescue.tries >= MOST_TRIES { State::Over } else { State::Needed };
        }
        self.advance(key);
    }
}

async fn send_outputs(node: Arc<Node>, key: JobKey, order: Box<TransferOrder>) {
    let program = SiteProgram { transfer: Some(order), timeout_seconds: TIMEOUT_SECONDS, ..SiteProgram::default() };
    let call_id = ipc::random::bytes().map_or(key.job.0, u64::from_ne_bytes);
    let mut run = ProgramRun::new(node.clone(), program_keys::of_call(call_id));
    let failure = run.start(program).await.failure;
    if let Some(cause) = &failure {
        tracing::warn!(job = %key.job, "its step has died, and another could not send its outputs: {cause}");
    }
    run.release().await;
    node.events.send(Event::RescueEnded { key, has_sent: failure.is_none() }).await;
}
