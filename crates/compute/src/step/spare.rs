//! A `step` whose job has ended waits a moment for the next, which spares that a process and three cgroups.
//!
//! It serves only a job for which the helper would have started the very same: one with the same user, group, memory,
//! CPUs and devices. The helper gives it a new cgroup for the tasks, and so new counters.

use std::time::Duration;

use launch::ToStep;
use tokio::sync::oneshot;

use super::monitor::Monitor;
use crate::spares::Spare;

/// As long as any `step` has to exit once it is dismissed, so its user gains no time on the node.
const SPARE_TIME: Duration = Duration::from_secs(1);

impl Monitor {
    /// Says whether it now has a process.
    pub async fn take_spare(&mut self) -> bool {
        let Some(footing) = &self.footing else { return false };
        let Some(mut spare) = self.node.spares.take(|spare| spare.footing == *footing) else { return false };
        if let Err(error) = self.node.helper.pass_on(spare.key, self.key).await {
            tracing::debug!("cannot pass a step on: {error}");
            let _ = spare.give_back.send(spare.control);
            return false;
        }
        let succession = ToStep::Succeed(self.node.succession(self.key, footing.request.uid));
        self.control = spare.control.send(succession).then_some(spare.control);
        true
    }

    /// For a step that is over. Says whether its process has gone to another job, and so is not to be released.
    pub async fn offer_as_spare(&mut self) -> bool {
        if !self.may_stay || self.is_stuck {
            return false;
        }
        let Some(footing) = self.footing.take() else { return false };
        let Some(control) = self.control.take() else { return false };
        let key = self.key;
        let (give_back, mut given_back) = oneshot::channel();
        self.node.spares.offer(Spare { key, footing, control, give_back });
        self.control = match tokio::time::timeout(SPARE_TIME, &mut given_back).await {
            Ok(answer) => answer.ok(),
            Err(_) => match self.node.spares.take(|spare| spare.key == key) {
                Some(spare) => Some(spare.control),
                None => given_back.await.ok(),
            },
        };
        self.control.is_none()
    }
}
