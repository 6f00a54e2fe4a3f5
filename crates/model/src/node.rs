//! What can be read off a node's record, and off the policy.

use crate::{Caller, Job, Mark, MarkKind, Node, Partition, Policy, Uid};

impl Node {
    pub fn features(&self) -> &[String] {
        self.overrides.features.as_ref().map_or(&self.spec.features, |features| &features.names)
    }

    pub fn weight(&self) -> u32 {
        self.overrides.weight.unwrap_or(self.spec.weight)
    }

    /// Why it takes no new work: an administrator's word before its own.
    pub fn reason(&self) -> Option<&Mark> {
        self.mark.as_ref().or(self.fault.as_ref())
    }

    pub fn is_down(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.kind == MarkKind::Down)
    }

    pub fn takes_work(&self) -> bool {
        self.lost.is_none() && self.reason().is_none()
    }
}

impl Partition {
    pub fn has(&self, node: &str) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.names.iter().any(|name| name == node))
    }
}

impl Policy {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn is_administrator(&self, uid: Uid) -> bool {
        uid == Uid::ROOT || self.administrators.contains(&uid)
    }

    /// Whether `caller` may act on `job`, and see all of it.
    pub fn trusts(&self, caller: &Caller, job: &Job) -> bool {
        caller.uid == job.uid || self.is_administrator(caller.uid)
    }
}
