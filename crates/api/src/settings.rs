//! The cluster's settings, which the journal keeps.

use model::{OwnSetting, Setting, SettingChange, SettingsEdit, Token};

/// A question or an order about the settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SettingsRequest {
    /// With this host's own values. An empty name is the host that asks.
    Show(String),
    /// For administrators, unless it is a dry run.
    Change(SettingsOrder),
}

/// A change to the settings, with a token that makes it safe to repeat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SettingsOrder {
    pub token: Token,
    pub edit: SettingsEdit,
    /// It is checked and answered, and nothing is changed.
    pub is_dry_run: bool,
}

/// The first three fields answer [`SettingsRequest::Show`], and the others a change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SettingsReply {
    pub host: String,
    pub settings: Vec<Setting>,
    /// Those of the host's own values that win over the cluster's, as far as its daemons are connected.
    pub own: Vec<OwnSetting>,
    pub changes: Vec<SettingChange>,
    pub warnings: Vec<String>,
}
