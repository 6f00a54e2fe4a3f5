//! The cluster's settings as they were written. The scheduler only keeps them: `config` knows what they mean.

use crate::Uid;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterSettings {
    /// In the order in which they were first set. No host has two entries of one key that list it.
    pub settings: Vec<Setting>,
    /// Only what a controller's host has changed since is taken from it, so an old file undoes no later change.
    pub heard: Vec<HeardSettings>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: String,
    pub value: String,
    /// A host list. Absent for all hosts.
    pub hosts: Option<String>,
    pub source: SettingSource,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SettingSource {
    /// `stokehold config`, as this user.
    Command(Uid),
    /// A controller's own settings. It goes when they no longer have it.
    Host(HostSource),
    /// From a backup, whose hosts and their files may be gone.
    Restored,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostSource {
    pub host: String,
    /// A file, or `snap set`.
    pub origin: String,
}

/// What a controller's own settings said of the cluster when it last started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeardSettings {
    pub host: String,
    pub values: Vec<SettingValue>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SettingValue {
    pub key: String,
    pub value: String,
}

/// All that the cluster sets for one host, in order of key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostSettings {
    pub values: Vec<SettingValue>,
}

/// A value from a host's own files, `snap set` or command line. None is a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnSetting {
    pub key: String,
    pub value: String,
    pub origin: String,
}

/// `stokehold config set`, `unset` and `apply`. It takes effect whole or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SettingsEdit {
    /// A host list. Absent for all hosts.
    pub hosts: Option<String>,
    pub set: Vec<SettingValue>,
    /// Keys, or sections such as `partitions.debug`.
    pub unset: Vec<String>,
    /// Unsets every key that is not in `set`.
    pub prune: bool,
}

/// An absent value is not set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SettingChange {
    pub key: String,
    /// A host list. Absent for all hosts.
    pub hosts: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl ClusterSettings {
    /// The entry for all hosts.
    pub fn common(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.key == key && setting.hosts.is_none())
    }
}

impl HostSettings {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.iter().find(|each| each.key == key).map(|each| each.value.as_str())
    }
}

impl From<&OwnSetting> for SettingValue {
    fn from(own: &OwnSetting) -> Self {
        Self { key: own.key.clone(), value: own.value.clone() }
    }
}
