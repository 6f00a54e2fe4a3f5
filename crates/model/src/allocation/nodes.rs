//! An allocation's nodes. Every one of them is told of all the others, which for a wide job must cost little.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::NodeAllocation;
use crate::IndexSet;

/// Copies share the list.
#[derive(Clone, Default)]
pub struct NodeAllocations(Option<Arc<Shared>>);

struct Shared {
    nodes: Vec<NodeAllocation>,
    series: OnceLock<Vec<NodeSeries>>,
}

/// Nodes that are numbered one after another and have the same allocation, but for the ranks of their tasks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSeries {
    pub first: NodeAllocation,
    /// How many come after the first.
    pub followers: u32,
    /// By how much a node's ranks are higher than those of the one before.
    pub rank_stride: u32,
}

impl NodeAllocations {
    pub fn change(&mut self, change: impl FnOnce(&mut Vec<NodeAllocation>)) {
        let owned =
            |shared| Arc::try_unwrap(shared).map_or_else(|shared: Arc<Shared>| shared.nodes.clone(), |own| own.nodes);
        let mut nodes = self.0.take().map(owned).unwrap_or_default();
        change(&mut nodes);
        *self = nodes.into();
    }

    /// The same nodes in short. It is worked out once for all copies.
    pub fn series(&self) -> &[NodeSeries] {
        self.0.as_ref().map_or(&[], |shared| shared.series.get_or_init(|| fold(&shared.nodes)))
    }
}

fn fold(nodes: &[NodeAllocation]) -> Vec<NodeSeries> {
    let start = |first: &NodeAllocation| NodeSeries { first: first.clone(), followers: 0, rank_stride: 0 };
    let lowest_rank = |on_node: &NodeAllocation| on_node.tasks.first().unwrap_or(0);
    let mut all = Vec::from_iter(nodes.first().map(start));
    for [before, on_node] in nodes.array_windows() {
        let stride = lowest_rank(on_node).saturating_sub(lowest_rank(before));
        let follows = follower(before, stride).as_ref() == Some(on_node);
        match all.last_mut() {
            Some(series) if follows && (series.followers == 0 || series.rank_stride == stride) => {
                series.followers += 1;
                series.rank_stride = stride;
            }
            _ => all.push(start(on_node)),
        }
    }
    all
}

fn follower(on_node: &NodeAllocation, rank_stride: u32) -> Option<NodeAllocation> {
    let stem = on_node.node.trim_end_matches(|character: char| character.is_ascii_digit());
    let digits = &on_node.node[stem.len()..];
    let number = digits.parse::<u64>().ok()?.checked_add(1)?;
    let mut tasks = IndexSet::default();
    for [first, last, step] in on_node.tasks.runs() {
        tasks.push_run([first.checked_add(rank_stride)?, last.checked_add(rank_stride)?, step]).then_some(())?;
    }
    Some(NodeAllocation { node: format!("{stem}{number:0width$}", width = digits.len()), tasks, ..on_node.clone() })
}

impl NodeSeries {
    pub fn nodes(self) -> impl Iterator<Item = NodeAllocation> {
        let mut left = self.followers;
        std::iter::successors(Some(self.first), move |before| {
            left = left.checked_sub(1)?;
            follower(before, self.rank_stride)
        })
    }
}

impl Deref for NodeAllocations {
    type Target = [NodeAllocation];

    fn deref(&self) -> &[NodeAllocation] {
        self.0.as_ref().map_or(&[], |shared| &shared.nodes)
    }
}

impl<'a> IntoIterator for &'a NodeAllocations {
    type Item = &'a NodeAllocation;
    type IntoIter = std::slice::Iter<'a, NodeAllocation>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl From<Vec<NodeAllocation>> for NodeAllocations {
    fn from(nodes: Vec<NodeAllocation>) -> Self {
        Self((!nodes.is_empty()).then(|| Arc::new(Shared { nodes, series: OnceLock::new() })))
    }
}

impl PartialEq for NodeAllocations {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for NodeAllocations {}

impl fmt::Debug for NodeAllocations {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn on(node: String, tasks: IndexSet) -> NodeAllocation {
        NodeAllocation { node, tasks, ..NodeAllocation::default() }
    }

    #[test]
    fn a_thousand_like_nodes_are_one_series_whether_ranks_go_by_block_or_in_a_cycle() {
        let block = |at: u32| on(format!("gpu{at}"), IndexSet::counted(8 * at, 8));
        let cyclic = |at: u32| on(format!("r1n{at:04}"), IndexSet::stepped(at, at + 7000, 1000));
        for nodes in [Vec::from_iter((0..1000).map(block)), Vec::from_iter((0..1000).map(cyclic))] {
            assert_eq!(NodeAllocations::from(nodes).series().len(), 1);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded!(1024))]

        #[test]
        fn the_series_give_the_same_nodes_back(
            nodes in prop::collection::vec(("n0?(8|9|10|11)|n", 0..4_u32, 0..3_u32, 0..8_u64), 0..12),
        ) {
            let allocate = |(name, rank, tasks, memory)| NodeAllocation {
                memory: crate::Megabytes(memory / 7),
                ..on(name, IndexSet::counted(rank, tasks))
            };
            let nodes = NodeAllocations::from(Vec::from_iter(nodes.into_iter().map(allocate)));
            let unfolded = Vec::from_iter(nodes.series().iter().cloned().flat_map(NodeSeries::nodes));
            prop_assert_eq!(&unfolded[..], &nodes[..]);
        }
    }
}
