//! `stokehold config`: the cluster's settings, from any of its hosts.

pub mod edit;
mod show;

use std::io::{self, Write};
use std::path::PathBuf;

use api::{AccountsQuery, AuditQuery, Client};
use clap::{Args, Subcommand};
use config::schema;
use model::{AuditKind, Text};

use crate::audit_log;
use crate::{Error, Failure};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Invalid(#[from] config::Error),
    #[error(transparent)]
    Script(#[from] crate::encoding::UnreadableRules),
    #[error("{0}: there is no such partition")]
    NoPartition(Text),
}

impl Failure for ConfigError {}

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(Args)]
struct Hosts {
    /// Only for these, such as gpu[01-16] [default: all]
    #[arg(long, visible_alias = "nodes", value_name = "LIST")]
    hosts: Option<String>,
}

#[derive(Args)]
struct FileOptions {
    #[command(flatten)]
    hosts: Hosts,
    /// Also unset what the file does not have
    #[arg(long, requires = "file")]
    prune: bool,
}

#[derive(Subcommand)]
enum Verb {
    /// Print a key's value, or the values in a section such as `power`
    Get {
        key: Option<String>,
        /// As it is on that host [default: this one]
        #[arg(long, visible_alias = "node", value_name = "NAME")]
        host: Option<String>,
    },
    /// Change settings, all of them or none
    Set {
        /// A script may be given as KEY=@FILE
        #[arg(required = true, value_name = "KEY=VALUE")]
        assignments: Vec<String>,
        #[command(flatten)]
        hosts: Hosts,
    },
    /// Give keys, or whole sections such as `partitions.debug`, their defaults back
    Unset {
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
        #[command(flatten)]
        hosts: Hosts,
    },
    /// Set what a YAML file has
    Apply {
        file: PathBuf,
        #[command(flatten)]
        options: FileOptions,
    },
    /// Show what `apply` would change, or with no file where hosts differ from the cluster; exit with 1 if anything does
    Diff {
        #[arg(required_if_eq("prune", "true"))]
        file: Option<PathBuf>,
        #[command(flatten)]
        options: FileOptions,
    },
    /// Show who changed which setting, and when
    History {
        /// A key or a section [default: all]
        key: Option<String>,
    },
}

pub fn main(Options { verb }: Options) -> Result<u8, Error> {
    match verb {
        None => show::all(None),
        Some(Verb::Get { key: None, host }) => show::all(host.as_deref()),
        Some(Verb::Get { key: Some(key), host }) => show::one(&key, host.as_deref()),
        Some(Verb::Set { assignments, hosts }) => edit::commit(edit::assigning(&assignments, hosts.hosts)?),
        Some(Verb::Unset { keys, hosts }) => {
            edit::commit(model::SettingsEdit { hosts: hosts.hosts, unset: keys, ..Default::default() })
        }
        Some(Verb::Apply { file, options }) => edit::commit(edit::applying(&file, options.hosts.hosts, options.prune)?),
        Some(Verb::Diff { file: Some(file), options }) => {
            edit::rehearse(edit::applying(&file, options.hosts.hosts, options.prune)?)
        }
        Some(Verb::Diff { file: None, options }) => differences(options.hosts.hosts.as_deref()),
        Some(Verb::History { key }) => history(key.as_deref()),
    }
}

fn differences(hosts: Option<&str>) -> Result<u8, Error> {
    use model::grammar::hostlist;
    let wanted = hosts.map(hostlist::expand).transpose()?;
    let health = Client::default().health()?;
    let mut status = 0;
    for difference in health.differences.iter().chain(&health.overruled) {
        let mut hosts = hostlist::expand(&difference.hosts)?;
        hosts.retain(|host| wanted.as_ref().is_none_or(|wanted| wanted.contains(host)));
        if !hosts.is_empty() {
            writeln!(io::stdout(), "{}: {}", hostlist::compress(hosts), Text::from(difference.text.as_str()))?;
            status = 1;
        }
    }
    Ok(status)
}

fn history(key: Option<&str>) -> Result<u8, Error> {
    if let Some(key) = key {
        config::check_name(key).map_err(ConfigError::from)?;
    }
    let audit = Some(AuditQuery { kinds: vec![AuditKind::Setting], actors: Vec::new() });
    let is_wanted = |name: &str| key.is_none_or(|key| schema::is_within(name, key));
    audit_log::print(AccountsQuery { audit, ..AccountsQuery::default() }, is_wanted, audit_log::Form::Table)
}
