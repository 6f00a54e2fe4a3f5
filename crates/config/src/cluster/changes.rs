//! What differs between two states of the cluster's settings.

use std::collections::{BTreeMap, BTreeSet};

use model::{ClusterSettings, SettingChange};

use super::{compress, expand};

/// Each key's value for all hosts, and for each host that has its own.
fn values(cluster: &ClusterSettings) -> BTreeMap<(&str, Option<String>), &str> {
    let mut values = BTreeMap::new();
    for setting in &cluster.settings {
        let hosts = match &setting.hosts {
            Some(hosts) => expand(hosts).into_iter().map(Some).collect(),
            None => vec![None],
        };
        values.extend(hosts.into_iter().map(|host| ((setting.key.as_str(), host), setting.value.as_str())));
    }
    values
}

/// In order of key. Hosts whose value changes alike are in one entry.
pub fn changes(before: &ClusterSettings, after: &ClusterSettings) -> Vec<SettingChange> {
    let before = values(before);
    let after = values(after);
    let mut groups = BTreeMap::<_, Vec<String>>::new();
    for place @ (key, host) in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let from = before.get(place).copied();
        let to = after.get(place).copied();
        if from != to {
            groups.entry((*key, host.is_some(), from, to)).or_default().extend(host.clone());
        }
    }
    let change = |((key, is_for_some, from, to), hosts): ((&str, bool, Option<&str>, Option<&str>), _)| SettingChange {
        key: key.to_owned(),
        hosts: is_for_some.then(|| compress(hosts)),
        from: from.map(str::to_owned),
        to: to.map(str::to_owned),
    };
    groups.into_iter().map(change).collect()
}
