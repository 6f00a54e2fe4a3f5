//! `stokehold config set`, `unset` and `apply`.

use std::collections::BTreeSet;

use model::grammar::hostlist;
use model::{ClusterSettings, Setting, SettingSource, SettingValue, SettingsEdit, Uid, limits};

use super::{compress, expand};
use crate::layers::check_name;
use crate::schema::{self, Scope};
use crate::{Error, Layers, Origin, value};

/// Each value is checked by itself. [`super::Resolved`] checks them together.
pub fn edit(cluster: &ClusterSettings, edit: &SettingsEdit, by: Uid) -> Result<ClusterSettings, Error> {
    let hosts = edit.hosts.as_deref().map(host_list).transpose()?;
    let mut settings = cluster.settings.clone();
    for name in &edit.unset {
        check_name(name)?;
        check_scope(name, false)?;
        remove(&mut settings, hosts.as_ref(), |key| schema::is_within(key, name));
    }
    for SettingValue { key, value } in &edit.set {
        check_scope(key, hosts.is_some())?;
        Layers::default().add_value(key, value, &Origin::CLUSTER)?;
        let setting =
            Setting { key: key.clone(), value: value.clone(), hosts: None, source: SettingSource::Command(by) };
        match &hosts {
            Some(hosts) => set_for(&mut settings, setting, hosts),
            None => set_for_all(&mut settings, setting),
        }
    }
    if edit.prune {
        remove(&mut settings, hosts.as_ref(), |key| edit.set.iter().all(|value| value.key != key));
    }
    let bytes =
        |setting: &Setting| setting.key.len() + setting.value.len() + setting.hosts.as_ref().map_or(0, String::len);
    if settings.iter().map(bytes).sum::<usize>() > limits::SETTINGS_BYTES {
        return Err(Error::TooMuch);
    }
    Ok(ClusterSettings { settings, heard: cluster.heard.clone() })
}

fn host_list(text: &str) -> Result<BTreeSet<String>, Error> {
    let names = hostlist::expand(text).map_err(Error::Hosts)?;
    if names.is_empty() {
        return Err(Error::Hosts(model::ParseError::malformed(text, "one host or more")));
    }
    names.iter().map(|name| value::host(name).map_err(Error::Hosts)).collect()
}

fn check_scope(key: &str, is_for_some: bool) -> Result<(), Error> {
    match schema::scope_of(key) {
        Some(Scope::Local) => Err(Error::Local(key.to_owned())),
        Some(Scope::Cluster) if is_for_some => Err(Error::NotPerHost(key.to_owned())),
        _ => Ok(()),
    }
}

/// With no `hosts`, only the values for all hosts go.
fn remove(settings: &mut Vec<Setting>, hosts: Option<&BTreeSet<String>>, is_meant: impl Fn(&str) -> bool) {
    settings.retain_mut(|setting| match (hosts, &mut setting.hosts) {
        _ if !is_meant(&setting.key) => true,
        (None, listed) => listed.is_some(),
        (Some(_), None) => true,
        (Some(hosts), Some(listed)) => {
            *listed = compress(&expand(listed) - hosts);
            !listed.is_empty()
        }
    });
}

/// A partition's keys stay together, as the order of the partitions can decide which is the default.
pub(super) fn set_for_all(settings: &mut Vec<Setting>, new: Setting) {
    if let Some(old) = settings.iter_mut().find(|old| old.key == new.key && old.hosts.is_none()) {
        return *old = new;
    }
    let partition = |key: &str| key.strip_prefix("partitions.")?.split('.').next().map(str::to_owned);
    let own = partition(&new.key);
    let last_sibling = settings.iter().rposition(|old| own.is_some() && partition(&old.key) == own);
    settings.insert(last_sibling.map_or(settings.len(), |at| at + 1), new);
}

fn set_for(settings: &mut Vec<Setting>, new: Setting, hosts: &BTreeSet<String>) {
    remove(settings, Some(hosts), |key| key == new.key);
    let is_alike = |old: &&mut Setting| old.key == new.key && old.value == new.value && old.source == new.source;
    match settings.iter_mut().filter(is_alike).find_map(|old| old.hosts.as_mut()) {
        Some(listed) => *listed = compress(&expand(listed) | hosts),
        None => settings.push(Setting { hosts: Some(compress(hosts.clone())), ..new }),
    }
}
