//! Nodes coming and going, and administrators' orders about them.

use model::grammar::hostlist;
use model::node_fact::Change;
use model::{
    Caller, Ending, Hold, JobKind, JobState, Mark, MarkChange, MarkKind, Node, NodeFact, NodeOrder, NodeOverrides,
    NodeSpec, Reason, Refusal, RefusalKind, Text, Uid, fact::Event, limits,
};

use super::Draft;

impl Draft<'_> {
    fn record_node(&mut self, name: &str, change: Change) {
        self.record(Event::Node(NodeFact { name: name.to_owned(), change: Some(change) }));
    }

    fn mark(&self, kind: MarkKind, reason: Text, by: Option<Uid>) -> MarkChange {
        MarkChange { mark: Some(Mark { kind, reason: reason.clipped(limits::NAME_BYTES), at: self.now, by }) }
    }

    pub(super) fn register(&mut self, name: &str, spec: NodeSpec, fault: Option<String>) -> Result<(), Refusal> {
        let devices = spec.gres.iter().map(|gres| u64::from(gres.count)).sum::<u64>();
        if !hostlist::is_node_name(name) {
            return Err(RefusalKind::InvalidNode.because(name));
        }
        if !(1..=limits::NODE_UNITS).contains(&spec.cpus) || devices > limits::NODE_UNITS.into() {
            let (cpus, limit) = (spec.cpus, limits::NODE_UNITS);
            return Err(RefusalKind::Limit
                .because(format!("{name} has {cpus} CPUs and {devices} devices; the limit is {limit} of each")));
        }
        let known = self.state.node(name);
        // A node that cannot reach its helper cannot tell its incarnation, and has not shown that anything is lost.
        let incarnation =
            known.filter(|_| spec.incarnation.is_empty()).map_or(&spec.incarnation, |node| &node.spec.incarnation);
        let spec = NodeSpec { incarnation: incarnation.clone(), ..spec };
        if known.is_some_and(|node| node.spec.incarnation != spec.incarnation) {
            self.evict(&[name], "was restarted while the job ran");
        }
        self.record_node(name, Change::Registered(spec));
        if known.and_then(|node| node.mark.as_ref()).is_some_and(|mark| mark.by.is_none()) {
            self.record_node(name, Change::Marked(MarkChange::default()));
        }
        self.fault(name, fault);
        Ok(())
    }

    pub(super) fn lose(&mut self, name: &str) {
        if self.state.node(name).is_some() {
            self.record_node(name, Change::Lost(self.now));
        }
    }

    pub(super) fn fault(&mut self, name: &str, reason: Option<String>) {
        let change = reason.map_or_else(MarkChange::default, |reason| self.mark(MarkKind::Drain, reason.into(), None));
        let before = self.state.node(name).and_then(|node| node.fault.as_ref());
        if before.map(|mark| &mark.reason) != change.mark.as_ref().map(|mark| &mark.reason) {
            self.record_node(name, Change::Faulted(change));
        }
    }

    /// The node has been silent for too long.
    pub(super) fn give_up(&mut self, node: &Node) {
        // An administrator's reason stays, and with it the rule that only an administrator brings the node back.
        let (reason, by) =
            node.mark.as_ref().map_or(("Not responding".into(), None), |mark| (mark.reason.clone(), mark.by));
        self.record_node(&node.name, Change::Marked(self.mark(MarkKind::Down, reason, by)));
        self.evict(&[&node.name], &format!("was silent for {} s", self.state.policy.node_timeout_seconds));
    }

    /// Requeues or ends every job on the nodes, and does not wait for their word.
    fn evict(&mut self, nodes: &[&str], what_happened: &str) {
        let state = self.state;
        let jobs: std::collections::BTreeMap<_, _> =
            nodes.iter().flat_map(|node| state.jobs_on(node).map(move |job| (job.id, (job, *node)))).collect();
        for (job, node) in jobs.into_values() {
            let mut course = self.course(job);
            course.end(Ending {
                reason: Reason::NodeDown,
                detail: Some(format!("node {node} {what_happened}").into()),
                requeue: (job.spec.kind == JobKind::Batch && job.spec.requeue()).then_some(Hold::None),
                ..course.ending(JobState::NodeFail)
            });
            nodes.iter().for_each(|node| course.clear(node));
        }
    }

    pub(super) fn order_nodes(&mut self, caller: &Caller, order: &NodeOrder) -> Result<(), Refusal> {
        if !self.state.policy.is_administrator(caller.uid) {
            return Err(RefusalKind::AccessDenied.because("only an administrator may change a node"));
        }
        let reason = order.reason.clone().filter(|reason| !reason.is_empty());
        if let (Some(kind), None) = (order.mark, &reason) {
            return Err(RefusalKind::InvalidNodeState.because(format!("State={kind} needs a Reason=")));
        }
        let names: std::collections::BTreeSet<&str> = order.nodes.iter().map(String::as_str).collect();
        for name in &names {
            let node = self
                .state
                .node(name)
                .ok_or_else(|| RefusalKind::InvalidNode.because(format!("there is no node {name}")))?;
            let kind = order.mark.or(node.mark.as_ref().map(|mark| mark.kind));
            match (kind, &reason) {
                _ if order.resume => self.record_node(name, Change::Marked(MarkChange::default())),
                (Some(kind), Some(reason)) => {
                    self.record_node(name, Change::Marked(self.mark(kind, reason.clone(), Some(caller.uid))))
                }
                (None, Some(_)) => {
                    return Err(RefusalKind::InvalidNodeState
                        .because(format!("{name} is in service; give State=DRAIN with the reason")));
                }
                (_, None) => {}
            }
            let overrides = merged(&node.overrides, &order.overrides);
            if overrides != node.overrides {
                self.record_node(name, Change::Overridden(overrides));
            }
        }
        if order.mark == Some(MarkKind::Down) && !order.resume {
            self.evict(&Vec::from_iter(names), "was set down by an administrator");
        }
        Ok(())
    }
}

fn merged(old: &NodeOverrides, new: &NodeOverrides) -> NodeOverrides {
    let text = |old: &Option<Text>, new: &Option<Text>| {
        new.clone().or(old.clone()).filter(|text| !text.is_empty()).map(|text| text.clipped(limits::NAME_BYTES))
    };
    NodeOverrides {
        features: new.features.clone().or(old.features.clone()),
        weight: new.weight.or(old.weight),
        comment: text(&old.comment, &new.comment),
        extra: text(&old.extra, &new.extra),
    }
}
