//! `NodeName` and `NodeSet`. A node describes itself when it joins, so its line becomes the command that says the same
//! on that node. Only cloud nodes, which must be known before they exist, become a setting: `power.pools`.

use std::collections::BTreeMap;

use model::grammar::hostlist;

use super::{Import, NO_SETTING, Pair, Severity, is_any, overlay};

/// More than a cluster may have, and few enough to hold.
pub const NODES: usize = 1 << 20;

#[derive(Default)]
pub struct Nodes {
    /// Each line's nodes, and their features.
    groups: Vec<(Vec<String>, String)>,
    sets: BTreeMap<String, Vec<String>>,
    /// Each line's nodes as it wrote them, and their `compute.*` settings.
    commands: Vec<(String, Vec<(&'static str, String)>)>,
}

impl Nodes {
    pub fn names(&self) -> Vec<String> {
        self.groups.iter().flat_map(|(names, _)| names).cloned().collect()
    }

    /// Comments, for the end of the document.
    pub fn advice(&self) -> String {
        let mut out = String::new();
        for (names, settings) in self.commands.iter().filter(|(_, settings)| !settings.is_empty()) {
            let words: String = settings.iter().map(|(key, value)| format!(" compute.{key}={value}")).collect();
            out += &format!("#   on {}: snap set stokehold{}\n", names.escape_default(), words.escape_default());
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

/// Slurm's key for what a pool must have, and a node's `settings` do not.
fn lacking(settings: &[(&str, String)]) -> Option<&'static str> {
    let mut needed = [("cpus", "CPUs"), ("memory", "RealMemory")].into_iter();
    needed.find(|(ours, _)| settings.iter().all(|(key, _)| key != ours)).map(|(_, theirs)| theirs)
}

impl Import {
    pub(super) fn describe_nodes(&mut self, lines: Vec<(Pair, Vec<Pair>)>) {
        let mut defaults = BTreeMap::new();
        let mut pools = Vec::new();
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
            let Some(offer) = pairs.remove("gres") else {
                self.describe_group(head, names, pairs, &mut pools);
                continue;
            };
            let groups = self.by_devices(names, &offer);
            let is_parted = groups.len() > 1;
            for (names, gres) in groups {
                let value = if is_parted { hostlist::compress(sorted(names.clone())) } else { head.value.clone() };
                let mut pairs = pairs.clone();
                pairs.insert("gres".into(), Pair { value: gres, ..offer.clone() });
                self.describe_group(Pair { value, ..head.clone() }, names, pairs, &mut pools);
            }
        }
    }

    /// For nodes that are all alike. `pools` are the cloud pools so far.
    fn describe_group(
        &mut self,
        head: Pair,
        names: Vec<String>,
        mut pairs: BTreeMap<String, Pair>,
        pools: &mut Vec<String>,
    ) {
        let features = pairs.get("features").map_or(String::new(), |pair| pair.value.clone());
        let state = pairs.remove("state").filter(|pair| !is_any(&pair.value, &["unknown", "idle"]));
        let settings = self.describe(&head, &mut pairs);
        match state {
            Some(state) if !is_any(&state.value, &["cloud"]) => {
                self.lose(&state, "once a node has joined, use `scontrol update NodeName=... State=`");
            }
            Some(state) if !self.has("power.resume-program") => self.lose(&state, "it needs a ResumeProgram"),
            Some(state) if let Some(key) = lacking(&settings) => {
                self.lose(&state, format!("it needs {key}, as a node that is not there yet cannot be measured"));
            }
            Some(_) => {
                let words: String = settings.iter().map(|(key, value)| format!(" {key}={value}")).collect();
                pools.push(format!("{}{words}", head.value));
                if !self.carry(&head, "power.pools", &pools.join("; ")) {
                    pools.pop();
                }
            }
            None => {}
        }
        for (key, pair) in pairs {
            match key.as_str() {
                "nodeaddr" | "port" | "bcastaddr" => {
                    self.note(Severity::Needless, &pair, "a node dials the controller, and gives its address");
                }
                "nodehostname" => self.lose(&pair, "set compute.name on each host whose node has another name"),
                _ => self.lose(&pair, NO_SETTING),
            }
        }
        self.nodes.groups.push((names, features));
        self.nodes.commands.push((head.value, settings));
    }

    /// Takes the pairs that make `compute.*` settings.
    fn describe(&mut self, head: &Pair, pairs: &mut BTreeMap<String, Pair>) -> Vec<(&'static str, String)> {
        let mut number = |key: &str| {
            let pair = pairs.remove(key)?;
            pair.value.parse::<u64>().inspect_err(|_| self.lose(&pair, "it is not a whole number")).ok()
        };
        let [cpus, boards, on_board, sockets, cores, threads] =
            ["cpus", "boards", "socketsperboard", "sockets", "corespersocket", "threadspercore"].map(&mut number);
        let factors = [boards.filter(|_| sockets.is_none()), sockets.or(on_board), cores, threads];
        let cpus = cpus.or(factors.into_iter().flatten().reduce(u64::saturating_mul));
        let memory = number("realmemory");
        let kept = number("memspeclimit").unwrap_or(0);
        let mut settings = Vec::new();
        for (key, value) in [("cpus", cpus), ("memory", memory.map(|memory| memory.saturating_sub(kept)))] {
            settings.extend(value.map(|value| (head.clone(), key, value.to_string())));
        }
        for key in ["gres", "features", "weight"] {
            settings.extend(pairs.remove(key).map(|pair| (pair.clone(), key, pair.value)));
        }
        settings.retain(|(pair, key, value)| self.admits(pair, &format!("compute.{key}"), value));
        settings.into_iter().map(|(_, key, value)| (key, value)).collect()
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
