//! Works out a change of the settings on this host, which knows users' names and has the files, and sends it.

use std::io::{self, Write};
use std::path::Path;

use api::{Client, SettingsReply};
use config::schema::{self, Kind};
use config::{Layers, Origin};
use model::{SettingChange, SettingValue, SettingsEdit, Text};

use super::ConfigError;
use crate::error::say;
use crate::{Error, encoding};

const ORIGIN: Origin = Origin::Option("config set");

pub fn assigning(assignments: &[String], hosts: Option<String>) -> Result<SettingsEdit, ConfigError> {
    let mut layers = Layers::default();
    for assignment in assignments {
        assign(&mut layers, assignment, &ORIGIN)?;
    }
    Ok(setting(&layers, hosts, false))
}

/// As [`Layers::assign`], but a script's value may be `@FILE`.
pub fn assign(layers: &mut Layers, assignment: &str, origin: &Origin) -> Result<(), ConfigError> {
    let is_script = |key: &str| schema::find(key).is_some_and(|(row, _)| row.kind == Kind::Script);
    let Some((key, path)) = assignment.split_once("=@").filter(|(key, _)| is_script(key)) else {
        return Ok(layers.assign(assignment, origin)?);
    };
    Ok(layers.set(key, &encoding::read_rules(Path::new(path))?, origin)?)
}

pub fn applying(file: &Path, hosts: Option<String>, prune: bool) -> Result<SettingsEdit, ConfigError> {
    let mut layers = Layers::default();
    layers.add_file(file, &Origin::File(file.to_owned()))?;
    Ok(setting(&layers, hosts, prune))
}

fn setting(layers: &Layers, hosts: Option<String>, prune: bool) -> SettingsEdit {
    let is_secret = |key: &str| schema::scope_of(key) == Some(schema::Scope::Local);
    let mut set: Vec<SettingValue> = layers.values().iter().map(SettingValue::from).collect();
    // The controller refuses those by their keys, and need not be sent a password for that.
    for value in set.iter_mut().filter(|value| is_secret(&value.key)) {
        value.value.clear();
    }
    SettingsEdit { hosts, set, unset: Vec::new(), prune }
}

pub fn commit(edit: SettingsEdit) -> Result<u8, Error> {
    tell(&Client::default().edit_settings(edit, false)?).map(|()| 0)
}

pub fn rehearse(edit: SettingsEdit) -> Result<u8, Error> {
    let reply = Client::default().edit_settings(edit, true)?;
    tell(&reply).map(|()| u8::from(!reply.changes.is_empty()))
}

fn tell(reply: &SettingsReply) -> Result<(), Error> {
    for SettingChange { key, hosts, from, to } in &reply.changes {
        let kind = schema::find(key).map_or(Kind::Text, |(row, _)| row.kind);
        let [from, to] = [from, to].map(|value| match value.as_deref() {
            None => "(unset)".to_owned(),
            Some("") if schema::find(key).is_none() => "(declared)".to_owned(),
            Some(value) => config::table::brief(kind, value),
        });
        let hosts = hosts.as_ref().map(|hosts| format!(" on {hosts}")).unwrap_or_default();
        writeln!(io::stdout(), "{key}{hosts}: {from} -> {to}")?;
    }
    for warning in &reply.warnings {
        say("stokehold", format_args!("warning: {}", Text::from(warning.as_str())));
    }
    Ok(())
}
