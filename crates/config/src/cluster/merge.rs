//! How a controller's own settings, from `snap set` or its files, come into the journal. What was changed last holds.

use model::{ClusterSettings, HeardSettings, HostSource, OwnSetting, Setting, SettingSource, SettingValue};

use super::edit::set_for_all;
use crate::schema::{self, Scope};

fn published(own: &[OwnSetting]) -> impl Iterator<Item = &OwnSetting> {
    own.iter().filter(|setting| schema::scope_of(&setting.key).is_some_and(Scope::is_published))
}

/// Takes what `host` has changed since it was last heard.
pub fn merge(cluster: &ClusterSettings, host: &str, own: &[OwnSetting]) -> ClusterSettings {
    let before = cluster.heard.iter().find(|heard| heard.host == host).map_or(&[][..], |heard| &heard.values);
    let mut merged = note(cluster, host, own);
    for each in published(own) {
        let is_taken = match cluster.common(&each.key) {
            Some(present) if present.value == each.value => match &present.source {
                SettingSource::Host(source) => source.host == host,
                SettingSource::Restored => true,
                SettingSource::Command(_) => false,
            },
            _ => !before.contains(&SettingValue::from(each)),
        };
        if is_taken {
            let source = SettingSource::Host(HostSource { host: host.to_owned(), origin: each.origin.clone() });
            let setting = Setting { key: each.key.clone(), value: each.value.clone(), hosts: None, source };
            set_for_all(&mut merged.settings, setting);
        }
    }
    merged.settings.retain(|setting| match &setting.source {
        SettingSource::Host(source) if source.host == host => own.iter().any(|each| each.key == setting.key),
        _ => true,
    });
    merged
}

/// Takes nothing from `host`, so that only its later changes count.
pub fn note(cluster: &ClusterSettings, host: &str, own: &[OwnSetting]) -> ClusterSettings {
    let mut noted = cluster.clone();
    let values = published(own).map(SettingValue::from).collect();
    match noted.heard.iter_mut().find(|heard| heard.host == host) {
        Some(heard) => heard.values = values,
        None => noted.heard.push(HeardSettings { host: host.to_owned(), values }),
    }
    noted
}

/// For a journal that only one host can have: if that was heard under another name, it has been renamed.
pub fn rename_host(cluster: &mut ClusterSettings, host: &str) {
    let [only] = &mut cluster.heard[..] else { return };
    host.clone_into(&mut only.host);
    for setting in &mut cluster.settings {
        if let SettingSource::Host(source) = &mut setting.source {
            host.clone_into(&mut source.host);
        }
    }
}

/// After a restore, a value must not go because the restoring host's files lack it.
pub fn detach(cluster: &mut ClusterSettings) {
    for setting in cluster.settings.iter_mut().filter(|setting| matches!(setting.source, SettingSource::Host(_))) {
        setting.source = SettingSource::Restored;
    }
}
