//! When a node is next to change its power state.

use std::collections::BTreeSet;

use model::grammar::hostlist;
use model::{Partition, Policy, PowerPolicy, PowerState, Time};

use super::Host;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PowerRules {
    pub policy: PowerPolicy,
    pub cloud: BTreeSet<String>,
    keep_awake: BTreeSet<String>,
    /// Those that have times of their own, with their nodes in order.
    partitions: Vec<Partition>,
}

fn with_own_times(policy: &Policy) -> impl Iterator<Item = &Partition> {
    let has_times = |it: &&Partition| it.idle_after_seconds.or(it.suspend_seconds).or(it.resume_seconds).is_some();
    policy.partitions.iter().filter(has_times)
}

impl PowerRules {
    pub fn of(policy: &Policy) -> Self {
        Self {
            policy: policy.power.clone(),
            cloud: policy.power.pools.iter().flat_map(|pool| pool.nodes.iter().cloned()).collect(),
            keep_awake: policy.power.keep_awake.iter().cloned().collect(),
            partitions: with_own_times(policy).cloned().collect(),
        }
    }

    pub fn are_of(&self, policy: &Policy) -> bool {
        self.policy == policy.power && self.partitions.iter().eq(with_own_times(policy))
    }

    /// The longest that any of the node's partitions gives.
    fn longest(&self, node: &str, seconds: fn(&Partition) -> Option<u32>) -> Option<u32> {
        let is_among = |names: &[String]| names.binary_search_by(|name| hostlist::compare(name, node)).is_ok();
        let own = self.partitions.iter().filter(|it| it.nodes.as_ref().is_none_or(|nodes| is_among(&nodes.names)));
        own.filter_map(seconds).max()
    }

    pub fn resume_seconds(&self, node: &str) -> u32 {
        self.longest(node, |partition| partition.resume_seconds).unwrap_or(self.policy.resume_seconds).max(1)
    }

    pub fn due(&self, host: &Host) -> Option<Time> {
        let node = &host.node;
        let power = &node.power;
        match power.state {
            PowerState::Awake if power.order.is_some() => {
                (host.jobs.is_empty() && node.reboot_mark().is_none()).then_some(Time(0))
            }
            PowerState::Awake => self.idle_too_long(host),
            PowerState::PoweringDown => {
                let own = self.longest(&node.name, |partition| partition.suspend_seconds);
                power.is_done.then(|| power.since.plus_seconds(own.unwrap_or(self.policy.suspend_seconds).into()))
            }
            PowerState::Asleep => power.retry_at,
            PowerState::PoweringUp => Some(power.since.plus_seconds(self.resume_seconds(&node.name).into())),
        }
    }

    fn idle_too_long(&self, host: &Host) -> Option<Time> {
        let node = &host.node;
        let own = self.longest(&node.name, |partition| partition.idle_after_seconds);
        let idle_after = own.or(self.policy.idle_after_seconds).filter(|seconds| *seconds < u32::MAX)?;
        // Somebody may be at work on a node that is out of service.
        let is_idle = host.jobs.is_empty() && node.takes_work() && node.probes.vetoes_sleep.is_none();
        let is_kept_awake = self.keep_awake.contains(&node.name) || node.overrides.keep_awake.unwrap_or_default();
        (is_idle && self.policy.can_sleep(node) && !is_kept_awake)
            .then(|| node.last_busy.max(node.power.since).plus_seconds(idle_after.max(1).into()))
    }
}
