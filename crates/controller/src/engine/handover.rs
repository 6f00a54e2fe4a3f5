//! A leader that has lost most of its nodes may be the one that is cut off, so it lets a standby try.

use std::time::{Duration, Instant};

use super::Engine;

/// How long the nodes have to come back first: a tenth of the node timeout, within these bounds. The least is above
/// the time after which a node gives up a silent link to the leader before.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(30));

pub struct Handover {
    /// Not so where no standby can share the journal.
    pub is_possible: bool,
    /// This controller has lately handed over in vain, so it stays until it has had the nodes again.
    pub is_last_resort: bool,
    /// Since when no more nodes have come, and how many were connected then.
    pub cut_off: Option<(Instant, usize)>,
}

impl Engine {
    pub(super) fn should_hand_over(&mut self) -> bool {
        let state = self.ledger.state();
        let handover = &mut self.handover;
        if !state.has_lost_most_nodes() {
            (handover.is_last_resort, handover.cut_off) = (false, None);
            return false;
        }
        if !handover.is_possible || handover.is_last_resort || state.members().controllers.len() < 2 {
            return false;
        }
        let connected = self.nodes.len();
        handover.cut_off.take_if(|(_, before)| connected > *before);
        let (since, _) = handover.cut_off.get_or_insert((Instant::now(), connected));
        let patience = Duration::from_secs(self.policy.node_timeout_seconds.into()) / 10;
        since.elapsed() >= patience.clamp(PATIENCE.0, PATIENCE.1)
    }
}
