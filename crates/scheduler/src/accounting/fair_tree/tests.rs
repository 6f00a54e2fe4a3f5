//! Fair Tree against Slurm 22.05.8. `slurm.txt` is its `sshare -a -m -P`, after 18 jobs of 5 s and with no decay.

use std::collections::BTreeMap;

use model::associations::Associations;
use model::{Association, AssociationEntry, AssociationKey, Person};

use super::{fair_tree, part};
use crate::accounting::Scope;
use crate::tres::{BILLING, Used};

/// `a1` ties with `a2`, and `c` with `d`. We rank the users of tied accounts together. Slurm walks one account and then
/// the other (`a2` before `a1`, but `c` before `d`), and gives the users on either side of the seam one rank.
const MERGED: [(&str, &str, &str); 5] = [
    ("a1", "u1", "0.440000"),
    ("a1", "u2", "0.440000"),
    ("d", "u3", "0.240000"),
    ("c", "u2", "0.200000"),
    ("c", "u1", "0.160000"),
];

#[test]
fn the_same_usage_gives_the_figures_that_slurm_gives() {
    let mut associations = Associations::default();
    let mut used = BTreeMap::new();
    let mut expected = BTreeMap::new();
    let mut path = Vec::new();
    for (line, id) in include_str!("slurm.txt").lines().skip(1).zip(1..) {
        let cells: Vec<&str> = line.split('|').collect();
        let [indented, user, partition, shares, norm, raw, usage, effective, fair, level] = cells[..] else {
            panic!("{line}");
        };
        let account = indented.trim();
        let some = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        path.truncate(indented.len() - account.len());
        let person = some(user).map(|name| Person { uid: None, name: Some(name) });
        let parent = path.last().copied().filter(|_| person.is_none());
        let key = AssociationKey { account: account.into(), user: person, partition: some(partition) };
        associations.put(AssociationEntry::Association(Association {
            id,
            shares: shares.parse().ok(),
            ..Association::new(key, parent)
        }));
        let seconds = BTreeMap::from([(BILLING.to_owned(), raw.parse().unwrap())]);
        used.insert(Scope::Association(id), Used { seconds, wall_seconds: 0.0 });
        let fair = MERGED.iter().find(|each| (each.0, each.1) == (account, user)).map_or(fair, |each| each.2);
        expected.insert(id, (line, [norm, usage, effective, fair, level]));
        path.push(account);
    }
    let tree = fair_tree(&associations, &used);
    assert_eq!(tree.len(), expected.len());
    for branch in &tree {
        let shared = branch.association.shares.is_some();
        let is_top = branch.depth == 0;
        let figures = [
            Some(branch.norm_shares),
            (!is_top).then(|| part(branch.usage, tree[0].usage)),
            Some(branch.effective_usage),
            branch.fair_share,
            shared.then_some(branch.level),
        ];
        let (line, slurm) = expected[&branch.association.id];
        assert_eq!(
            figures.map(|figure| figure.map_or(String::new(), |figure| format!("{figure:.6}"))),
            slurm,
            "{line}"
        );
    }
}
