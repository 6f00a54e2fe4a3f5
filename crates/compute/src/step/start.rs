//! Getting a step started, and finding whose fault it is if that fails.

use std::time::Duration;

use model::{StepId, StepResult};
use tokio::time::{sleep, timeout};
use transport::metrics;

use super::Tender;
use crate::helper::{self, HelperLaunch};

/// How long a job may wait for its `step` before the node is suspected.
pub const SLOW: Duration = Duration::from_secs(2);
/// How many attempts of a batch job are requeued for what looks like the node's fault, although the node then passes
/// its trial. The fault may have been brief; but it may also be the job's own, and then it must not go round for ever.
const BENEFIT_OF_THE_DOUBT: u32 = 2;

/// `blames_the_node` is a suspicion, until [`Tender::judge`] has seen it.
pub fn unstarted(cause: String, blames_the_node: bool) -> StepResult {
    StepResult { is_nodes_fault: blames_the_node, ..StepResult::unstarted(cause) }
}

impl Tender {
    /// The error is the step's result, and has been judged.
    pub(super) async fn start(&mut self, launch: Result<HelperLaunch, String>) -> Result<(), StepResult> {
        let launch = launch.map_err(|cause| unstarted(cause, false))?;
        metrics::LAUNCHES.count();
        let node = self.node.clone();
        let found_fault = async {
            loop {
                sleep(SLOW).await;
                // The steps of a job that is under way wait out a helper that is away, as it is during a refresh.
                if let Some(fault) = node.trials.find_fault().await.filter(|_| self.is_main) {
                    return fault;
                }
            }
        };
        let started = tokio::select! {
            biased;
            started = node.helper.start(self.key, &launch) => started,
            fault = found_fault => {
                self.is_start_unanswered = true;
                return Err(unstarted(fault, true));
            }
        };
        match started.inspect_err(|_| metrics::REFUSALS.count()) {
            Ok(_) => Ok(()),
            // A helper that cannot open the list of users knows none of them.
            Err(helper::Error::Refused(cause)) => Err(self.judge(unstarted(cause, false)).await),
            Err(helper::Error::Failed(cause) | helper::Error::UnknownStep(cause)) => {
                Err(self.judge(unstarted(cause, true)).await)
            }
        }
    }

    /// Settles whether a launch failure is the node's fault, which has then drained itself.
    pub(super) async fn judge(&self, result: StepResult) -> StepResult {
        if result.launch_failure.is_none() {
            return StepResult { is_nodes_fault: false, ..result };
        }
        let is_batch = self.key.step == StepId::BATCH;
        if is_batch && self.has_started && !result.is_sending {
            // A job whose own inputs have filled the disk would otherwise drain one node after another.
            let _ = timeout(SLOW, self.node.helper.release(self.key)).await;
        }
        if result.lacks_room {
            self.node.trials.suspect_room();
        }
        let is_confirmed = self.node.trials.find_fault().await.is_some();
        let gets_another_try = is_batch && result.is_nodes_fault && self.key.attempt < BENEFIT_OF_THE_DOUBT;
        StepResult { is_nodes_fault: (is_confirmed || gets_another_try), ..result }
    }
}
