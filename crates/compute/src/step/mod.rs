//! One step on this node, from the helper's Start to its Release. Each has a task of its own, the monitor.
//!
//! `step` runs as the user, so nothing here depends on its good will: whatever it says or fails to say, the helper
//! kills last, and the cgroup's counters overrule its own.

mod finish;
mod monitor;
mod spare;
mod start;

use std::sync::Arc;

use launch::{Launch, StepKey};
use model::Uid;

use crate::inbox::{self, Inbox};
use crate::node::Node;
use monitor::{Monitor, Origin};

/// Starts the step's process, which then waits for [`inbox::Message::Launch`]. It is dismissed, killed if need be, and
/// released once the inbox that this returns is dropped.
pub fn start(node: Arc<Node>, key: StepKey, launch: &Launch) -> Inbox {
    let is_main = launch.job.spec.options.kind.main_step() == Some(key.step);
    let request = start::request(&node, launch);
    let (inbox, monitor) = register(node, key, launch.job.uid, Origin::Started { is_main });
    tokio::spawn(monitor.run(Some(request)));
    inbox
}

/// As [`start`], for a process that the helper already has.
pub fn take_over(node: Arc<Node>, key: StepKey, uid: Uid) -> Inbox {
    let (inbox, monitor) = register(node, key, uid, Origin::TakenOver);
    tokio::spawn(monitor.run(None));
    inbox
}

fn register(node: Arc<Node>, key: StepKey, uid: Uid, origin: Origin) -> (Inbox, Monitor) {
    let (inbox, orders) = inbox::channel();
    node.registry.add(key, uid, inbox.weak());
    (inbox, Monitor::new(node, key, orders, origin))
}
