//! A node's state, in the words that Slurm has for it.

use api::nodes::{Base, RebootFlag, State};
use model::PowerState;

pub trait StateText {
    /// `sinfo`'s `%t`: `mix`, `drng`, `down*`, `idle~`.
    fn short(self) -> String;

    /// `sinfo`'s `%T`: `mixed`, `draining`, `down*`.
    fn long(self) -> String;

    /// As `scontrol show node` has it: `IDLE+DRAIN+NOT_RESPONDING`.
    fn complete(self) -> String;
}

impl StateText for State {
    fn short(self) -> String {
        [words(self).0, mark(self)].concat()
    }

    fn long(self) -> String {
        [words(self).1, mark(self)].concat()
    }

    fn complete(self) -> String {
        self.flags().join("+")
    }
}

fn words(state: State) -> (&'static str, &'static str) {
    match state.base {
        _ if is_called_maint(state) => ("maint", "maint"),
        Base::Future => ("futr", "future"),
        _ if state.reboot.is_some() && !state.is_busy() => ("boot", "reboot"),
        Base::Down => ("down", "down"),
        _ if state.drain && state.is_busy() => ("drng", "draining"),
        _ if state.drain => ("drain", "drained"),
        _ if state.fail && state.is_busy() => ("failg", "failing"),
        _ if state.fail => ("fail", "fail"),
        _ if state.completing => ("comp", "completing"),
        Base::Idle if state.reserved && mark(state).is_empty() => ("resv", "reserved"),
        Base::Idle => ("idle", "idle"),
        Base::Allocated => ("alloc", "allocated"),
        Base::Mixed => ("mix", "mixed"),
    }
}

/// Where there is more to say than that, maintenance is only a mark.
fn is_called_maint(state: State) -> bool {
    state.maintenance && state.base == Base::Idle && !(state.drain || state.fail || state.completing)
}

fn mark(state: State) -> &'static str {
    match state.power {
        _ if state.maintenance && !is_called_maint(state) => "$",
        _ if state.reboot == Some(RebootFlag::Issued) => "^",
        _ if state.reboot.is_some() && state.is_busy() => "@",
        _ if state.awaits_power_down => "!",
        PowerState::PoweringUp => "#",
        PowerState::PoweringDown => "%",
        PowerState::Asleep => "~",
        PowerState::Awake if state.lost => "*",
        PowerState::Awake => "",
    }
}

pub fn load_average(hundredths: u64) -> String {
    format!("{}.{:02}", hundredths / 100, hundredths % 100)
}

#[cfg(test)]
mod tests {
    use model::{Mark, MarkKind, NodeState, NodeView, Time};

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
