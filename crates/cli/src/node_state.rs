//! A node's state, in the words that Slurm has for it.

use model::{MarkKind, NodeState, NodeView};

/// Ordered as `sinfo` sorts by state: by the flags first, in the order of these fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    pub fail: bool,
    /// The controller has no link to it.
    pub lost: bool,
    pub completing: bool,
    pub drain: bool,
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
        let (fail, drain) = (marked(MarkKind::Fail), marked(MarkKind::Drain));
        Self { fail, lost: node.lost.is_some(), completing: view.completing, drain, base }
    }

    /// Whether some job is still there.
    pub fn is_busy(self) -> bool {
        self.base != Base::Down && (self.completing || self.base != Base::Idle)
    }

    /// Whether new jobs may start there.
    pub fn is_usable(self) -> bool {
        !(self.fail || self.lost || self.drain || self.base == Base::Down)
    }

    /// `sinfo`'s `%t`: `mix`, `drng`, `down*`.
    pub fn short(self) -> String {
        self.starred(self.words().0)
    }

    /// `sinfo`'s `%T`: `mixed`, `draining`, `down*`.
    pub fn long(self) -> String {
        self.starred(self.words().1)
    }

    /// As `scontrol show node` has it: `IDLE+DRAIN+NOT_RESPONDING`.
    pub fn complete(self) -> String {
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
            (self.lost, "NOT_RESPONDING"),
        ];
        flags.into_iter().filter(|(set, _)| *set).fold(base.to_owned(), |words, (_, flag)| words + "+" + flag)
    }

    fn words(self) -> (&'static str, &'static str) {
        match self.base {
            Base::Down => ("down", "down"),
            _ if self.drain && self.is_busy() => ("drng", "draining"),
            _ if self.drain => ("drain", "drained"),
            _ if self.fail && self.is_busy() => ("failg", "failing"),
            _ if self.fail => ("fail", "fail"),
            _ if self.completing => ("comp", "completing"),
            Base::Idle => ("idle", "idle"),
            Base::Allocated => ("alloc", "allocated"),
            Base::Mixed => ("mix", "mixed"),
        }
    }

    fn starred(self, word: &str) -> String {
        format!("{word}{}", if self.lost { "*" } else { "" })
    }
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
    fn a_lost_node_has_a_star() {
        let mut view = NodeView::default();
        view.node.lost = Some(Time(1));
        assert_eq!(words(&view), "idle* idle* IDLE+NOT_RESPONDING");
        view.node.mark = Some(Mark { kind: MarkKind::Down, ..Mark::default() });
        assert_eq!(words(&view), "down* down* DOWN+NOT_RESPONDING");
    }
}
