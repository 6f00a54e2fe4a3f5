//! Tells whether a failed launch was the node's fault, and keeps the node drained for as long as that lasts.
//!
//! What `step` says is the user's word, and a user can make the helper's start fail too. So a failure only prompts a
//! trial: a launch that no user has a hand in. The node is at fault if that fails as well.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

use crate::Node;

/// A trial takes milliseconds.
const PATIENCE: Duration = Duration::from_secs(5);
/// Between trials, while the node is at fault.
const PAUSE: Duration = Duration::from_secs(1);

struct Verdict {
    began: Instant,
    fault: Option<String>,
}

#[derive(Default)]
pub struct Trials {
    wanted: Notify,
    /// A job's inputs did not fit, so until the node passes it must have room for inputs too.
    for_inputs: AtomicBool,
    last: watch::Sender<Option<Verdict>>,
}

impl Trials {
    /// What keeps the node from launching anything, if something does. Those who ask together share a trial.
    pub async fn find_fault(&self) -> Option<String> {
        let asked = Instant::now();
        self.wanted.notify_one();
        self.await_verdict(|verdict| verdict.fault.is_some() || verdict.began >= asked).await
    }

    /// Before [`Trials::find_fault`].
    pub fn suspect_room(&self) {
        self.for_inputs.store(true, Ordering::Relaxed);
    }

    pub async fn until_sound(&self) {
        self.await_verdict(|verdict| verdict.fault.is_none()).await;
    }

    async fn await_verdict(&self, will_do: impl Fn(&Verdict) -> bool) -> Option<String> {
        let mut verdicts = self.last.subscribe();
        let verdict = verdicts.wait_for(|last| last.as_ref().is_some_and(&will_do)).await.ok()?;
        verdict.as_ref()?.fault.clone()
    }
}

pub async fn hold_on_request(node: Arc<Node>) {
    loop {
        node.trials.wanted.notified().await;
        while !hold(&node).await {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Whether the node has passed.
async fn hold(node: &Node) -> bool {
    let began = Instant::now();
    let for_inputs = node.trials.for_inputs.swap(false, Ordering::Relaxed);
    let fault = match timeout(PATIENCE, node.helper.trial(&node.host_cpus, for_inputs)).await {
        Ok(outcome) => outcome.err(),
        Err(_) => Some(format!("the helper has not started a step within {} s", PATIENCE.as_secs())),
    };
    let has_passed = fault.is_none();
    if for_inputs && !has_passed {
        node.trials.suspect_room();
    }
    // The controller hears of the drain before it hears of the job, which it would otherwise send here again.
    node.change_condition(|condition| match (&condition.launch_fault, &fault) {
        (None, Some(fault)) => {
            tracing::warn!("no job can be launched: {fault}");
            condition.launch_fault = Some(format!("Cannot launch jobs: {fault}"));
        }
        (Some(_), None) => {
            tracing::info!("jobs can be launched again");
            condition.launch_fault = None;
        }
        // The first cause stands, as each change of the reason is a fact in the journal.
        _ => {}
    });
    node.trials.last.send_replace(Some(Verdict { began, fault }));
    has_passed
}
