//! What holds on a host: the journal's settings, with the host's own over them.

use std::io::{self, Write};
use std::time::Duration;

use api::{Client, SettingsReply};
use config::schema::{self, Scope};
use config::table::{self, Line};
use config::{Layers, Origin};
use model::grammar::hostlist;
use model::{Setting, SettingSource, Text};

use super::ConfigError;
use crate::admin::settings::{self, APPLY};
use crate::error::say;
use crate::{Error, names};

/// A host whose cluster is down can still show its own.
const PATIENCE: Duration = Duration::from_secs(2);

struct View {
    /// As far as the controller knows, and so without what is local.
    layers: Layers,
    lines: Vec<Line>,
}

pub fn all(host: Option<&str>) -> Result<u8, Error> {
    io::stdout().write_all(table::render_lines(view(host)?.lines).as_bytes())?;
    Ok(0)
}

/// A key's value stands alone, for scripts.
pub fn one(name: &str, host: Option<&str>) -> Result<u8, Error> {
    config::check_name(name).map_err(ConfigError::from)?;
    let View { layers, mut lines } = view(host)?;
    lines.retain(|line| schema::is_within(&line.key, name));
    if lines.is_empty() {
        let is_local = schema::scope_of(name) == Some(Scope::Local);
        return Err(if is_local {
            ConfigError::from(config::Error::Local(name.into()))
        } else {
            ConfigError::NoPartition(name.into())
        }
        .into());
    }
    if schema::is_section(name) {
        io::stdout().write_all(table::render_lines(lines).as_bytes())?;
        return Ok(0);
    }
    let effective = layers.effective().into_iter().find(|setting| setting.key == name);
    let whole = effective.as_ref().filter(|setting| table::brief(setting.row.kind, setting.shown()) == lines[0].value);
    let value = whole.map_or(lines[0].value.as_str(), |setting| setting.shown());
    io::stdout().write_all(&crate::encoding::for_a_terminal(format!("{value}\n").as_bytes()))?;
    Ok(0)
}

fn view(host: Option<&str>) -> Result<View, Error> {
    let local = if host.is_none() { local_table()? } else { None };
    let mut client = if local.is_some() { Client::default().with_patience(Some(PATIENCE)) } else { Client::default() };
    let reply = match (client.settings(host), &local) {
        (Ok(reply), _) => reply,
        (Err(error), Some(local)) => {
            say("stokehold", format_args!("warning: these are only this host's own, without the cluster's: {error}"));
            return Ok(View { layers: Layers::default(), lines: local.clone() });
        }
        (Err(error), None) => return Err(error.into()),
    };
    for warning in reply.warnings.iter().filter(|_| local.is_none()) {
        say("stokehold", format_args!("warning: {}", Text::from(warning.as_str())));
    }
    let layers = layers(&reply).map_err(ConfigError::from)?;
    let local = local.unwrap_or_default();
    let with_local = |line: Line| {
        let own = local.iter().find(|own| own.key == line.key);
        match schema::scope_of(&line.key) {
            Some(Scope::Local) => own.cloned(),
            _ => Some(own.filter(|own| is_from_here(own, &line, &reply)).cloned().unwrap_or(line)),
        }
    };
    Ok(View { lines: table::lines(&layers).into_iter().filter_map(with_local).collect(), layers })
}

/// Whether the host's own table is right about the key. It is the more exact about where a value was written.
fn is_from_here(own: &Line, line: &Line, reply: &SettingsReply) -> bool {
    if own.origin == Origin::Default.to_string() {
        return false;
    }
    let is_published_here = |setting: &Setting| {
        setting.key == own.key && matches!(&setting.source, SettingSource::Host(source) if source.host == reply.host)
    };
    schema::scope_of(&own.key) == Some(Scope::Host)
        || reply.own.iter().any(|each| each.key == own.key)
        || (own.value == line.value && reply.settings.iter().any(is_published_here))
}

/// Nothing on a host whose daemons are started by hand.
fn local_table() -> Result<Option<Vec<Line>>, Error> {
    let applied = match settings::applied() {
        Err(_) if !settings::is_snap() && api::gateway_socket().exists() => return Ok(None),
        applied => applied?,
    };
    let current = settings::current().transpose().map_err(ConfigError::from)?;
    if current.as_ref().is_some_and(|current| *current != applied) {
        say("stokehold", format_args!("config.d has changed since it was applied; `{APPLY}` applies it"));
    }
    Ok(Some(table::parse(&current.unwrap_or(applied))))
}

fn layers(reply: &SettingsReply) -> Result<Layers, config::Error> {
    let mut layers = Layers::default();
    let lists_host = |hosts: &str| hostlist::expand(hosts).is_ok_and(|names| names.contains(&reply.host));
    let common = reply.settings.iter().filter(|setting| setting.hosts.is_none());
    let listed = reply.settings.iter().filter(|setting| setting.hosts.as_deref().is_some_and(lists_host));
    for setting in common.chain(listed) {
        layers.add_value(&setting.key, &setting.value, &Origin::Cluster(source(setting).into()))?;
    }
    for own in &reply.own {
        layers.set(&own.key, &own.value, &Origin::Cluster(own.origin.clone().into()))?;
    }
    Ok(layers)
}

fn source(setting: &Setting) -> String {
    let hosts = setting.hosts.as_ref().map(|hosts| format!(" for {hosts}")).unwrap_or_default();
    match &setting.source {
        SettingSource::Command(uid) => format!("config set{hosts}, by {}", names::user(*uid)),
        SettingSource::Host(source) => format!("{} on {}", source.origin, source.host),
        SettingSource::Restored => "a backup".to_owned(),
    }
}
