//! Cloud nodes, which must be known before they exist, and so become a setting: `power.pools`.

use std::collections::BTreeMap;

use model::Inventory;
use model::grammar::hostlist;

use super::node_settings::{self, NodeSetting};
use super::{Import, Pair};

/// Nodes with `State=CLOUD` that are all alike.
pub struct CloudGroup {
    pub head: Pair,
    pub state: Pair,
    pub names: Vec<String>,
    pub settings: Vec<NodeSetting>,
}

/// Slurm's key for what a pool must have, and a node's `settings` do not.
fn lacking(settings: &[NodeSetting]) -> Option<&'static str> {
    let mut needed = [("cpus", "CPUs"), ("memory", "RealMemory")].into_iter();
    needed.find(|(ours, _)| settings.iter().all(|setting| setting.key != *ours)).map(|(_, theirs)| theirs)
}

/// A pool keeps nothing for the system, so it is given only what jobs will get.
fn words(settings: &[NodeSetting]) -> Option<String> {
    let hardware = node_settings::load(settings).ok()?.hardware;
    let node = hardware.apply(Inventory { cpus: hardware.cpus?, ..Inventory::default() }).ok()?;
    let mut words = format!(" cpus={} memory={}", node.effective_cpus(), node.effective_memory().0);
    for NodeSetting { key, value, .. } in settings {
        let is_wanted = match *key {
            "sockets" => node.system_cpus.is_empty(),
            _ => ["threads-per-core", "tmp-disk", "gres", "features", "weight"].contains(key),
        };
        if is_wanted {
            words += &format!(" {key}={value}");
        }
    }
    Some(words)
}

impl Import {
    /// After the topology, which may part a group.
    pub(super) fn add_pools(&mut self, groups: Vec<CloudGroup>) {
        let mut pools = Vec::new();
        for group in groups {
            if !self.has("power.resume-program") {
                self.lose(&group.state, "it needs a ResumeProgram");
            } else if let Some(key) = lacking(&group.settings) {
                self.lose(&group.state, format!("it needs {key}, as a node that is not there yet cannot be measured"));
            } else if let Some(words) = words(&group.settings) {
                let before = pools.len();
                pools.extend(self.by_place(&group.names).iter().map(|(place, nodes)| format!("{nodes}{words}{place}")));
                if !self.carry(&group.head, "power.pools", &pools.join("; ")) {
                    pools.truncate(before);
                }
            } else {
                self.lose(&group.state, "its hardware cannot be declared");
            }
        }
    }

    /// A pool's words for each place in the network, and which of these nodes are there.
    fn by_place(&self, names: &[String]) -> Vec<(String, String)> {
        let mut places: BTreeMap<String, Vec<&String>> = BTreeMap::new();
        for name in names {
            let words = self.topology.of(name).into_iter().map(|(key, value)| format!(" {key}={value}"));
            places.entry(words.collect()).or_default().push(name);
        }
        places.into_iter().map(|(words, names)| (words, hostlist::compress(names))).collect()
    }
}
