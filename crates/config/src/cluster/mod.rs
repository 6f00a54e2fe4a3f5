//! The settings that the journal keeps for the whole cluster: what they come to, and how they are changed.

mod changes;
mod edit;
mod merge;

use std::collections::BTreeSet;

use model::grammar::hostlist;
use model::{ClusterSettings, HostSettings, SettingValue};

pub use self::changes::changes;
pub use self::edit::edit;
pub use self::merge::{detach, merge, note, rename_host};
use crate::schema::{self, Scope};
use crate::{Error, Layers, Origin, Settings};

#[derive(Clone, Debug, Default)]
pub struct Resolved {
    /// What holds for all hosts.
    pub settings: Settings,
    /// Those of them that hosts read.
    common: Vec<SettingValue>,
    listed: Vec<(BTreeSet<String>, SettingValue)>,
}

impl Resolved {
    pub fn of(cluster: &ClusterSettings) -> Result<Self, Error> {
        let mut resolved = Self::default();
        let mut layers = Layers::default();
        for setting in &cluster.settings {
            let value = SettingValue { key: setting.key.clone(), value: setting.value.clone() };
            if let Some(hosts) = &setting.hosts {
                resolved.listed.push((expand(hosts), value));
                continue;
            }
            layers.add_value(&value.key, &value.value, &Origin::CLUSTER)?;
            if schema::scope_of(&value.key).is_some_and(Scope::is_per_host) {
                resolved.common.push(value);
            }
        }
        resolved.settings = layers.settings()?;
        Ok(resolved)
    }

    pub fn for_host(&self, host: &str) -> HostSettings {
        let listed = self.listed.iter().filter(|(hosts, _)| hosts.contains(host)).map(|(_, value)| value);
        let mut values: Vec<SettingValue> = listed.chain(&self.common).cloned().collect();
        // The sort is stable, so a value for the host itself stays in front.
        values.sort_by(|left, right| left.key.cmp(&right.key));
        values.dedup_by(|later, first| later.key == first.key);
        HostSettings { values }
    }

    /// Those that have a value which others lack.
    pub fn listed_hosts(&self) -> BTreeSet<&str> {
        self.listed.iter().flat_map(|(hosts, _)| hosts).map(String::as_str).collect()
    }
}

/// A host's own values win, but for those that it publishes: the journal may have later ones.
pub fn on_host(own: &Layers, cluster: &HostSettings) -> Result<Settings, Error> {
    let mut layers = own.clone();
    if own.mode().runs(crate::Service::Controller) {
        layers.retain(|row| row.scope() != Scope::Site);
    }
    for SettingValue { key, value } in &cluster.values {
        if *layers.origin(key) == Origin::Default && schema::scope_of(key).is_none_or(Scope::is_per_host) {
            layers.set(key, value, &Origin::CLUSTER)?;
        }
    }
    layers.settings()
}

/// For a host that has yet to hear from its cluster: what its own controller will publish, if it has one.
pub fn presumed(own: &Layers) -> HostSettings {
    let is_published = |key: &str| schema::scope_of(key) == Some(Scope::Site);
    let mut values: Vec<SettingValue> = own.own().iter().map(SettingValue::from).collect();
    values.retain(|value| own.mode().runs(crate::Service::Controller) && is_published(&value.key));
    HostSettings { values }
}

/// Of a list that [`compress`] made.
fn expand(hosts: &str) -> BTreeSet<String> {
    hostlist::expand(hosts).unwrap_or_default().into_iter().collect()
}

fn compress(hosts: impl IntoIterator<Item = String>) -> String {
    let mut hosts = Vec::from_iter(hosts);
    hosts.sort_by(|left, right| hostlist::compare(left, right));
    hostlist::compress(hosts)
}
