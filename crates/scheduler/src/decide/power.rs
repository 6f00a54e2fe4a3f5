//! Powers idle nodes down, and wakes those that the queue needs.

use model::node_fact::Change;
use model::{Power, Time};

use super::Draft;

impl Draft<'_> {
    pub(super) fn power_done(&mut self, name: &str, since: Time, failure: Option<String>) {
        let Some(node) = self.state.node(name).filter(|node| node.power.since == since) else { return };
        self.record_node(name, Change::Powered(Power { is_done: true, failure, ..node.power.clone() }));
    }
}
