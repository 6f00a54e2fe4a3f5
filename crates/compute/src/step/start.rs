//! Getting a step started, and finding whose fault it is if that fails.

use std::time::Duration;

use launch::Launch;
use model::{StepId, StepResult};
use tokio::time::{sleep, timeout};
use transport::metrics;

use super::monitor::Monitor;
use crate::device_files;
use crate::helper::{self, StartRequest};
use crate::node::Node;
use crate::spares::Footing;

/// How long a job may wait for its `step` before the node is suspected.
pub const SLOW_START: Duration = Duration::from_secs(2);
/// How many attempts of a batch job are requeued for what looks like the node's fault, although the node then passes
/// its launch test. The fault may have been brief; but it may also be the job's own, and then it must not go round for
/// ever.
const UNCONFIRMED_REQUEUES: u32 = 2;

/// Why the helper cannot even be asked to start a step.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the job has no allocation on this node")]
    NoAllocation,
}

/// The blame is only a suspicion, until [`Monitor::assign_blame`] has seen it.
pub fn unstarted_by_node(cause: String) -> StepResult {
    StepResult { is_nodes_fault: true, ..StepResult::unstarted(cause) }
}

/// The cgroup is the job's, so its limits are those of the job's allocation on this node.
pub fn request(node: &Node, launch: &Launch) -> Result<StartRequest, RequestError> {
    let job = &launch.job;
    let allocation = job.allocation.nodes.iter().find(|allocation| allocation.node == node.name);
    let allocation = allocation.ok_or(RequestError::NoAllocation)?;
    // The job's variables number its GPUs by the same word, so the two agree whatever the helper has said since.
    let is_enforced = launch.controllers.iter().any(|name| name == helper::DEVICES);
    Ok(StartRequest {
        uid: job.uid,
        gid: job.gid,
        memory_bytes: Some(allocation.memory.bytes()),
        host_cpus: allocation.cpus.iter().filter_map(|cpu| node.host_cpus.get(cpu as usize).copied()).collect(),
        device_files: is_enforced.then(|| device_files::owned_by(allocation, &node.inventory)),
    })
}

impl Monitor {
    /// The error is the step's result, with the blame assigned.
    pub async fn start(&mut self, request: StartRequest) -> Result<(), StepResult> {
        metrics::LAUNCHES.count();
        let credentials = self.node.step_credentials(self.key, request.uid);
        let credentials = credentials.map_err(|cause| StepResult::unstarted(cause.to_string()))?;
        if self.is_main() {
            self.footing = Footing::of(&self.node.helper, &request);
        }
        if self.take_spare().await {
            return Ok(());
        }
        let started = tokio::select! {
            biased;
            started = self.node.helper.start(self.key, &request, &credentials) => started,
            fault = self.test_node_while_waiting() => {
                self.is_start_unanswered = true;
                return Err(unstarted_by_node(fault));
            }
        };
        let Err(error) = started else { return Ok(()) };
        metrics::REFUSALS.count();
        let result = match error {
            // The node is tested even so: a helper that cannot open the list of users knows none of them.
            helper::Error::Refused(cause) => StepResult::unstarted(cause),
            helper::Error::Failed(cause) | helper::Error::UnknownStep(cause) => unstarted_by_node(cause),
        };
        Err(self.assign_blame(result).await)
    }

    /// Returns only with a fault for which the start is to be given up.
    async fn test_node_while_waiting(&self) -> String {
        loop {
            sleep(SLOW_START).await;
            // The steps of a job that is under way wait out a helper that is away, as it is during a refresh.
            if let Some(fault) = self.node.launch_tests.find_fault().await
                && self.is_main()
            {
                return fault;
            }
        }
    }

    /// Settles whether a launch failure is the node's fault, which has then drained itself.
    pub async fn assign_blame(&self, result: StepResult) -> StepResult {
        if result.launch_failure.is_none() {
            return StepResult { is_nodes_fault: false, ..result };
        }
        let is_batch = self.key.step == StepId::BATCH;
        if is_batch && self.has_launched && !result.is_sending {
            // A job whose own inputs have filled the disk would otherwise drain one node after another.
            let _ = timeout(SLOW_START, self.node.helper.release(self.key)).await;
        }
        if result.lacks_room {
            self.node.launch_tests.require_room_for_inputs();
        }
        let is_confirmed = self.node.launch_tests.find_fault().await.is_some();
        let gets_another_try = is_batch && result.is_nodes_fault && self.key.attempt < UNCONFIRMED_REQUEUES;
        StepResult { is_nodes_fault: is_confirmed || gets_another_try, ..result }
    }
}
