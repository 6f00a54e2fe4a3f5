//! Fair Tree. Siblings are ordered by their part of the shares over their part of the usage, and users are numbered
//! in the order in which a walk down the tree meets them, so every user of a better-served account is behind every
//! user of a worse-served one.

use std::collections::BTreeMap;

use model::Association;
use model::associations::{Associations, DEPTH, ROOT};

use super::Scope;
use crate::tres::{BILLING, Used};

pub struct Branch<'a> {
    pub association: &'a Association,
    pub depth: u32,
    pub usage: f64,
    pub norm_shares: f64,
    pub effective_usage: f64,
    pub level: f64,
    /// Of a user.
    pub fair_share: Option<f64>,
    /// Those that compete within it. An account with `fairshare=parent` has none: its own compete with its siblings.
    children: Vec<usize>,
}

/// From the top down: each account is followed by its users, and then by its sub-accounts.
pub fn fair_tree<'a>(associations: &'a Associations, used: &BTreeMap<Scope, Used>) -> Vec<Branch<'a>> {
    let (mut tree, parents) = branches(associations, used);
    set_levels(&mut tree, &parents);
    let users = tree.iter().filter(|branch| branch.association.key.user.is_some()).count();
    let top = tree.first().map(|top| top.children.clone()).unwrap_or_default();
    Walk { tree: &mut tree, users, left: users, rank: users }.number(top, false);
    tree
}

/// Gives, for each branch, the one within which it competes, too.
fn branches<'a>(associations: &'a Associations, used: &BTreeMap<Scope, Used>) -> (Vec<Branch<'a>>, Vec<Option<usize>>) {
    let mut beneath = BTreeMap::<&str, Vec<&Association>>::new();
    for association in associations.associations.values() {
        if let Some(above) = association.above() {
            beneath.entry(above).or_default().push(association);
        }
    }
    for all in beneath.values_mut() {
        all.sort_by_key(|each| each.key.user.is_none());
    }
    let mut tree = Vec::<Branch<'a>>::new();
    let mut parents = Vec::new();
    let mut next: Vec<(&Association, u32, Option<usize>)> =
        associations.of_account(ROOT).map(|top| (top, 0, None)).into_iter().collect();
    while let Some((association, depth, parent)) = next.pop() {
        let at = tree.len();
        let is_user = association.key.user.is_some();
        let competes = is_user || association.shares.is_some() || parent.is_none();
        if let Some(parent) = parent.filter(|_| competes) {
            tree[parent].children.push(at);
        }
        let usage = used.get(&Scope::Association(association.id)).map_or(0.0, |used| used.get(BILLING));
        let norm_shares = 0.0;
        let effective_usage = 1.0;
        let level = 0.0;
        let children = Vec::new();
        tree.push(Branch {
            association,
            depth,
            usage,
            norm_shares,
            effective_usage,
            level,
            fair_share: None,
            children,
        });
        parents.push(parent);
        let within = beneath.get(association.key.account.as_str()).filter(|_| !is_user && depth as usize <= DEPTH);
        let parent = if competes { Some(at) } else { parent };
        next.extend(within.into_iter().flatten().rev().map(|each| (*each, depth + 1, parent)));
    }
    (tree, parents)
}

fn set_levels(tree: &mut [Branch<'_>], parents: &[Option<usize>]) {
    let shares = |branch: &Branch<'_>| f64::from(branch.association.shares.unwrap_or(0));
    let totals: Vec<f64> =
        tree.iter().map(|branch| branch.children.iter().map(|at| shares(&tree[*at])).sum()).collect();
    for (at, parent) in parents.iter().copied().enumerate().filter_map(|(at, parent)| Some((at, parent?))) {
        let whole = tree[parent].usage;
        let inherited = tree[parent].norm_shares;
        let branch = &mut tree[at];
        branch.effective_usage = part(branch.usage, whole);
        (branch.norm_shares, branch.level) = match (branch.association.shares, part(shares(branch), totals[parent])) {
            (None, _) => (inherited, f64::INFINITY),
            (Some(0), _) => (0.0, 0.0),
            (Some(_), norm) => (norm, norm / branch.effective_usage),
        };
    }
}

pub fn part(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

struct Walk<'t, 'a> {
    tree: &'t mut [Branch<'a>],
    users: usize,
    left: usize,
    /// Of the last user.
    rank: usize,
}

impl Walk<'_, '_> {
    /// Users who tie get one rank. Accounts that tie are walked as one, and their first user ties with the users that
    /// they tie with.
    fn number(&mut self, children: Vec<usize>, mut is_tied: bool) {
        let mut levels: Vec<(f64, usize)> = children.into_iter().map(|at| (self.tree[at].level, at)).collect();
        levels.sort_by(|left, right| right.0.total_cmp(&left.0));
        // Equal parts of unequal sums may differ in their last bits.
        for equals in levels.chunk_by(|left, right| right.0 >= left.0 * (1.0 - 1e-12)) {
            let mut within = Vec::new();
            for &(_, at) in equals {
                let branch = &mut self.tree[at];
                within.extend(&branch.children);
                if branch.association.key.user.is_some() {
                    self.rank = if is_tied { self.rank } else { self.left };
                    branch.fair_share = Some(self.rank as f64 / self.users as f64);
                    self.left -= 1;
                    is_tied = true;
                }
            }
            self.number(within, is_tied);
            is_tied = false;
        }
    }
}

#[cfg(test)]
mod tests;
