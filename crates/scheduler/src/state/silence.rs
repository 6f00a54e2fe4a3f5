//! When a silent node is given up. A controller that has lost most of its nodes at once suspects itself first.

use model::Time;

use super::State;

impl State {
    /// Of those that are awake and not down.
    pub fn has_lost_most_nodes(&self) -> bool {
        2 * self.hosts.silent().len() as u64 > self.hosts.expected()
    }

    /// One silent node is no sign of anything, even where it is the only one.
    pub(crate) fn is_in_doubt(&self, silent: usize) -> bool {
        silent > 1 && 2 * silent as u64 > self.hosts.expected()
    }

    /// When the first node is given up, if the controller suspects itself.
    pub fn doubts_until(&self) -> Option<Time> {
        let (due, _) = self.next_to_give_up()?;
        self.is_in_doubt(self.hosts.silent().len()).then_some(due)
    }

    pub(crate) fn next_to_give_up(&self) -> Option<(Time, &str)> {
        let (lost, name) = self.hosts.silent().first()?;
        let seconds = if self.is_in_doubt(self.hosts.silent().len()) {
            self.policy.doubt_seconds()
        } else {
            self.policy.node_timeout_seconds.into()
        };
        Some((lost.plus_seconds(seconds), name))
    }
}
