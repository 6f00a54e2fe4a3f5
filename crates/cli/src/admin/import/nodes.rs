//! `NodeName` and `NodeSet`. A node describes itself when it joins, so its line becomes the command that says the same
//! on that node.

use std::collections::BTreeMap;

use model::grammar::hostlist;

use super::node_settings::{self, NodeSetting};
use super::pools::CloudGroup;
use super::{Import, NO_SETTING, Pair, Severity, is_any, overlay};

/// More than a cluster may have, and few enough to hold.
pub const NODES: usize = 1 << 20;

#[derive(Default)]
pub struct Nodes {
    /// Each line's nodes, and their features.
    groups: Vec<(Vec<String>, String)>,
    sets: BTreeMap<String, Vec<String>>,
    /// Each line's nodes as it wrote them, and their `compute.*` settings.
    commands: Vec<(String, Vec<NodeSetting>)>,
}

impl Nodes {
    pub fn names(&self) -> Vec<String> {
        self.groups.iter().flat_map(|(names, _)| names).cloned().collect()
    }

    /// Comments, for the end of the document.
    pub fn advice(&self) -> String {
        let mut out = String::new();
        for (names, settings) in self.commands.iter().filter(|(_, settings)| !settings.is_empty()) {
            out += &node_settings::command(names, settings);
        }
        let head = "\n# Each node finds its own CPUs, memory and GPUs. To offer just what slurm.conf says, run\n";
        if out.is_empty() { out } else { head.to_owned() + &out }
    }
}

pub fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_by(|left, right| hostlist::compare(left, right));
    names.dedup();
    names
}

fn alias(key: &str) -> &str {
    match key {
        "procs" => "cpus",
        "feature" => "features",
        other => other,
    }
}

impl Import {
    /// Returns those of them that are in the cloud.
    pub(super) fn describe_nodes(&mut self, lines: Vec<(Pair, Vec<Pair>)>) -> Vec<CloudGroup> {
        let mut defaults = BTreeMap::new();
        let mut in_cloud = Vec::new();
        let mut count = 0;
        for (head, pairs) in lines {
            let mut pairs = overlay(&defaults, pairs, alias);
            if is_any(&head.value, &["default"]) {
                defaults = pairs;
                continue;
            }
            let names = match hostlist::expand(&head.value) {
                Ok(names) if count + names.len() <= NODES => names,
                outcome => {
                    self.lose(&head, outcome.map_or_else(|error| error.to_string(), |_| "too many nodes".into()));
                    continue;
                }
            };
            count += names.len();
            if let Some(pair) = pairs.get("nodehostname")
                && pair.value == head.value
            {
                pairs.remove("nodehostname");
            }
            let groups = match pairs.remove("gres") {
                Some(offer) => self.by_devices(names, &offer),
                None => vec![(names, Vec::new())],
            };
            let is_parted = groups.len() > 1;
            for (names, devices) in groups {
                let value = if is_parted { hostlist::compress(sorted(names.clone())) } else { head.value.clone() };
                in_cloud.extend(self.describe_group(Pair { value, ..head.clone() }, names, pairs.clone(), devices));
            }
        }
        in_cloud
    }

    /// For nodes that are all alike. `devices` are the settings for their `Gres`.
    fn describe_group(
        &mut self,
        head: Pair,
        names: Vec<String>,
        mut pairs: BTreeMap<String, Pair>,
        devices: Vec<NodeSetting>,
    ) -> Option<CloudGroup> {
        let features = pairs.get("features").map_or(String::new(), |pair| pair.value.clone());
        let mut settings = self.hardware(&head, &mut pairs);
        settings.extend(devices);
        for key in ["features", "weight"] {
            settings.extend(pairs.remove(key).map(|pair| NodeSetting::new(key, &pair.value, &pair)));
        }
        let settings = self.that_fit(settings);
        let mut in_cloud = None;
        for (key, pair) in pairs {
            match key.as_str() {
                "state" if is_any(&pair.value, &["unknown", "idle"]) => {}
                "state" if is_any(&pair.value, &["cloud"]) => {
                    let names = sorted(names.clone());
                    in_cloud = Some(CloudGroup { head: head.clone(), state: pair, names, settings: settings.clone() });
                }
                "state" => self.lose(&pair, "once a node has joined, use `scontrol update NodeName=... State=`"),
                "nodeaddr" | "port" | "bcastaddr" => {
                    self.note(Severity::Needless, &pair, "a node dials the controller, and gives its address");
                }
                "nodehostname" => self.lose(&pair, "set compute.name on each host whose node has another name"),
                _ => self.lose(&pair, NO_SETTING),
            }
        }
        self.nodes.groups.push((names, features));
        self.nodes.commands.push((head.value, settings));
        in_cloud
    }

    pub(super) fn node_set(&mut self, head: &Pair, pairs: &[Pair]) {
        let mut names = Vec::new();
        for pair in pairs {
            if pair.is("Nodes") {
                let named = self.node_list(pair);
                names.extend(named.map_or(Vec::new(), |named| named.unwrap_or_else(|| self.nodes.names())));
            } else if pair.is("Feature") {
                let has_it = |features: &str| features.split(',').any(|feature| feature == pair.value);
                let groups = self.nodes.groups.iter().filter(|(_, features)| has_it(features));
                names.extend(groups.flat_map(|(names, _)| names).cloned());
                self.note(
                    Severity::Changed,
                    pair,
                    "the set is the nodes that slurm.conf gives this feature, and no later one",
                );
            } else {
                self.lose(pair, NO_SETTING);
            }
            names = sorted(names);
        }
        self.nodes.sets.insert(head.value.clone(), names);
    }

    /// With each set's nodes in place of its name. The inner None is all nodes; the outer, a fault that is now listed.
    pub(super) fn node_list(&mut self, pair: &Pair) -> Option<Option<Vec<String>>> {
        if is_any(&pair.value, &["all"]) {
            return Some(None);
        }
        let words = sorted(hostlist::expand(pair.value.trim()).inspect_err(|error| self.lose(pair, error)).ok()?);
        let members = |word: String| self.nodes.sets.get(&word).cloned().unwrap_or_else(|| vec![word]);
        Some(Some(sorted(words.into_iter().flat_map(members).take(NODES).collect())))
    }
}
