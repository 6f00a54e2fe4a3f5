//! `topology.conf`. A node gives its own place in the network, so each switch or block with nodes becomes a command.

use std::collections::BTreeMap;

use model::grammar::hostlist;

use super::node_settings::{self, NodeSetting};
use super::nodes::{NODES, sorted};
use super::{Import, NO_SETTING, Pair, Severity, is_any};

/// More than `compute.switches` takes, so that a circle of switches is followed only until that refuses it.
const LEVELS: usize = 32;

/// A switch or a block that has nodes.
struct Place {
    nodes: Vec<String>,
    setting: NodeSetting,
}

#[derive(Default)]
pub struct Topology {
    places: Vec<Place>,
    /// By the setting's key and the node's name, the index of the place.
    place_of: BTreeMap<(&'static str, String), usize>,
}

impl Topology {
    /// The values of `switches` and `block`, where a node has them.
    pub fn of(&self, node: &str) -> Vec<(&'static str, &str)> {
        let value = |key| Some((key, self.places[*self.place_of.get(&(key, node.to_owned()))?].setting.value.as_str()));
        ["switches", "block"].into_iter().filter_map(value).collect()
    }

    /// Comments, for the end of the document.
    pub fn advice(&self) -> String {
        if self.places.is_empty() {
            return String::new();
        }
        let command = |Place { nodes, setting }: &Place| {
            node_settings::command(&hostlist::compress(nodes), std::slice::from_ref(setting))
        };
        let commands: String = self.places.iter().map(command).collect();
        format!("\n# To give each node its place in the network, as topology.conf does, run\n{commands}")
    }
}

fn find<'a>(line: &'a [Pair], key: &str) -> Option<&'a Pair> {
    line.iter().rfind(|pair| pair.is(key) && !pair.value.is_empty())
}

/// From the top down to `switch`.
fn path<'a>(switch: &'a str, parents: &'a BTreeMap<String, String>) -> String {
    let upwards = std::iter::successors(Some(switch), |switch| parents.get(*switch).map(String::as_str));
    let mut names: Vec<&str> = upwards.take(LEVELS).collect();
    names.reverse();
    names.join("/")
}

impl Import {
    /// After the nodes and their sets, which it names.
    pub(super) fn read_topology(&mut self, lines: &[Vec<Pair>]) {
        let parents = self.parents(lines);
        for line in lines {
            self.list_unread_topology(line);
            let Some(nodes) = find(line, "Nodes") else { continue };
            if let Some(switch) = find(line, "SwitchName") {
                self.add_place(nodes, NodeSetting::new("switches", path(&switch.value, &parents), switch));
            } else if let Some(block) = find(line, "BlockName") {
                self.add_place(nodes, NodeSetting::new("block", &block.value, block));
            }
        }
        self.topology_plugin();
    }

    /// Of each switch that has one.
    fn parents(&mut self, lines: &[Vec<Pair>]) -> BTreeMap<String, String> {
        let switches = lines.iter().filter_map(|line| find(line, "SwitchName"));
        let mut parents: BTreeMap<&str, Option<&str>> = switches.map(|pair| (pair.value.as_str(), None)).collect();
        for line in lines {
            let Some((switch, children)) = find(line, "SwitchName").zip(find(line, "Switches")) else { continue };
            let Ok(names) = hostlist::expand(&children.value).inspect_err(|error| self.lose(children, error)) else {
                continue;
            };
            let mut unknown = Vec::new();
            let mut taken = Vec::new();
            for name in names {
                match parents.get_mut(name.as_str()) {
                    None => unknown.push(name),
                    Some(Some(earlier)) if *earlier != switch.value => taken.push(name),
                    Some(parent) => *parent = Some(&switch.value),
                }
            }
            self.note_part(Severity::Lost, children, unknown, "no line has this SwitchName");
            self.note_part(Severity::Changed, children, taken, "a switch is beneath only the first that names it");
        }
        parents.into_iter().filter_map(|(switch, parent)| Some((switch.into(), parent?.into()))).collect()
    }

    /// Lists some of the names in a pair, unless there are none.
    fn note_part(&mut self, severity: Severity, pair: &Pair, names: Vec<String>, why: &str) {
        if !names.is_empty() {
            self.note(severity, &Pair { value: hostlist::compress(sorted(names)), ..pair.clone() }, why);
        }
    }

    fn add_place(&mut self, named: &Pair, setting: NodeSetting) {
        let Some(nodes) = self.node_list(named) else { return };
        let nodes = nodes.unwrap_or_else(|| sorted(self.nodes.names()));
        if self.topology.place_of.len() + nodes.len() > NODES {
            return self.lose(named, "too many nodes");
        }
        if !self.admits(&setting.source, &format!("compute.{}", setting.key), &setting.value) {
            return;
        }
        let is_placed = |node: &String| self.topology.place_of.contains_key(&(setting.key, node.clone()));
        let (placed, nodes): (Vec<String>, Vec<String>) = nodes.into_iter().partition(is_placed);
        self.note_part(Severity::Changed, named, placed, "a node has only the first place that names it");
        if nodes.is_empty() {
            return;
        }
        for node in &nodes {
            self.topology.place_of.insert((setting.key, node.clone()), self.topology.places.len());
        }
        self.topology.places.push(Place { nodes, setting });
    }

    fn list_unread_topology(&mut self, line: &[Pair]) {
        let is_switch = find(line, "SwitchName").is_some();
        let is_block = find(line, "BlockName").is_some();
        let is_empty = find(line, "Nodes").or(find(line, "Switches")).is_none();
        for pair in line {
            match pair.key.to_ascii_lowercase().as_str() {
                "switchname" | "blockname" if is_empty => self.lose(pair, "its line has neither Nodes nor Switches"),
                "switchname" | "blockname" => {}
                "nodes" | "switches" if is_switch => {}
                "nodes" if is_block => {}
                "nodes" | "switches" => self.lose(pair, "its line has no SwitchName"),
                "linkspeed" => self.note(Severity::Needless, pair, "Slurm does not use it either"),
                "blocksizes" if pair.value.contains(',') => self.lose(pair, "blocks are not joined into larger ones"),
                "blocksizes" => self.note(Severity::Needless, pair, "a block is as large as the nodes that are in it"),
                _ => self.lose(pair, NO_SETTING),
            }
        }
    }

    fn topology_plugin(&mut self) {
        let uses_file = |pair: &Pair| is_any(pair.value.rsplit('/').next().unwrap_or_default(), &["tree", "block"]);
        let plugin = self.general.get("topologyplugin").filter(|pair| uses_file(pair)).cloned();
        let first = self.topology.places.first().map(|place| place.setting.source.clone());
        match (&plugin, first) {
            (Some(plugin), Some(_)) => {
                self.note(Severity::Needless, plugin, "jobs are placed by switches and blocks once nodes have them");
            }
            (Some(plugin), None) => {
                self.lose(
                    plugin,
                    "no topology.conf gives nodes a place; set compute.switches or compute.block on each",
                );
            }
            (None, Some(first)) => {
                let why = "Slurm ignores this file without a TopologyPlugin; here it counts once its commands are run";
                self.note(Severity::Changed, &first, why);
            }
            (None, None) => {}
        }
        if plugin.is_some() {
            self.take("TopologyPlugin");
        }
    }
}
