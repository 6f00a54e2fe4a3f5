//! Placement under limits that pull a job of several nodes different ways, where no one order of the nodes will do.

use std::collections::BTreeMap;

use model::NodeAllocation;

use super::classes::{NodeClass, Selection};
use super::{Candidate, Search};
use crate::layout::Shape;
use crate::limits::Allowance;

/// What a node gives towards the job's nodes, tasks, pooled devices and minima, and costs of its nodes and maxima.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Profile {
    gives: Vec<u64>,
    costs: Vec<u64>,
    /// With as much as the node can carry. It only tells classes apart, as do the features.
    most_costs: Vec<u64>,
    features: Vec<String>,
}

/// Whether the job's tasks would pass a limit even if each ran where a task uses the least of it. The search counts
/// only a node's least load against the limits, so it would try set after set in vain.
fn are_tasks_too_costly(allowance: &Allowance<'_, '_>, shape: &Shape<'_>, candidates: &[Candidate<'_, '_>]) -> bool {
    let (tasks @ 1.., 0) = shape.needs() else { return false };
    let left = allowance.maxima_left();
    let mut is_passed = vec![true; left.len()];
    let loads = candidates.iter().filter_map(|(_, inventory)| shape.least_and_most(inventory));
    for load in loads.flat_map(<[NodeAllocation; 2]>::from) {
        for (number, cost) in allowance.towards_maxima(&load).into_iter().enumerate() {
            let in_all = u128::from(cost) * u128::from(tasks) / u128::from(load.tasks.len().max(1));
            is_passed[number] &= in_all > left[number].into();
        }
        if !is_passed.contains(&true) {
            return false;
        }
    }
    true
}

impl Search<'_> {
    /// Tries every set of nodes, but for those that differ from another only in names.
    pub(super) fn lay_out_exhaustively<'h, 'i>(
        &self,
        allowance: &Allowance<'_, '_>,
        shape: &Shape<'_>,
        required: &[Candidate<'h, 'i>],
        others: &[Candidate<'h, 'i>],
    ) -> Option<Vec<NodeAllocation>> {
        if are_tasks_too_costly(allowance, shape, &[required, others].concat()) {
            return None;
        }
        let (tasks, pooled) = shape.needs();
        let needs = [shape.min_nodes, tasks, pooled].map(u64::from).into_iter().chain(allowance.minima());
        let mut missing = Vec::from_iter(needs.map(i128::from));
        let limits = std::iter::once(shape.most_nodes().into()).chain(allowance.maxima_left());
        let mut left = Vec::from_iter(limits.map(i128::from));
        for candidate in required {
            let Profile { gives, costs, .. } = self.profile(allowance, shape, *candidate)?;
            for (rest, amount) in missing.iter_mut().zip(gives).chain(left.iter_mut().zip(costs)) {
                *rest -= i128::from(amount);
            }
        }
        let (classes, members) = self.classes(allowance, shape, others);
        Selection::new(&classes, missing, left).find(|counts| {
            let mut chosen = required.to_vec();
            for (members, count) in members.iter().zip(counts) {
                chosen.extend(members.iter().take(*count as usize));
            }
            let allocation = self.lay_out(shape, &chosen, std::iter::empty())?;
            allowance.breach(&allocation).is_none().then_some(allocation)
        })
    }

    /// Each class with its nodes, both in order of preference.
    fn classes<'h, 'i>(
        &self,
        allowance: &Allowance<'_, '_>,
        shape: &Shape<'_>,
        candidates: &[Candidate<'h, 'i>],
    ) -> (Vec<NodeClass>, Vec<Vec<Candidate<'h, 'i>>>) {
        let mut numbers = BTreeMap::new();
        let mut classes = Vec::new();
        let mut members = Vec::new();
        for candidate in candidates {
            let Some(profile) = self.profile(allowance, shape, *candidate) else { continue };
            let number = *numbers.entry(profile.clone()).or_insert(classes.len());
            if number == classes.len() {
                classes.push(NodeClass { count: 0, gives: profile.gives, costs: profile.costs });
                members.push(Vec::new());
            }
            classes[number].count += 1;
            members[number].push(*candidate);
        }
        (classes, members)
    }

    /// None if the job cannot use the node.
    fn profile(
        &self,
        allowance: &Allowance<'_, '_>,
        shape: &Shape<'_>,
        (host, inventory): Candidate<'_, '_>,
    ) -> Option<Profile> {
        let (least, most) = shape.least_and_most(inventory)?;
        let (tasks, pooled) = shape.capacity(inventory)?;
        let named = self.joint_constraint().map(|constraint| constraint.features()).unwrap_or_default();
        Some(Profile {
            gives: [1, tasks.into(), pooled.into()].into_iter().chain(allowance.towards_minima(&most)).collect(),
            costs: std::iter::once(1).chain(allowance.towards_maxima(&least)).collect(),
            most_costs: allowance.towards_maxima(&most),
            features: host.node.features().iter().filter(|name| named.contains(&name.as_str())).cloned().collect(),
        })
    }
}
