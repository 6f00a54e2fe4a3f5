//! The nodes that a running job has given up or lost, and those that took their place.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::{Money, NodeAllocation, Run, StepId, Time, limits};

/// A node that is no longer part of its job's allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormerNode {
    pub on_node: NodeAllocation,
    pub since: Time,
    pub until: Time,
    pub departure: Departure,
    /// The steps with `--auto-resume` that were stopped for its loss.
    pub interrupted: Vec<StepId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Departure {
    /// The job was shrunk.
    Released,
    /// It failed, and the job goes on without it.
    Lost,
    /// It failed, and the job waits for another.
    Vacant,
    Replaced(Successor),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Successor {
    pub node: String,
    pub since: Time,
}

/// Nodes leave a running job. It holds each of them until that is clear of its processes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodesLeft {
    pub nodes: Vec<FormerNode>,
    /// It no longer waits for the nodes that it has lost before.
    pub closes_vacancies: bool,
    /// From now on.
    pub rate: Option<Money>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeJoined {
    pub on_node: NodeAllocation,
    pub replaces: String,
    /// Among the job's nodes.
    pub position: u32,
    /// From now on.
    pub rate: Option<Money>,
}

/// What one attempt has had, and when.
#[derive(Clone, Copy, Default)]
pub struct NodeHistory<'a> {
    pub started: Time,
    pub present: &'a [NodeAllocation],
    /// In the order in which they left.
    pub former: &'a [FormerNode],
}

impl FormerNode {
    pub fn name(&self) -> &str {
        &self.on_node.node
    }

    pub fn has_failed(&self) -> bool {
        self.departure != Departure::Released
    }

    pub fn successor(&self) -> Option<&Successor> {
        match &self.departure {
            Departure::Replaced(successor) => Some(successor),
            _ => None,
        }
    }
}

impl<'a> NodeHistory<'a> {
    /// The lost nodes that have yet to be replaced.
    pub fn vacancies(self) -> impl Iterator<Item = &'a FormerNode> {
        self.former.iter().filter(|former| former.departure == Departure::Vacant)
    }

    /// When the job stops waiting for them.
    pub fn wait_ends(self) -> Option<Time> {
        Some(self.vacancies().next()?.until.plus_seconds(limits::REPLACEMENT_WAIT_SECONDS))
    }

    pub fn successors(self) -> impl Iterator<Item = &'a Successor> {
        self.former.iter().filter_map(FormerNode::successor)
    }

    /// When one of the present nodes became the job's.
    pub fn since(self, node: &str) -> Time {
        let joined = self.successors().filter(|successor| successor.node == node);
        joined.map(|successor| successor.since).max().unwrap_or(self.started)
    }

    /// The present node that stands for this one, after however many replacements.
    pub fn heir(self, node: &str) -> Option<&'a str> {
        let mut name = node;
        for former in self.former {
            if let Some(successor) = former.successor().filter(|_| former.name() == name) {
                name = &successor.node;
            }
        }
        self.present.iter().map(|on_node| on_node.node.as_str()).find(|present| *present == name)
    }

    /// Each node, with the time for which it was the job's. That of a present node has no end.
    pub fn tenures(self) -> impl Iterator<Item = (&'a NodeAllocation, Range<Time>)> {
        let present = self.present.iter().map(move |on_node| (on_node, self.since(&on_node.node)..Time::NEVER));
        present.chain(self.former.iter().map(|former| (&former.on_node, former.since..former.until)))
    }

    /// The moments at which nodes left or joined.
    pub fn resizes(self) -> BTreeSet<Time> {
        let joined = self.successors().map(|successor| successor.since);
        self.former.iter().map(|former| former.until).chain(joined).collect()
    }

    /// The nodes that it had until that moment.
    pub fn before(self, time: Time) -> Vec<NodeAllocation> {
        let had = |tenure: &Range<Time>| (tenure.start < time || tenure.start == self.started) && time <= tenure.end;
        let tenures = self.tenures().filter(|(_, tenure)| had(tenure));
        let mut nodes: Vec<NodeAllocation> = tenures.map(|(on_node, _)| on_node.clone()).collect();
        nodes.sort_by_key(|on_node| on_node.tasks.first());
        nodes
    }

    /// What the job has on a node, or had when that last left it.
    pub fn last_on(self, node: &str) -> Option<&'a NodeAllocation> {
        let former = self.former.iter().rev().map(|former| &former.on_node);
        self.present.iter().chain(former).find(|on_node| on_node.node == node)
    }
}

impl Run {
    pub fn node_history(&self) -> NodeHistory<'_> {
        NodeHistory { started: self.clock.started, present: &self.allocation.nodes, former: &self.former_nodes }
    }

    pub(crate) fn let_go(&mut self, left: &NodesLeft) {
        for former in &mut self.former_nodes {
            if left.closes_vacancies && former.departure == Departure::Vacant {
                former.departure = Departure::Lost;
            }
        }
        let names: BTreeSet<&str> = left.nodes.iter().map(FormerNode::name).collect();
        self.allocation.nodes.change(|nodes| nodes.retain(|on_node| !names.contains(on_node.node.as_str())));
        self.former_nodes.extend_from_slice(&left.nodes);
        self.rate = left.rate;
    }

    pub(crate) fn take_in(&mut self, joined: &NodeJoined, at: Time) {
        let node = &joined.on_node.node;
        let is_replaced =
            |former: &&mut FormerNode| former.departure == Departure::Vacant && former.name() == joined.replaces;
        if let Some(former) = self.former_nodes.iter_mut().find(is_replaced) {
            former.departure = Departure::Replaced(Successor { node: node.clone(), since: at });
        }
        let position = self.allocation.nodes.len().min(joined.position as usize);
        self.allocation.nodes.change(|nodes| nodes.insert(position, joined.on_node.clone()));
        self.holding.push(node.clone());
        self.rate = joined.rate;
    }
}
