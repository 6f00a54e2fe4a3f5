//! Administrators' orders about nodes.

use model::{
    Caller, JobIdentity, MarkChange, MarkKind, Node, NodeChange, NodeOrder, NodeOverrides, Power, PowerState,
    RebootStage, Refusal, RefusalKind, Text, Urgency, limits,
};

use super::Draft;

impl Draft<'_> {
    pub(super) fn order_nodes(&mut self, caller: &Caller, order: &NodeOrder) -> Result<(), Refusal> {
        if !self.state.is_operator(caller.uid) {
            return Err(RefusalKind::AccessDenied.because("only an operator or administrator may change a node"));
        }
        let reason = order.reason.clone().filter(|reason| !reason.is_empty());
        let reason = reason.or_else(|| (order.mark == Some(MarkKind::Future)).then(|| "FUTURE".into()));
        if let (Some(mark), None) = (order.mark, &reason) {
            return Err(RefusalKind::InvalidNodeState.because(format!("State={mark} needs a Reason=")));
        }
        let names: std::collections::BTreeSet<&str> = order.nodes.iter().map(String::as_str).collect();
        for name in &names {
            let node = self
                .state
                .node(name)
                .ok_or_else(|| RefusalKind::InvalidNode.because(format!("there is no node {name}")))?;
            if order.delete {
                self.delete_node(node)?;
                continue;
            }
            if let Some(wanted) = order.power {
                self.order_power(node, wanted, order.urgency)?;
            }
            if let Some(reboot) = &order.reboot {
                self.order_reboot(node, caller.uid, reboot)?;
            }
            if order.cancels_reboot {
                self.cancel_reboot(node)?;
            }
            if order.resume {
                self.call_off(node, order.stays_down);
            }
            let kind = order.mark.or(node.mark.as_ref().map(|mark| mark.kind));
            match (kind, &reason) {
                (Some(MarkKind::Down | MarkKind::Future), _) if order.resume && order.stays_down => {}
                _ if order.resume => self.record_node(name, NodeChange::Marked(MarkChange::default())),
                (Some(kind), Some(reason)) => {
                    self.record_node(name, NodeChange::Marked(self.mark(kind, reason.clone(), Some(caller.uid))))
                }
                // Scripts give back what `show` prints for no reason.
                (None, Some(reason)) if reason.as_bytes() == b"(null)" => {}
                (None, Some(_)) => {
                    return Err(RefusalKind::InvalidNodeState
                        .because(format!("{name} is in service; give State=DRAIN with the reason")));
                }
                (_, None) => {}
            }
            let overrides = merged(node, &order.overrides);
            if overrides != node.overrides {
                self.record_node(name, NodeChange::Overridden(overrides));
            }
        }
        let names = Vec::from_iter(names);
        if matches!(order.mark, Some(MarkKind::Down | MarkKind::Future)) && !order.resume {
            self.evict(&names, "was set down by an administrator");
        } else if order.power == Some(PowerState::PoweringDown) && order.urgency == Urgency::Force {
            self.take_from_jobs(&names);
        }
        Ok(())
    }

    /// What keeps a node from work beside its mark, unless it is too late for that.
    fn call_off(&mut self, node: &Node, is_undrain: bool) {
        if node.power.order.is_some() {
            self.record_node(&node.name, NodeChange::Powered(Power { order: None, ..node.power.clone() }));
        }
        if !is_undrain && node.reboot.as_ref().is_some_and(|reboot| reboot.stage != RebootStage::Issued) {
            self.record_node(&node.name, NodeChange::RebootEnded);
        }
    }

    fn delete_node(&mut self, node: &Node) -> Result<(), Refusal> {
        let name = &node.name;
        if let Some(job) = self.state.jobs_on(name).next() {
            return Err(RefusalKind::NodesBusy.because(format!("job {} is on {name}", job.label())));
        }
        if node.lost.is_none() {
            return Err(RefusalKind::NodesBusy.because(format!("{name} is connected; stop its compute service first")));
        }
        self.record_node(name, NodeChange::Deleted);
        Ok(())
    }
}

fn merged(node: &Node, new: &NodeOverrides) -> NodeOverrides {
    let old = &node.overrides;
    // The node's own name is no override, so that it can change again.
    let name = |old: &Option<String>, new: &Option<String>, own: &str| {
        new.clone().or(old.clone()).filter(|name| !name.is_empty() && name != own)
    };
    let text = |old: &Option<Text>, new: &Option<Text>| {
        new.clone().or(old.clone()).filter(|text| !text.is_empty()).map(|text| text.clipped(limits::NAME_BYTES))
    };
    NodeOverrides {
        features: new.features.clone().or(old.features.clone()),
        weight: new.weight.or(old.weight),
        comment: text(&old.comment, &new.comment),
        extra: text(&old.extra, &new.extra),
        address: name(&old.address, &new.address, node.own_address().0),
        host_name: name(&old.host_name, &new.host_name, &node.spec.host_name),
        keep_awake: new.keep_awake.or(old.keep_awake),
    }
}
