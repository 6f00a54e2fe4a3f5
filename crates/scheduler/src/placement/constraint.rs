//! Lays a job out under one choice of a constraint such as `[rack1|rack2]&big*2`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use model::NodeAllocation;
use model::grammar::constraint::Choice;

use super::Candidate;
use crate::layout::Shape;
use crate::nodes::Host;

/// `required` are all used, and `others` are in order of preference.
pub fn lay_out(
    shape: &Shape<'_>,
    choice: &Choice,
    required: &[Candidate<'_, '_>],
    others: &[Candidate<'_, '_>],
) -> Option<Vec<NodeAllocation>> {
    let is_admitted = |(host, _): &Candidate<'_, '_>| choice.admits(&host.node.features());
    if !required.iter().all(is_admitted) {
        return None;
    }
    let mut others = Vec::from_iter(others.iter().copied().filter(is_admitted));
    others.retain(|(_, inventory)| shape.capacity(inventory).is_some());
    with_counts(shape, choice, required, &others).or_else(|| {
        // The first nodes that meet the counts may be too small to carry the job.
        others.sort_by_cached_key(|(_, inventory)| Reverse(shape.capacity(inventory)));
        with_counts(shape, choice, required, &others)
    })
}

fn with_counts(
    shape: &Shape<'_>,
    choice: &Choice,
    required: &[Candidate<'_, '_>],
    others: &[Candidate<'_, '_>],
) -> Option<Vec<NodeAllocation>> {
    let mut counts = Counts { choice, members: vec![Vec::new(); choice.counts.len()] };
    let mut chosen = Vec::new();
    let mut rest = Vec::new();
    for (host, inventory) in required {
        counts.add(host, &mut BTreeSet::new());
        chosen.push(*inventory);
    }
    for (host, inventory) in others {
        if !counts.are_met() && counts.add(host, &mut BTreeSet::new()) {
            chosen.push(*inventory);
        } else {
            rest.push(*inventory);
        }
    }
    if counts.are_met() { shape.lay_out(&chosen, rest.into_iter()) } else { None }
}

/// Which nodes stand for each of a choice's counts.
struct Counts<'c, 'h> {
    choice: &'c Choice,
    members: Vec<Vec<&'h Host>>,
}

impl<'h> Counts<'_, 'h> {
    fn is_met(&self, count: usize) -> bool {
        self.members[count].len() >= self.choice.counts[count].1 as usize
    }

    fn are_met(&self) -> bool {
        (0..self.members.len()).all(|count| self.is_met(count))
    }

    /// Finds the node a count that is not among those `tried`. It may take the place of a node that can move to
    /// another.
    fn add(&mut self, host: &'h Host, tried: &mut BTreeSet<usize>) -> bool {
        for (count, (wanted, _)) in self.choice.counts.iter().enumerate() {
            if !wanted.holds(&host.node.features()) || !tried.insert(count) {
                continue;
            }
            if !self.is_met(count) {
                self.members[count].push(host);
                return true;
            }
            for at in 0..self.members[count].len() {
                if self.add(self.members[count][at], tried) {
                    self.members[count][at] = host;
                    return true;
                }
            }
        }
        false
    }
}
