//! What the tasks of a step have published, and where they run.

use std::collections::BTreeMap;

use launch::stream::{CHUNK, Keys, Pair};
use model::NodeAllocation;

pub const LONGEST_KEY: usize = 64;
pub const LONGEST_VALUE: usize = 1024;
/// Of what one node's tasks may publish.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct KeyValueSpace {
    values: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Published here since the last barrier.
    unsent: Vec<Pair>,
    bytes: usize,
}

impl KeyValueSpace {
    /// False if there is no room.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> bool {
        self.bytes = self.bytes.saturating_add(key.len() + value.len() + size_of::<Pair>());
        if self.bytes <= MOST_BYTES {
            self.values.insert(key.into(), value.into());
            self.unsent.push(Pair { key: key.into(), value: value.into() });
        }
        self.bytes <= MOST_BYTES
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.values.get(key).map(Vec::as_slice)
    }

    /// What the other nodes have yet to hear, in parts that each fit an item.
    pub fn take_unsent(&mut self) -> Vec<Keys> {
        let mut parts = Vec::new();
        let mut pairs = Vec::new();
        let mut bytes = 0;
        for pair in self.unsent.drain(..) {
            bytes += pair.key.len() + pair.value.len() + 8;
            pairs.push(pair);
            if bytes >= CHUNK {
                parts.push(Keys { pairs: std::mem::take(&mut pairs) });
                bytes = 0;
            }
        }
        if !pairs.is_empty() {
            parts.push(Keys { pairs });
        }
        parts
    }

    pub fn merge(&mut self, keys: Keys) {
        self.values.extend(keys.pairs.into_iter().map(|pair| (pair.key, pair.value)));
    }
}

/// `PMI_process_mapping`: blocks of (first node, nodes, ranks on each), which repeat until the ranks run out.
/// Without it, as where it would be too long for a value, an MPI library finds its neighbours by their host names.
pub fn process_mapping(allocations: &[NodeAllocation]) -> Option<String> {
    let placed = allocations
        .iter()
        .enumerate()
        .flat_map(|(node, allocation)| allocation.tasks.iter().map(move |rank| (rank, node)));
    let mut placed: Vec<_> = placed.collect();
    placed.sort_unstable();
    let mut blocks: Vec<[usize; 3]> = Vec::new();
    for run in placed.chunk_by(|left, right| left.1 == right.1) {
        match blocks.last_mut() {
            Some([first, nodes, each]) if *first + *nodes == run[0].1 && *each == run.len() => *nodes += 1,
            _ => blocks.push([run[0].1, 1, run.len()]),
        }
    }
    if blocks.iter().all(|block| *block == blocks[0]) {
        blocks.truncate(1);
    }
    let blocks: Vec<_> = blocks.iter().map(|[first, nodes, each]| format!("({first},{nodes},{each})")).collect();
    Some(format!("(vector,{})", blocks.join(","))).filter(|mapping| mapping.len() < LONGEST_VALUE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mapping_follows_the_distribution() {
        let mapping = |nodes: &[&[u32]]| {
            let allocation =
                |ranks: &&[u32]| NodeAllocation { tasks: ranks.iter().copied().collect(), ..NodeAllocation::default() };
            process_mapping(&nodes.iter().map(allocation).collect::<Vec<_>>()).unwrap()
        };
        assert_eq!(mapping(&[&[0, 1], &[2]]), "(vector,(0,1,2),(1,1,1))");
        assert_eq!(mapping(&[&[0, 2], &[1, 3]]), "(vector,(0,2,1))");
        assert_eq!(mapping(&[&[0, 2, 3], &[1]]), "(vector,(0,2,1),(0,1,2))");
    }

    #[test]
    fn what_is_published_reaches_another_node_in_bounded_parts() {
        let mut here = KeyValueSpace::default();
        let mut there = KeyValueSpace::default();
        assert!((0..200_u8).all(|key| here.put(&[key], &[key; LONGEST_VALUE])));
        let parts = here.take_unsent();
        assert_eq!((parts.len(), here.take_unsent().len()), (4, 0));
        for part in parts {
            there.merge(part);
        }
        assert_eq!(there.values, here.values);
    }
}
