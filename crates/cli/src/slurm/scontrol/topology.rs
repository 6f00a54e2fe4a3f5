//! `scontrol show topology`: the switches and blocks that the nodes have named.

use std::collections::{BTreeMap, BTreeSet};

use model::grammar::hostlist::{self, compress};
use model::{NodeView, Text};

use super::record::{Record, row};
use super::session::Session;
use crate::Error;

/// A switch or a block.
#[derive(Default)]
struct Group<'a> {
    /// How far a switch is above the leaves.
    level: usize,
    nodes: Vec<&'a str>,
    switches: BTreeSet<&'a str>,
}

pub fn show(session: &mut Session, name: &[Text]) -> Result<(), Error> {
    let records = records(&session.client.nodes()?, name.first());
    if records.is_empty() {
        return match name.first() {
            Some(name) => session.not_found(format_args!("Switch, block or node {name}")),
            None => session.note("No topology information available"),
        };
    }
    for record in &records {
        session.show(record)?;
    }
    Ok(())
}

/// With a `name`, only of the switch or block of that name, or of those that have the node of that name.
fn records(nodes: &[NodeView], name: Option<&Text>) -> Vec<Record> {
    let mut switches = BTreeMap::<&str, Group<'_>>::new();
    let mut blocks = BTreeMap::<&str, Group<'_>>::new();
    for node in nodes.iter().map(|view| &view.node) {
        let path = &node.spec.network.switches;
        for (depth, switch) in path.iter().enumerate() {
            let group = switches.entry(switch).or_default();
            group.level = group.level.max(path.len() - 1 - depth);
            group.nodes.push(&node.name);
            group.switches.extend(path.get(depth + 1).map(String::as_str));
        }
        if let Some(block) = &node.spec.network.block {
            blocks.entry(block).or_default().nodes.push(&node.name);
        }
    }
    let is_asked = |own: &str, group: &Group<'_>| {
        name.is_none_or(|name| group.nodes.iter().chain([&own]).any(|known| known.as_bytes() == name.as_bytes()))
    };
    let mut records = Vec::new();
    for (own, group) in in_order(switches).into_iter().filter(|(own, group)| is_asked(own, group)) {
        let mut record = Record::ending("\n");
        row!(record, "SwitchName" => own, "Level" => group.level, "LinkSpeed" => 1, "Nodes" => folded(group.nodes));
        record.also("Switches", Some(folded(group.switches)).filter(|list| !list.is_empty()));
        records.push(record);
    }
    for (index, (own, group)) in in_order(blocks).into_iter().enumerate() {
        if is_asked(own, &group) {
            let mut record = Record::ending("\n");
            let size = group.nodes.len();
            row!(record, "BlockName" => own, "BlockIndex" => index, "Nodes" => folded(group.nodes), "BlockSize" => size);
            records.push(record);
        }
    }
    records
}

/// From the leaves up.
fn in_order<'a>(groups: BTreeMap<&'a str, Group<'a>>) -> Vec<(&'a str, Group<'a>)> {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by(|left, right| left.1.level.cmp(&right.1.level).then_with(|| hostlist::compare(left.0, right.0)));
    groups
}

fn folded<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = Vec::from_iter(names);
    names.sort_by(|left, right| hostlist::compare(left, right));
    compress(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: Option<&str>) -> String {
        let node = |(name, leaf): (&str, &str)| {
            let mut view = NodeView::default();
            view.node.name = name.into();
            view.node.spec.network.switches = vec!["core".into(), leaf.into()];
            view.node.spec.network.block = (leaf == "s2").then(|| "b1".into());
            view
        };
        let nodes = [("n1", "s1"), ("n2", "s1"), ("n3", "s2")].map(node);
        records(&nodes, name.map(Text::from).as_ref()).iter().map(|record| record.text(false)).collect()
    }

    #[test]
    fn switches_are_listed_from_the_leaves_up_and_then_the_blocks() {
        let leaf = "SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n[1-2]\n";
        let rest = "SwitchName=s2 Level=0 LinkSpeed=1 Nodes=n3\n\
            SwitchName=core Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=s[1-2]\n\
            BlockName=b1 BlockIndex=0 Nodes=n3 BlockSize=1\n";
        assert_eq!(shown(None), format!("{leaf}{rest}"));
        assert_eq!([shown(Some("s1")), shown(Some("n3")), shown(Some("n9"))], [leaf, rest, ""]);
    }
}
