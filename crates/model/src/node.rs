//! A node: what it has, and what is known of its condition.

use std::borrow::Cow;

use crate::{
    Inventory, MarkKind, Megabytes, NetworkPlace, NextState, NodePricing, PowerState, RebootStage, Text, Time, Uid,
    Urgency,
};

/// A node as its compute daemon describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSpec {
    /// Of the compute daemon's port, as HOST:PORT.
    pub address: String,
    pub host_name: String,
    pub inventory: Inventory,
    pub network: NetworkPlace,
    pub features: Vec<String>,
    /// Changes when the node can no longer account for what it was told to run, as after a reboot.
    pub incarnation: String,
    /// What cgroups do there: any of `cgroup`, `memory`, `cpuset` and `devices`. `step` stands in for the rest as
    /// far as it can.
    pub controllers: Vec<String>,
    pub architecture: String,
    pub system: String,
    pub version: String,
    pub booted: Time,
    pub daemon_started: Time,
    /// Lower weights are used first.
    pub weight: u32,
    pub pricing: Option<NodePricing>,
    /// The hardware address that Wake-on-LAN wakes it by.
    pub wake_address: Option<Vec<u8>>,
    /// It has a site program that powers it down.
    pub can_sleep: bool,
    /// It had a `site.reboot-program` when it last connected.
    pub can_reboot: bool,
    /// Where its local disk is. Absent from a node that has never joined.
    pub tmp_folder: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attribute {
    pub name: String,
    pub value: String,
}

/// What a node's probes last said.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProbeResults {
    pub attributes: Vec<Attribute>,
    pub features: Vec<String>,
    /// Why it must stay awake, and why it takes no new job.
    pub vetoes_sleep: Option<String>,
    pub vetoes_jobs: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Power {
    pub state: PowerState,
    pub since: Time,
    /// What powers it down or up has been run, and has ended well.
    pub is_done: bool,
    /// Why it last failed to sleep or to wake, and how many times in a row it has not woken.
    pub failure: Option<String>,
    pub failed_wakes: u32,
    /// It is not woken before this.
    pub retry_at: Option<Time>,
    /// An order to power it down, which waits for its jobs.
    pub order: Option<Urgency>,
}

/// `scontrol reboot`, from the order until the node is back in service.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reboot {
    pub stage: RebootStage,
    /// Why, and by whose order. Its time is when the stage began.
    pub mark: Mark,
    /// It is drained when its turn comes, and need not fall idle by itself.
    pub is_asap: bool,
    pub next: NextState,
    /// By when it must be back, once it is issued.
    pub deadline: Time,
}

/// Why a node takes no new work.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub kind: MarkKind,
    pub reason: Text,
    pub at: Time,
    /// Absent where the cluster made the mark itself, and so may lift it.
    pub by: Option<Uid>,
}

/// What an administrator set with `scontrol update`, over the node's own word.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeOverrides {
    pub features: Option<FeatureList>,
    pub weight: Option<u32>,
    pub comment: Option<Text>,
    pub extra: Option<Text>,
    /// The host that `srun` tries first, on the node's own port.
    pub address: Option<String>,
    pub host_name: Option<String>,
    /// It is not powered down for being idle, as if it were in `PowerPolicy.keep_awake`.
    pub keep_awake: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FeatureList {
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub spec: NodeSpec,
    /// Since when the controller has had no link to it.
    pub lost: Option<Time>,
    pub mark: Option<Mark>,
    /// What the node itself says is wrong. Kept apart from `mark`, so that neither lifts the other.
    pub fault: Option<Mark>,
    pub overrides: NodeOverrides,
    /// When a job last started or ended there, it woke or booted, or a probe stopped keeping it awake.
    pub last_busy: Time,
    pub probes: ProbeResults,
    pub power: Power,
    /// When it was last found to have rebooted unexpectedly: the latest two times, the latest first.
    pub reboots: Vec<Time>,
    pub reboot: Option<Reboot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The five-minute load average.
    pub hundredths: u32,
    /// What the kernel calls available.
    pub free_memory: Megabytes,
    /// Of its processors, memory and GPUs since its last report, as far as they have meters.
    pub watts: Option<u32>,
}

impl Node {
    /// Those of its settings, or an administrator's in their place, and those that its probes found.
    pub fn features(&self) -> Cow<'_, [String]> {
        let given = self.overrides.features.as_ref().map_or(&self.spec.features, |features| &features.names);
        let mut features = Cow::from(given);
        for found in self.probes.features.iter().filter(|found| !given.contains(found)) {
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
        let own = &self.spec.address;
        let (_, port) = self.own_address();
        match &self.overrides.address {
            Some(host) if host.contains(':') => format!("[{host}]:{port},{own}"),
            Some(host) => format!("{host}:{port},{own}"),
            None => own.clone(),
        }
    }

    /// Why it takes no new work: an administrator's word before its own.
    pub fn reason(&self) -> Option<&Mark> {
        self.mark.as_ref().or(self.fault.as_ref()).or(self.reboot_mark())
    }

    /// Once its turn to reboot has come.
    pub fn reboot_mark(&self) -> Option<&Mark> {
        self.reboot.as_ref().filter(|reboot| reboot.stage != RebootStage::Requested).map(|reboot| &reboot.mark)
    }

    /// It has been told to reboot, and has not been seen to.
    pub fn may_be_rebooting(&self) -> bool {
        self.reboot.as_ref().is_some_and(|reboot| matches!(reboot.stage, RebootStage::Issued | RebootStage::Failed))
    }

    pub fn is_future(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.kind == MarkKind::Future)
    }

    pub fn drains_to_power_down(&self) -> bool {
        self.power.order > Some(Urgency::WhenIdle)
    }

    pub fn is_down(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| matches!(mark.kind, MarkKind::Down | MarkKind::Future))
    }

    pub fn takes_work(&self) -> bool {
        self.power.state == PowerState::Awake && self.will_take_work()
    }

    /// Now, or once it has been woken.
    pub fn will_take_work(&self) -> bool {
        let is_at_hand = if self.power.state == PowerState::Awake {
            self.lost.is_none() && self.probes.vetoes_jobs.is_none() && !self.drains_to_power_down()
        } else {
            self.power.retry_at.is_none()
        };
        is_at_hand && self.reason().is_none()
    }
}

impl ProbeResults {
    /// The attribute that tells of a probe's failure.
    pub const FAILED: &str = "ProbeFailed";

    pub fn failure(&self) -> Option<&str> {
        self.attributes.iter().find(|found| found.name == Self::FAILED).map(|found| found.value.as_str())
    }
}
