//! A leader that has lost most of its nodes may be the one that is cut off, so it lets a standby try.

use std::time::{Duration, Instant};

use scheduler::State;

use crate::clock::{Now, POLL_INTERVAL};

/// The nodes have a tenth of the node timeout to come back first, within these bounds. The least is above the time
/// after which a node gives up a silent link to the previous leader.
const SHORTEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub enum Handover {
    /// No standby can share the journal.
    Impossible,
    /// This controller has lately handed over in vain, so it stays until it has had the nodes again.
    Suspended,
    Ready,
    /// Most nodes are missing, and no more than `connected` have come since then.
    CutOff {
        since: Instant,
        connected: usize,
    },
}

impl Handover {
    pub fn is_due(&mut self, state: &State, connected_now: usize, now: Now) -> bool {
        match *self {
            Self::Impossible => {}
            _ if !state.has_lost_most_nodes() => *self = Self::Ready,
            Self::Suspended => {}
            _ if state.members().controllers.len() < 2 => {}
            Self::CutOff { since, connected } if connected_now <= connected => {
                let wait = Duration::from_secs(state.policy().node_timeout_seconds.into()) / 10;
                return now.since(since) >= wait.clamp(SHORTEST_WAIT, LONGEST_WAIT);
            }
            Self::Ready | Self::CutOff { .. } => *self = Self::CutOff { since: now.instant, connected: connected_now },
        }
        false
    }

    pub fn idle_time(&self) -> Duration {
        if matches!(self, Self::CutOff { .. }) { POLL_INTERVAL } else { Duration::MAX }
    }
}
