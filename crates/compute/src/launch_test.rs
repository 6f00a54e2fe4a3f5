//! Tells whether a failed launch was the node's fault, and keeps the node drained for as long as that lasts.
//!
//! What `step` says is the user's word, and a user can make the helper's start fail too. So a failure only prompts a
//! test: a launch that no user has a hand in. The node is at fault if that fails as well.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::condition::{Condition, SharedCondition};
use crate::helper::Helper;

/// A test takes milliseconds.
const TIMEOUT: Duration = Duration::from_secs(5);
/// Between tests, while the node is at fault.
const INTERVAL: Duration = Duration::from_secs(1);

struct TestResult {
    began: Instant,
    fault: Option<String>,
}

#[derive(Default)]
pub struct LaunchTests {
    requested: Notify,
    /// A job's inputs did not fit, so until the node passes it must have room for inputs too.
    needs_room_for_inputs: AtomicBool,
    last: watch::Sender<Option<TestResult>>,
}

impl LaunchTests {
    /// What keeps the node from launching anything, if something does. Those who ask together share a test.
    pub async fn find_fault(&self) -> Option<String> {
        let asked = Instant::now();
        self.requested.notify_one();
        self.wait_for(|result| result.fault.is_some() || result.began >= asked).await
    }

    /// Call it before [`LaunchTests::find_fault`].
    pub fn require_room_for_inputs(&self) {
        self.needs_room_for_inputs.store(true, Ordering::Relaxed);
    }

    pub async fn wait_until_passed(&self) {
        self.wait_for(|result| result.fault.is_none()).await;
    }

    async fn wait_for(&self, is_wanted: impl Fn(&TestResult) -> bool) -> Option<String> {
        let mut results = self.last.subscribe();
        let result = results.wait_for(|last| last.as_ref().is_some_and(&is_wanted)).await.ok()?;
        result.as_ref()?.fault.clone()
    }

    /// On each request, tests the node until it passes. Never returns.
    pub async fn run_on_request(&self, helper: &Helper, host_cpus: &[u32], condition: &SharedCondition) {
        loop {
            self.requested.notified().await;
            while !self.run_one(helper, host_cpus, condition).await {
                tokio::time::sleep(INTERVAL).await;
            }
        }
    }

    /// Says whether the node has passed.
    async fn run_one(&self, helper: &Helper, host_cpus: &[u32], condition: &SharedCondition) -> bool {
        let began = Instant::now();
        let with_inputs = self.needs_room_for_inputs.swap(false, Ordering::Relaxed);
        let fault = match timeout(TIMEOUT, helper.test_launch(host_cpus, with_inputs)).await {
            Ok(outcome) => outcome.err().map(|fault| fault.to_string()),
            Err(_) => Some(format!("the helper has not started a step within {} s", TIMEOUT.as_secs())),
        };
        let has_passed = fault.is_none();
        if with_inputs && !has_passed {
            self.require_room_for_inputs();
        }
        // The controller hears of the drain before it hears of the job, which it would otherwise send here again.
        condition.update(|condition| record_fault(condition, fault.as_deref()));
        self.last.send_replace(Some(TestResult { began, fault }));
        has_passed
    }
}

/// The first cause stands, as each change of the reason is a fact in the journal.
fn record_fault(condition: &mut Condition, fault: Option<&str>) {
    match (&condition.launch_fault, fault) {
        (None, Some(fault)) => {
            tracing::warn!("no job can be launched: {fault}");
            condition.launch_fault = Some(format!("Cannot launch jobs: {fault}"));
        }
        (Some(_), None) => {
            tracing::info!("jobs can be launched again");
            condition.launch_fault = None;
        }
        _ => {}
    }
}
