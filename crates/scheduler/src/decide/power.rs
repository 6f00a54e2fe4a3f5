//! Powers idle nodes down, and brings them back. The planning cycle chooses which to wake.
//!
//! A node leaves scheduling in the same fact that begins its power-down, and only the commit of that fact lets the
//! controller run anything, so no job can be sent to a node that is on its way down.

use model::{Node, NodeChange, Policy, Power, PowerState, Refusal, RefusalKind, Text, Time, Urgency, limits};

use super::Draft;
use crate::cycle::Cycle;

/// The most nodes that one decision follows the clock for.
const SLICE: usize = 256;
/// A node that did not wake is left alone for this long, and twice as long each time, up to an hour.
const RETRY_SECONDS: u64 = 60;
const LONGEST_RETRY_SECONDS: u64 = 3600;

impl Draft<'_> {
    fn enter(&mut self, node: &Node, state: PowerState) {
        let power = Power { state, since: self.now, ..Power::default() };
        // Until it has woken, what went wrong before is worth telling.
        let power = match state {
            PowerState::Awake | PowerState::PoweringDown => power,
            _ => Power { failure: node.power.failure.clone(), failed_wakes: node.power.failed_wakes, ..power },
        };
        self.record_node(&node.name, NodeChange::Powered(power));
    }

    pub(super) fn wake(&mut self, node: &Node) {
        let has_means = self.state.policy.power.has_resume_program || node.spec.wake_address.is_some();
        self.enter(node, if has_means || node.lost.is_some() { PowerState::PoweringUp } else { PowerState::Awake });
    }

    fn fail_to_wake(&mut self, node: &Node, failure: String) {
        let now = self.now;
        let failed_wakes = node.power.failed_wakes.saturating_add(1);
        let pause = (RETRY_SECONDS << node.power.failed_wakes.min(8)).min(LONGEST_RETRY_SECONDS);
        let failure = Some(failure);
        let retry_at = Some(now.plus_seconds(pause));
        let power = Power {
            state: PowerState::Asleep,
            since: now,
            is_done: true,
            failure,
            failed_wakes,
            retry_at,
            order: None,
        };
        self.record_node(&node.name, NodeChange::Powered(power));
    }

    /// After it has registered. One that is on its way down may still be heard from.
    pub(super) fn find_awake(&mut self, name: &str) {
        let is_back = |node: &&Node| matches!(node.power.state, PowerState::Asleep | PowerState::PoweringUp);
        if let Some(node) = self.state.node(name).filter(is_back) {
            self.enter(node, PowerState::Awake);
        }
    }

    pub(super) fn power_done(&mut self, name: &str, since: Time, failure: Option<String>) {
        let Some(node) = self.state.node(name).filter(|node| node.power.since == since && !node.power.is_done) else {
            return;
        };
        let failure = failure.map(|failure| Text::from(failure).clipped(limits::NAME_BYTES).to_string());
        match (node.power.state, failure) {
            (PowerState::PoweringUp, Some(failure)) => self.fail_to_wake(node, failure),
            (PowerState::PoweringUp, None) if node.lost.is_none() => self.enter(node, PowerState::Awake),
            (PowerState::PoweringDown, failure @ Some(_)) if node.lost.is_none() => {
                self.record_node(name, NodeChange::Powered(Power { since: self.now, failure, ..Power::default() }))
            }
            (PowerState::PoweringDown | PowerState::PoweringUp, _) => {
                self.record_node(name, NodeChange::Powered(Power { is_done: true, ..node.power.clone() }))
            }
            (PowerState::Awake | PowerState::Asleep, _) => {}
        }
    }

    pub(super) fn follow_power(&mut self) {
        let state = self.state;
        let now = self.now;
        let cycle = std::cell::LazyCell::new(|| Cycle::for_soon(state, now));
        for (_, node) in state.hosts.power_timers().take_while(|(time, _)| *time <= now).take(SLICE) {
            match node.power.state {
                PowerState::Awake => {
                    // A job that waits for other nodes to wake must not lose this one meanwhile.
                    let is_needed = node.power.order.is_none() && !state.queue.is_empty() && cycle.has_used(&node.name);
                    self.enter(node, if is_needed { PowerState::Awake } else { PowerState::PoweringDown });
                }
                PowerState::PoweringDown => self.enter(node, PowerState::Asleep),
                PowerState::Asleep => {
                    self.record_node(&node.name, NodeChange::Powered(Power { retry_at: None, ..node.power.clone() }))
                }
                PowerState::PoweringUp => self
                    .fail_to_wake(node, format!("it was not back after {} s", state.hosts.resume_seconds(&node.name))),
            }
        }
    }

    pub(super) fn order_power(&mut self, node: &Node, wanted: PowerState, urgency: Urgency) -> Result<(), Refusal> {
        let refuse = |why: &str| Err(RefusalKind::InvalidNodeState.because(format!("{} {why}", node.name)));
        match (wanted, node.power.state) {
            (PowerState::PoweringDown | PowerState::Asleep, PowerState::Awake | PowerState::PoweringUp) => {
                if !self.state.hosts.can_sleep(node) {
                    return refuse("cannot be powered down and woken; set power.suspend-program");
                }
                if self.state.jobs_on(&node.name).next().is_none() && node.reboot_mark().is_none() {
                    self.enter(node, PowerState::PoweringDown);
                } else {
                    let order = Some(urgency);
                    self.record_node(&node.name, NodeChange::Powered(Power { order, ..node.power.clone() }));
                }
            }
            (PowerState::PoweringUp | PowerState::Awake, PowerState::Awake) if node.power.order.is_some() => {
                self.record_node(&node.name, NodeChange::Powered(Power { order: None, ..node.power.clone() }));
            }
            (PowerState::PoweringUp | PowerState::Awake, PowerState::Asleep) => self.wake(node),
            (PowerState::PoweringUp | PowerState::Awake, PowerState::PoweringDown) => {
                return refuse("is still powering down");
            }
            _ => {}
        }
        Ok(())
    }

    /// POWER_DOWN_FORCE. A node that powers itself down does so only once its jobs' processes are gone.
    pub(super) fn take_from_jobs(&mut self, names: &[&str]) {
        let is_waited_for =
            |name: &&str| self.state.node(name).is_some_and(|it| it.spec.can_sleep && it.lost.is_none());
        let unheard: Vec<&str> = names.iter().copied().filter(|name| !is_waited_for(name)).collect();
        self.end_jobs_on(names, &unheard, "was powered down by an administrator");
    }

    /// A pool's nodes are known, as asleep, before they have ever joined.
    pub(super) fn stock_pools(&mut self, policy: &Policy) {
        let mut seen = std::collections::BTreeSet::new();
        let all = policy.power.pools.iter().flat_map(|pool| pool.nodes.iter().map(|name| (name, &pool.spec)));
        for (name, spec) in all.filter(|(name, _)| seen.insert(*name)) {
            let known = self.state.node(name);
            let has_joined = |node: &Node| !node.spec.address.is_empty() || node.power.state == PowerState::Awake;
            if known.is_none_or(|node| !has_joined(node) && node.spec != *spec) {
                self.record_node(name, NodeChange::Registered(Box::new(spec.clone())));
                self.record_node(name, NodeChange::Lost(self.now));
            }
            if known.is_none() {
                self.record_node(
                    name,
                    NodeChange::Powered(Power { state: PowerState::Asleep, since: self.now, ..Power::default() }),
                );
            }
        }
    }
}
