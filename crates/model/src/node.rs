//! What can be read off a node's record, and off the policy.

use std::borrow::Cow;

use crate::{Caller, Job, Mark, MarkKind, Node, Partition, Policy, PowerState, Uid};

impl Node {
    /// Those of its settings, or an administrator's in their place, and those that its probes found.
    pub fn features(&self) -> Cow<'_, [String]> {
        let given = self.overrides.features.as_ref().map_or(&self.spec.features, |features| &features.names);
        let mut features = Cow::from(given);
        for found in self.findings.features.iter().filter(|found| !given.contains(found)) {
            features.to_mut().push(found.clone());
        }
        features
    }

    pub fn weight(&self) -> u32 {
        self.overrides.weight.unwrap_or(self.spec.weight)
    }

    pub fn host_name(&self) -> &str {
        self.overrides.host_name.as_ref().unwrap_or(&self.spec.host_name)
    }

    /// The host and the port of its daemon, as it gives them itself.
    pub fn own_address(&self) -> (&str, &str) {
        let (host, port) = self.spec.address.rsplit_once(':').unwrap_or((&self.spec.address, ""));
        (host.trim_matches(['[', ']']), port)
    }

    /// Where its daemon is looked for, in order and between commas: at an administrator's address, then at its own.
    pub fn addresses(&self) -> String {
        let (own, (_, port)) = (&self.spec.address, self.own_address());
        match &self.overrides.address {
            Some(host) if host.contains(':') => format!("[{host}]:{port},{own}"),
            Some(host) => format!("{host}:{port},{own}"),
            None => own.clone(),
        }
    }

    /// Why it takes no new work: an administrator's word before its own.
    pub fn reason(&self) -> Option<&Mark> {
        self.mark.as_ref().or(self.fault.as_ref())
    }

    pub fn is_down(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.kind == MarkKind::Down)
    }

    pub fn takes_work(&self) -> bool {
        self.power.state == PowerState::Awake && self.will_take_work()
    }

    /// Now, or once it has been woken.
    pub fn will_take_work(&self) -> bool {
        let is_at_hand = if self.power.state == PowerState::Awake {
            self.lost.is_none() && self.findings.vetoes_jobs.is_none()
        } else {
            self.power.retry_at.is_none()
        };
        is_at_hand && self.reason().is_none()
    }
}

impl Partition {
    pub fn has(&self, node: &str) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.names.iter().any(|name| name == node))
    }
}

impl Policy {
    /// How long a node may be silent while most of the others are too, as the fault may then be the controller's.
    pub fn doubt_seconds(&self) -> u64 {
        12 * u64::from(self.node_timeout_seconds)
    }

    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn is_administrator(&self, uid: Uid) -> bool {
        uid == Uid::ROOT || self.administrators.contains(&uid)
    }

    /// Whether the settings alone let `caller` act on `job`. The roster may let others.
    pub fn trusts(&self, caller: &Caller, job: &Job) -> bool {
        caller.uid == job.uid || self.is_administrator(caller.uid)
    }
}

impl crate::Findings {
    /// The attribute that tells of a probe's failure.
    pub const FAILED: &str = "ProbeFailed";

    pub fn failure(&self) -> Option<&str> {
        self.attributes.iter().find(|found| found.name == Self::FAILED).map(|found| found.value.as_str())
    }
}

impl crate::PowerPolicy {
    /// Whether there is a means to power the node down, and one to wake it.
    pub fn can_sleep(&self, node: &Node) -> bool {
        let can_wake = self.has_resume_program || node.spec.wake_address.is_some();
        self.has_suspend_program || (node.spec.can_sleep && can_wake)
    }
}
