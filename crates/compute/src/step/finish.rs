//! The end of a step: the last kill, the report of its result, and its release.

use std::time::Duration;

use backon::Retryable;
use launch::ToStep;
use model::{RefusalKind, StepResult};
use tokio::time::{Instant, sleep, timeout};

use super::monitor::{Monitor, Origin};
use crate::control::Control;
use crate::event::Event;
use crate::helper::{self, Counters, KillScope};
use crate::inbox::{Message, Order};
use crate::{clock, stuck};

/// How long `step` has to exit once it is dismissed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// While `step` sends outputs, how often the helper is asked whether it still lives.
const SENDING_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The most that is kept of `step`'s account of a failure.
const FAILURE_BYTES: usize = 8 << 10;

impl Monitor {
    /// Kills whatever is left, and corrects the result by the cgroup's counters.
    pub async fn kill_and_measure(&mut self, result: StepResult, scope: KillScope) -> StepResult {
        let counters = self.kill(scope).await;
        StepResult {
            out_of_memory: result.out_of_memory || counters.has_oom_kills(),
            usage: counters.overrule(result.usage),
            launch_failure: result.launch_failure.map(|text| text.clipped(FAILURE_BYTES)),
            lost: result.lost.map(|text| text.clipped(FAILURE_BYTES)),
            exit: result.exit,
            is_sending: result.is_sending,
            is_nodes_fault: result.is_nodes_fault,
            lacks_room: result.lacks_room,
            ended: Some(result.ended.unwrap_or_else(clock::now)),
        }
    }

    /// Returns when nothing is left, or when the node has been drained for what is. The step's result is then reported,
    /// so that the job can leave its other nodes, but what it holds here is given to no other job.
    async fn kill(&mut self, scope: KillScope) -> Counters {
        let since = Instant::now();
        loop {
            let counters = self.node.helper.kill(self.key, scope).await;
            let has_survivors = counters.has_tasks() || (scope == KillScope::TasksAndStep && counters.is_alive());
            if !has_survivors {
                return counters;
            }
            if since.elapsed() >= self.node.unkillable_after {
                self.report_stuck(&counters).await;
                return counters;
            }
        }
    }

    async fn report_stuck(&mut self, counters: &Counters) {
        let pid = match counters.first_task_pid() {
            None if counters.is_alive() => self.node.helper.pid(self.key).await,
            task => task,
        };
        let reason = stuck::reason(self.key, pid);
        tracing::warn!("{reason}");
        self.is_stuck = true;
        self.node.events.send(Event::Stuck(self.key, Some(reason))).await;
    }

    pub async fn report(&self, result: &StepResult) {
        if let Some(cause) = &result.launch_failure {
            // Once it has its launch, `step` itself tells the user what it could not do.
            if !self.has_launched {
                tracing::warn!(job = %self.key.job, step = %self.key.step, "cannot start: {cause}");
            }
            self.node.registry.note_unstarted(self.key.job_key(), Some(self.key.step), cause.to_string());
        }
        self.node.events.send(Event::StepEnded(self.key, result.clone())).await;
    }

    /// `step` keeps its result until the controller has recorded it, in case this daemon dies first.
    pub async fn wait_for_dismissal(&mut self, mut result: StepResult) {
        let refusal = self.node.registry.listing.borrow().refusal(self.key);
        let refusal = refusal.unwrap_or_else(|| RefusalKind::AlreadyDone.into());
        // Each `srun` that waits asks again.
        self.waiting_streams.clear();
        loop {
            let order = tokio::select! {
                order = self.orders.next() => order,
                // One that dies while it sends its outputs must not keep the job on the node.
                () = sleep(SENDING_CHECK_INTERVAL), if result.is_sending => {
                    if !self.is_alive().await {
                        result.is_sending = false;
                        self.node.events.send(Event::StepEnded(self.key, result.clone())).await;
                    }
                    continue;
                }
            };
            match order {
                Order::Dismissed => return,
                Order::Message(Message::Connected { stream, .. }) => {
                    self.control = Some(Control::new(stream));
                    self.may_stay = false;
                }
                Order::Message(Message::Stream(answer)) => _ = answer.send(Err(refusal.clone())),
                Order::Message(Message::Sample(id)) => self.node.events.send(Event::Sampled(self.key, id, None)).await,
                Order::Message(_) | Order::StateChanged => {}
            }
        }
    }

    /// Dismisses `step`, and has the helper remove its cgroup and folder.
    pub async fn release(mut self) {
        self.send(ToStep::Dismiss);
        if self.control.is_some() {
            let hung_up = async { while Control::next(&mut self.control).await.is_some() {} };
            let _ = timeout(EXIT_TIMEOUT, hung_up).await;
        }
        if self.is_start_unanswered {
            // Or the release could overtake the start.
            self.node.launch_tests.wait_until_passed().await;
        }
        self.wait_until_released().await;
        if self.is_stuck || self.origin == Origin::TakenOver {
            self.node.events.send(Event::Stuck(self.key, None)).await;
        }
    }

    /// If that takes too long, the node is drained meanwhile.
    async fn wait_until_released(&mut self) {
        let node = self.node.clone();
        let key = self.key;
        let release = || node.helper.release(key);
        let since = Instant::now();
        let has_nothing_to_report = |_: &helper::Error| self.is_stuck || since.elapsed() < node.unkillable_after;
        let released = release.retry(helper::RETRY_FOR_EVER).sleep(sleep).when(has_nothing_to_report).await;
        let Err(cause) = released else { return };
        tracing::warn!(job = %key.job, step = %key.step, "cannot release: {cause}");
        let counters = node.helper.measure(key).await;
        self.report_stuck(&counters).await;
        sleep(helper::RETRY_INTERVAL).await;
        let _ = release.retry(helper::RETRY_FOR_EVER).sleep(sleep).await;
    }
}
