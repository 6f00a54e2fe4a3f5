//! The nodes that a job or a step still waits for.

use std::fmt;
use std::sync::Arc;

/// In the order in which they were given. Each node's report copies its job and takes the node out of one of these, so
/// neither may take a time that grows with their number: copies share the names.
#[derive(Clone, Default)]
pub struct NodeSet {
    /// Absent for a set that never had any.
    names: Option<Arc<Names>>,
    /// For each of the names.
    is_present: Vec<bool>,
    len: usize,
}

struct Names {
    given: Vec<String>,
    /// Their positions, in order of name.
    sorted: Vec<usize>,
}

impl NodeSet {
    pub const EMPTY: &Self = &Self { names: None, is_present: Vec::new(), len: 0 };

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> + Clone {
        let names = self.names.iter().flat_map(|names| &names.given);
        names.zip(&self.is_present).filter(|(_, is_present)| **is_present).map(|(name, _)| name)
    }

    pub fn first(&self) -> Option<&String> {
        self.iter().next()
    }

    pub fn to_vec(&self) -> Vec<String> {
        self.iter().cloned().collect()
    }

    pub fn contains(&self, node: &str) -> bool {
        self.position(node).is_some()
    }

    pub fn remove(&mut self, node: &str) {
        while let Some(position) = self.position(node) {
            self.is_present[position] = false;
            self.len -= 1;
        }
    }

    pub fn push(&mut self, node: String) {
        *self = self.iter().cloned().chain([node]).collect();
    }

    fn position(&self, node: &str) -> Option<usize> {
        let Names { given, sorted } = self.names.as_deref()?;
        let from = sorted.partition_point(|&position| given[position].as_str() < node);
        let mut named = sorted[from..].iter().copied().take_while(|&position| given[position] == node);
        named.find(|&position| self.is_present[position])
    }
}

impl<Name: Into<String>> FromIterator<Name> for NodeSet {
    fn from_iter<All: IntoIterator<Item = Name>>(names: All) -> Self {
        let given: Vec<String> = names.into_iter().map(Into::into).collect();
        let len = given.len();
        let mut sorted = Vec::from_iter(0..len);
        sorted.sort_unstable_by_key(|&position| &given[position]);
        Self { names: (len > 0).then(|| Arc::new(Names { given, sorted })), is_present: vec![true; len], len }
    }
}

impl PartialEq for NodeSet {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl fmt::Debug for NodeSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded!(256))]

        #[test]
        fn it_behaves_as_a_list_and_leaves_its_copies_alone(
            given in prop::collection::vec("[a-f]", 0..8),
            changes in prop::collection::vec(("[a-f]", any::<bool>()), 0..12),
        ) {
            let first = NodeSet::from_iter(&given);
            let mut set = first.clone();
            let mut list = given.clone();
            for (node, joins) in changes {
                prop_assert_eq!(set.contains(&node), list.contains(&node));
                if joins {
                    set.push(node.clone());
                    list.push(node);
                } else {
                    set.remove(&node);
                    list.retain(|each| *each != node);
                }
                prop_assert_eq!((set.len(), &set.to_vec()), (list.len(), &list));
            }
            prop_assert_eq!(first.to_vec(), given);
        }
    }
}
