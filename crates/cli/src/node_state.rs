//! A node's state, in the words that Slurm has for it.

use model::{MarkKind, Node, NodeState, NodeView, PowerState};

/// Ordered as `sinfo` sorts by state: by the flags first, in the order of these fields.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    Down,
    Idle,
    Allocated,
    Mixed,
}

impl State {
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

    /// `sinfo`'s `%t`: `mix`, `drng`, `down*`, `idle~`.
    pub fn short(self) -> String {
        self.marked(self.words().0)
    }

    /// `sinfo`'s `%T`: `mixed`, `draining`, `down*`.
    pub fn long(self) -> String {
        self.marked(self.words().1)
    }

    /// As `scontrol show node` has it: `IDLE+DRAIN+NOT_RESPONDING`.
    pub fn complete(self) -> String {
        self.flags().join("+")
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

    fn words(self) -> (&'static str, &'static str) {
        match self.base {
            _ if self.is_called_maint() => ("maint", "maint"),
            Base::Down => ("down", "down"),
            _ if self.drain && self.is_busy() => ("drng", "draining"),
            _ if self.drain => ("drain", "drained"),
            _ if self.fail && self.is_busy() => ("failg", "failing"),
            _ if self.fail => ("fail", "fail"),
            _ if self.completing => ("comp", "completing"),
            Base::Idle if self.reserved && self.mark().is_empty() => ("resv", "reserved"),
            Base::Idle => ("idle", "idle"),
            Base::Allocated => ("alloc", "allocated"),
            Base::Mixed => ("mix", "mixed"),
        }
    }

    /// Where there is more to say than that, maintenance is only a mark.
    fn is_called_maint(self) -> bool {
        self.maintenance && self.base == Base::Idle && !(self.drain || self.fail || self.completing)
    }

    fn mark(self) -> &'static str {
        match self.power {
            _ if self.maintenance && !self.is_called_maint() => "$",
            PowerState::PoweringUp => "#",
            PowerState::PoweringDown => "%",
            PowerState::Asleep => "~",
            PowerState::Awake if self.lost => "*",
            PowerState::Awake => "",
        }
    }

    fn marked(self, word: &str) -> String {
        [word, self.mark()].concat()
    }
}

/// The host and the port of its daemon.
pub fn address(node: &Node) -> (&str, u64) {
    let (own, port) = node.own_address();
    (node.overrides.address.as_deref().unwrap_or(own), port.parse().unwrap_or(0))
}

pub fn load_average(hundredths: u64) -> String {
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

#[cfg(test)]
mod tests {
    use model::{Mark, Time};

    use super::*;

    fn words(view: &NodeView) -> String {
        let state = State::of(view);
        format!("{} {} {}", state.short(), state.long(), state.complete())
    }

    #[test]
    fn a_node_with_a_fault_drains_until_its_jobs_are_gone() {
        let mut view = NodeView { state: NodeState::Mixed, ..NodeView::default() };
        assert_eq!(words(&view), "mix mixed MIXED");
        view.node.fault = Some(Mark::default());
        assert_eq!(words(&view), "drng draining MIXED+DRAIN");
        view.state = NodeState::Idle;
        assert_eq!(words(&view), "drain drained IDLE+DRAIN");
    }

    #[test]
    fn a_node_that_sleeps_has_its_own_mark_and_no_star() {
        let mut view = NodeView::default();
        view.node.lost = Some(Time(1));
        for (power, expected) in [
            (PowerState::PoweringDown, "idle% idle% IDLE+POWERING_DOWN"),
            (PowerState::Asleep, "idle~ idle~ IDLE+POWERED_DOWN"),
            (PowerState::PoweringUp, "idle# idle# IDLE+POWERING_UP"),
        ] {
            view.node.power.state = power;
            assert_eq!(words(&view), expected);
        }
    }

    #[test]
    fn a_reservation_names_an_idle_node_and_maintenance_marks_any_other() {
        let mut view = NodeView { reservation: Some("r".into()), ..NodeView::default() };
        assert_eq!(words(&view), "resv reserved IDLE+RESERVED");
        view.maintenance = true;
        assert_eq!(words(&view), "maint maint IDLE+MAINTENANCE+RESERVED");
        view.state = NodeState::Mixed;
        assert_eq!(words(&view), "mix$ mixed$ MIXED+MAINTENANCE+RESERVED");
    }

    #[test]
    fn a_lost_node_has_a_star() {
        let mut view = NodeView::default();
        view.node.lost = Some(Time(1));
        assert_eq!(words(&view), "idle* idle* IDLE+NOT_RESPONDING");
        view.node.mark = Some(Mark { kind: MarkKind::Down, ..Mark::default() });
        assert_eq!(words(&view), "down* down* DOWN+NOT_RESPONDING");
    }
}
