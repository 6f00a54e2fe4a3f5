//! Nodes coming and going, and what they say of themselves.

use model::grammar::hostlist;
use model::{
    Event, Mark, MarkChange, MarkKind, Node, NodeChange, NodeFact, NodeSpec, ProbeResults, Refusal, RefusalKind, Text,
    Time, Uid, limits,
};

use super::Draft;
use crate::state::has_rebooted;

impl Draft<'_> {
    pub(super) fn record_node(&mut self, name: &str, change: NodeChange) {
        self.record(Event::Node(NodeFact { name: name.to_owned(), change }));
    }

    pub(super) fn mark(&self, kind: MarkKind, reason: Text, by: Option<Uid>) -> MarkChange {
        MarkChange { mark: Some(Mark { kind, reason: reason.clipped(limits::NAME_BYTES), at: self.now, by }) }
    }

    pub(super) fn register(&mut self, name: &str, spec: NodeSpec, fault: Option<String>) -> Result<(), Refusal> {
        let devices = spec.inventory.gres.iter().map(|gres| u64::from(gres.count)).sum::<u64>();
        if !hostlist::is_node_name(name) {
            return Err(RefusalKind::InvalidNode.because(name));
        }
        if !(1..=limits::NODE_UNITS).contains(&spec.inventory.cpus) || devices > limits::NODE_UNITS.into() {
            let cpus = spec.inventory.cpus;
            let limit = limits::NODE_UNITS;
            return Err(RefusalKind::Limit
                .because(format!("{name} has {cpus} CPUs and {devices} devices; the limit is {limit} of each")));
        }
        if spec.inventory.devices.len() > limits::DESCRIBED_DEVICES {
            let detail = format!("{name} describes more devices than the limit of {}", limits::DESCRIBED_DEVICES);
            return Err(RefusalKind::Limit.because(detail));
        }
        let known = self.state.node(name);
        // A node that cannot reach its helper cannot tell its incarnation, and has not shown that anything is lost.
        let incarnation =
            known.filter(|_| spec.incarnation.is_empty()).map_or(&spec.incarnation, |node| &node.spec.incarnation);
        let spec = NodeSpec { incarnation: incarnation.clone(), ..spec };
        if known.is_some_and(|node| node.spec.incarnation != spec.incarnation) {
            self.evict(&[name], "was restarted while the job ran");
        }
        let is_recent = |time: &Time| time.plus_seconds(3600) > self.now;
        let keeps_rebooting =
            known.is_some_and(|node| has_rebooted(node, &spec) && node.reboots.get(1).is_some_and(is_recent));
        if let Some(node) = known {
            self.find_rebooted(node, &spec);
        }
        self.record_node(name, NodeChange::Registered(Box::new(spec)));
        if keeps_rebooting {
            // As root's, so that the next reboot does not lift it.
            let mark = self.mark(MarkKind::Drain, "Rebooted three times within an hour".into(), Some(Uid::ROOT));
            self.record_node(name, NodeChange::Marked(mark));
        } else if known.and_then(|node| node.mark.as_ref()).is_some_and(|mark| mark.by.is_none()) {
            self.record_node(name, NodeChange::Marked(MarkChange::default()));
        }
        self.fault(name, fault);
        self.wait_for_stragglers(name);
        Ok(())
    }

    /// When `returned` ends the controller's doubt, the fault was its own, and the other nodes are on their way too.
    fn wait_for_stragglers(&mut self, returned: &str) {
        let state = self.state;
        let silent = state.hosts.silent();
        if !state.is_in_doubt(silent.len()) || state.is_in_doubt(silent.len() - 1) {
            return;
        }
        let now = self.now;
        let half_timeout = u64::from(state.policy.node_timeout_seconds) / 2;
        for (_, name) in silent.iter().take_while(|(lost, _)| lost.plus_seconds(half_timeout) <= now) {
            if name != returned {
                self.record_node(name, NodeChange::Lost(now));
            }
        }
    }

    pub(super) fn lose(&mut self, name: &str) {
        if self.state.node(name).is_some() {
            self.record_node(name, NodeChange::Lost(self.now));
        }
    }

    pub(super) fn fault(&mut self, name: &str, reason: Option<String>) {
        let change = reason.map_or_else(MarkChange::default, |reason| self.mark(MarkKind::Drain, reason.into(), None));
        let before = self.state.node(name).and_then(|node| node.fault.as_ref());
        if before.map(|mark| &mark.reason) != change.mark.as_ref().map(|mark| &mark.reason) {
            self.record_node(name, NodeChange::Faulted(change));
        }
    }

    /// The node has been silent for too long.
    pub(super) fn give_up(&mut self, node: &Node) {
        // An administrator's reason stays, and with it the rule that only an administrator brings the node back.
        let (reason, by) =
            node.mark.as_ref().map_or(("Not responding".into(), None), |mark| (mark.reason.clone(), mark.by));
        self.record_node(&node.name, NodeChange::Marked(self.mark(MarkKind::Down, reason, by)));
        let silence = node.lost.map_or(0, |lost| self.now.seconds_since(lost));
        self.evict(&[&node.name], &format!("was silent for {silence} s"));
    }

    /// Takes the nodes from every job on them, which is requeued or ended unless it can outlive them. Their word is not
    /// waited for.
    pub(super) fn evict(&mut self, nodes: &[&str], what_happened: &str) {
        self.end_jobs_on(nodes, nodes, what_happened);
    }

    /// As [`Self::evict`], but only the word of those that are `unheard` is not waited for.
    pub(super) fn end_jobs_on(&mut self, nodes: &[&str], unheard: &[&str], what_happened: &str) {
        let state = self.state;
        let jobs: std::collections::BTreeMap<_, _> =
            nodes.iter().flat_map(|node| state.jobs_on(node).map(move |job| (job.id, (job, *node)))).collect();
        for (job, node) in jobs.into_values() {
            let mut transition = self.transition(job);
            if !transition.outlive(nodes, what_happened) {
                transition.end(transition.node_failure(node, format!("node {node} {what_happened}")));
            }
            transition.rerun_for_outputs(unheard);
            for node in unheard {
                transition.clear(node);
            }
        }
    }

    pub(super) fn probe(&mut self, name: &str, probes: ProbeResults) {
        if self.state.node(name).is_some_and(|node| node.probes != probes) {
            self.record_node(name, NodeChange::Probed(probes));
        }
    }
}
