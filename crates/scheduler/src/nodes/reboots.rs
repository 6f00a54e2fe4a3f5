//! Where a node stands in a rolling reboot.

use model::{PowerState, RebootStage, Time};

use super::Host;

/// Ordered as they are seen to. The first three count against the limit of reboots at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// It has drained, or has passed its health check.
    Due,
    /// It must be back by then.
    Away(Time),
    /// For its jobs, its health check or an administrator.
    Waits,
    Idle,
    /// It has jobs, and may be drained.
    Busy,
}

impl Turn {
    /// Nothing for a node whose turn could not come now.
    pub fn of(host: &Host) -> Option<Self> {
        let node = &host.node;
        let reboot = node.reboot.as_ref()?;
        let is_at_hand = node.lost.is_none() && node.power.state == PowerState::Awake;
        Some(match reboot.stage {
            RebootStage::Requested if !is_at_hand => return None,
            RebootStage::Requested if host.jobs.is_empty() => Self::Idle,
            RebootStage::Requested if reboot.is_asap => Self::Busy,
            RebootStage::Requested => return None,
            RebootStage::Draining if is_at_hand && host.jobs.is_empty() => Self::Due,
            RebootStage::Issued => Self::Away(reboot.deadline),
            RebootStage::Checking if is_at_hand && node.fault.is_none() => Self::Due,
            RebootStage::Draining | RebootStage::Checking | RebootStage::Failed => Self::Waits,
        })
    }
}
