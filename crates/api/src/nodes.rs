//! What follows from a node's view: its state with its flags, its address and what is in use.

use model::{MarkKind, Megabytes, Node, NodeState, NodeView, PowerState, RebootStage, Tres};

/// A node's state. Ordered as `sinfo` sorts by state: by the flags first, in the order of these fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    pub maintenance: bool,
    pub reboot: Option<RebootFlag>,
    pub power: PowerState,
    /// It is to be powered down once its jobs have ended.
    pub awaits_power_down: bool,
    pub fail: bool,
    /// The controller has no link to it, though it is meant to be awake.
    pub lost: bool,
    pub completing: bool,
    pub drain: bool,
    pub reserved: bool,
    pub base: Base,
    pub cloud: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RebootFlag {
    Requested,
    Issued,
}

/// A state without its flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    Down,
    Idle,
    Allocated,
    Mixed,
    Future,
}

impl State {
    /// With the marks that an administrator or a fault has left on it.
    pub fn of(view: &NodeView) -> Self {
        let node = &view.node;
        let marked = |kind| {
            [node.mark.as_ref(), node.fault.as_ref(), node.reboot_mark()]
                .into_iter()
                .flatten()
                .any(|mark| mark.kind == kind)
        };
        let reboot = node.reboot.as_ref().and_then(|reboot| match reboot.stage {
            RebootStage::Requested | RebootStage::Draining => Some(RebootFlag::Requested),
            RebootStage::Issued => Some(RebootFlag::Issued),
            RebootStage::Checking | RebootStage::Failed => None,
        });
        let base = match view.state {
            _ if node.is_future() => Base::Future,
            _ if marked(MarkKind::Down) || reboot == Some(RebootFlag::Issued) => Base::Down,
            NodeState::Down => Base::Down,
            NodeState::Idle => Base::Idle,
            NodeState::Allocated => Base::Allocated,
            NodeState::Mixed => Base::Mixed,
        };
        Self {
            maintenance: view.maintenance,
            reboot,
            power: node.power.state,
            awaits_power_down: node.power.order.is_some(),
            fail: marked(MarkKind::Fail),
            lost: node.lost.is_some() && node.power.state == PowerState::Awake,
            completing: view.completing,
            drain: marked(MarkKind::Drain) || node.drains_to_power_down(),
            reserved: view.reservation.is_some(),
            base,
            cloud: view.is_cloud,
        }
    }

    /// Whether some job is still there.
    pub fn is_busy(self) -> bool {
        !matches!(self.base, Base::Down | Base::Future) && (self.completing || self.base != Base::Idle)
    }

    /// Whether new jobs may start there.
    pub fn is_usable(self) -> bool {
        !(self.fail || self.lost || self.drain || matches!(self.base, Base::Down | Base::Future))
    }

    /// The base, and then its flags.
    pub fn flags(self) -> Vec<&'static str> {
        let base = match self.base {
            Base::Down => "DOWN",
            Base::Idle => "IDLE",
            Base::Allocated => "ALLOCATED",
            Base::Mixed => "MIXED",
            Base::Future => "FUTURE",
        };
        let flags = [
            (self.cloud, "CLOUD"),
            (self.completing, "COMPLETING"),
            (self.drain, "DRAIN"),
            (self.fail, "FAIL"),
            (self.maintenance, "MAINTENANCE"),
            (self.awaits_power_down, "POWER_DOWN"),
            (self.power != PowerState::Awake, self.power.name()),
            (self.reboot == Some(RebootFlag::Requested), "REBOOT_REQUESTED"),
            (self.reboot == Some(RebootFlag::Issued), "REBOOT_ISSUED"),
            (self.reserved, "RESERVED"),
            (self.lost, "NOT_RESPONDING"),
        ];
        [base].into_iter().chain(flags.into_iter().filter(|(set, _)| *set).map(|(_, flag)| flag)).collect()
    }
}

/// The host and the port of its daemon.
pub fn address(node: &Node) -> (&str, u64) {
    let (own, port) = node.own_address();
    (node.overrides.address.as_deref().unwrap_or(own), port.parse().unwrap_or(0))
}

/// A node's `AllocTRES`.
pub fn tres_in_use(view: &NodeView) -> Tres {
    Tres::in_use(view.allocated_cpus, view.allocated_memory, &view.allocated_gres)
}

/// The memory and CPUs of the node that has the least memory for each CPU.
pub fn leanest(nodes: &[NodeView]) -> (Megabytes, u32) {
    let inventories = nodes.iter().map(|view| &view.node.spec.inventory);
    let sizes = inventories.map(|inventory| (inventory.effective_memory(), inventory.effective_cpus()));
    sizes.min_by_key(|(memory, cpus)| memory.0 / u64::from(*cpus).max(1)).unwrap_or_default()
}
