//! What follows from a node's view: its state with its flags, its address and what is in use.

use model::{MarkKind, Megabytes, Node, NodeState, NodeView, PowerState, Tres};

/// A node's state. Ordered as `sinfo` sorts by state: by the flags first, in the order of these fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    pub maintenance: bool,
    pub power: PowerState,
    pub fail: bool,
    /// The controller has no link to it, though it is meant to be awake.
    pub lost: bool,
    pub completing: bool,
    pub drain: bool,
    pub reserved: bool,
    pub base: Base,
}

/// A state without its flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    Down,
    Idle,
    Allocated,
    Mixed,
}

impl State {
    /// With the marks that an administrator or a fault has left on it.
    pub fn of(view: &NodeView) -> Self {
        let node = &view.node;
        let marked = |kind| [&node.mark, &node.fault].into_iter().flatten().any(|mark| mark.kind == kind);
        let base = match view.state {
            _ if marked(MarkKind::Down) => Base::Down,
            NodeState::Down => Base::Down,
            NodeState::Idle => Base::Idle,
            NodeState::Allocated => Base::Allocated,
            NodeState::Mixed => Base::Mixed,
        };
        let fail = marked(MarkKind::Fail);
        let drain = marked(MarkKind::Drain);
        let power = node.power.state;
        let reserved = view.reservation.is_some();
        let lost = node.lost.is_some() && power == PowerState::Awake;
        Self { maintenance: view.maintenance, power, fail, lost, completing: view.completing, drain, reserved, base }
    }

    /// Whether some job is still there.
    pub fn is_busy(self) -> bool {
        self.base != Base::Down && (self.completing || self.base != Base::Idle)
    }

    /// Whether new jobs may start there.
    pub fn is_usable(self) -> bool {
        !(self.fail || self.lost || self.drain || self.base == Base::Down)
    }

    /// The base, and then its flags.
    pub fn flags(self) -> Vec<&'static str> {
        let base = match self.base {
            Base::Down => "DOWN",
            Base::Idle => "IDLE",
            Base::Allocated => "ALLOCATED",
            Base::Mixed => "MIXED",
        };
        let flags = [
            (self.completing, "COMPLETING"),
            (self.drain, "DRAIN"),
            (self.fail, "FAIL"),
            (self.maintenance, "MAINTENANCE"),
            (self.power != PowerState::Awake, self.power.name()),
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
