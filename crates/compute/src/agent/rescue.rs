//! When a job's `step` dies, its scratch folder is still there, and another `step` sends the outputs from it.

use launch::{JobKey, Occasion, SiteProgram, StepKey, TransferOrder};
use model::{JobContext, JobId, OutputStage, StepId, StepResult};

use super::{Agent, Event};
use crate::site::ERRAND;
use crate::site::run::Run;

const TRIES: u32 = 3;
/// The controller says when the time for a job's outputs is up.
const TIMEOUT_SECONDS: u32 = 365 * 86_400;

#[derive(Default)]
pub struct Rescue {
    /// What another `step` is told, if the job's files may travel.
    consignment: Option<Box<TransferOrder>>,
    /// The controller has it that this node is sending.
    is_expected: bool,
    is_needed: bool,
    is_under_way: bool,
    tries: u32,
}

impl Rescue {
    /// With each assignment.
    pub fn follow(&mut self, record: &JobContext) {
        self.is_expected = record.outputs.as_ref().is_some_and(|outputs| outputs.stage == OutputStage::Sending);
        if record.spec.options.transfer.as_ref().is_some_and(|transfer| transfer.may_travel()) {
            let &JobContext { id, attempt, uid, gid, .. } = record;
            let job = JobContext { id, attempt, uid, gid, ..JobContext::default() };
            self.consignment = Some(TransferOrder { occasion: Occasion::Rescue, job }.into());
        }
    }

    /// The batch step has this result, after `before`. One that died keeps the job here as one that is sending does.
    pub fn note(&mut self, before: Option<&StepResult>, result: &mut StepResult) {
        if result.lost.is_some() || (before.is_some_and(|before| before.is_sending) && !result.is_sending) {
            self.is_needed = true;
            result.is_sending = true;
        }
    }
}

impl Agent {
    /// Before the job's news is told.
    pub(super) fn rescue_outputs(&mut self, key: JobKey) {
        let Some(job) = self.jobs.get_mut(&key).filter(|job| job.is_assigned) else { return };
        let Some(result) = job.steps.get_mut(&StepId::BATCH).and_then(|step| step.result.as_mut()) else { return };
        let rescue = &mut job.rescue;
        if !rescue.is_needed || rescue.is_under_way {
            return;
        }
        let Some(consignment) = rescue.consignment.clone().filter(|_| rescue.tries < TRIES) else {
            result.is_sending = false;
            return;
        };
        if !rescue.is_expected {
            return;
        }
        rescue.is_under_way = true;
        rescue.tries += 1;
        let program =
            SiteProgram { transfer: Some(consignment), timeout_seconds: TIMEOUT_SECONDS, ..SiteProgram::default() };
        let node = self.node.clone();
        tokio::spawn(async move {
            let number = ipc::random::bytes().map_or(key.job.0, u64::from_ne_bytes);
            let mut run = Run::new(node.clone(), StepKey { job: JobId(number), attempt: 0, step: ERRAND });
            let failure = run.start(program).await.failure;
            if let Some(cause) = &failure {
                tracing::warn!(job = %key.job, "its step has died, and another could not send its outputs: {cause}");
            }
            run.release().await;
            node.tell(Event::RescueEnded { key, has_sent: failure.is_none() }).await;
        });
    }

    pub(super) fn rescue_ended(&mut self, key: JobKey, has_sent: bool) {
        let Some(job) = self.jobs.get_mut(&key) else { return };
        job.rescue.is_under_way = false;
        if has_sent {
            job.rescue.tries = TRIES;
        }
        self.attend(key);
    }
}
