//! The table of settings, in a file for each section. A new setting is one row there and one field of [`Settings`].

pub(crate) mod backup;
pub(crate) mod compute;
pub(crate) mod controller;
pub(crate) mod database;
pub(crate) mod dbd;
pub(crate) mod general;
mod hardware;
mod join;
pub(crate) mod metrics;
mod partitions;
pub(crate) mod prices;
mod priority;
mod scope;
pub(crate) mod settings;
pub(crate) mod site;
mod steps;
pub(crate) mod transfer;

use std::sync::LazyLock;

use model::grammar::hostlist;
use model::{NodeList, ParseError, Partition, Uid};

pub use self::scope::Scope;
use crate::value::{self, YES_OR_NO, number};
use crate::{Service, Settings};

const LOG_LEVELS: &[&str] = &["error", "warn", "info", "debug", "trace"];
/// Leaves a value to be detected or derived.
const AUTO: &str = "auto";

/// Stands for a partition's name in a key.
pub const NAME: &str = "NAME";
pub(crate) const PARTITIONS: &str = "partitions";

/// A value's type, as the reference shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    Flag,
    Number,
    Seconds,
    TimeLimit,
    Size,
    Address,
    Hosts,
    Path,
    Url,
    /// Taken as it is, with any blanks around it.
    Password,
    Money,
    Text,
    /// The text of a program.
    Script,
    List,
    /// Lists of names or numbers.
    Users,
    Groups,
    OneOf(&'static [&'static str]),
    SomeOf(&'static [&'static str]),
}

impl Kind {
    pub(crate) fn takes_list(self) -> bool {
        matches!(self, Self::Hosts | Self::List | Self::Users | Self::Groups | Self::SomeOf(_))
    }

    /// The words that a misspelt value is compared with.
    pub(crate) fn words(self) -> &'static [&'static str] {
        match self {
            Self::OneOf(words) | Self::SomeOf(words) => words,
            Self::Flag => YES_OR_NO,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Store {
    Once(fn(&mut Settings, &str) -> Result<(), ParseError>),
    PerPartition(fn(&mut Partition, &str) -> Result<(), ParseError>),
}

#[derive(Clone, Copy)]
pub struct Row {
    pub key: &'static str,
    pub kind: Kind,
    /// As one would write it.
    pub default: &'static str,
    pub meaning: &'static str,
    /// Its value is never shown.
    pub secret: bool,
    /// Those that it concerns.
    pub services: &'static [Service],
    pub(crate) store: Store,
}

/// `row!(KEY, KIND => DEFAULT, SERVICES, MEANING, STORE |text| FIELD = VALUE)`
macro_rules! row {
    ($key:literal, $kind:expr => $default:expr, $services:expr, $meaning:literal,
     $store:ident |$text:ident| $($field:ident).+ = $value:expr) => {
        Row {
            key: $key,
            kind: $kind,
            default: $default,
            meaning: $meaning,
            secret: false,
            services: &$services,
            store: $crate::schema::Store::$store(|target, $text| {
                target.$($field).+ = $value;
                Ok(())
            }),
        }
    };
}
use row;

pub static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let sections = [
        general::ROWS,
        controller::ROWS,
        database::ROWS,
        steps::ROWS,
        priority::ROWS,
        partitions::ROWS,
        compute::ROWS,
        hardware::ROWS,
        site::ROWS,
        transfer::ROWS,
        dbd::ROWS,
        prices::ROWS,
        backup::ROWS,
        metrics::ROWS,
    ];
    sections.concat()
});

pub(crate) fn log_level(text: &str) -> Result<&'static str, ParseError> {
    let word = if text.eq_ignore_ascii_case("warning") { "warn" } else { text };
    let level = LOG_LEVELS.iter().copied().find(|level| level.eq_ignore_ascii_case(word));
    level.ok_or_else(|| ParseError::malformed(text, "error, warn, info, debug or trace"))
}

pub(crate) fn uid(text: &str) -> Result<Uid, ParseError> {
    let uid = number(text, 0..=u64::from(u32::MAX - 1), "").map(Uid);
    uid.map_err(|_| ParseError::malformed(text, "a uid"))
}

fn weight(text: &str) -> Result<u32, ParseError> {
    number(text, 0..=u32::MAX.into(), "for a weight")
}

fn nodes(text: &str) -> Result<NodeList, ParseError> {
    let mut names = if text.eq_ignore_ascii_case("none") { Vec::new() } else { hostlist::expand(text)? };
    for name in &names {
        value::host(name)?;
    }
    names.sort_by(|left, right| hostlist::compare(left, right));
    names.dedup();
    Ok(NodeList { names })
}

/// Every key with its row, in order. The rows of `partitions.NAME` are repeated for each of `partitions`.
pub(crate) fn keys(partitions: &[&str]) -> Vec<(String, &'static Row)> {
    let is_per_partition = |row: &Row| matches!(row.store, Store::PerPartition(_));
    let mut keys = Vec::new();
    for rows in ROWS.chunk_by(|left, right| is_per_partition(left) == is_per_partition(right)) {
        if rows.iter().all(is_per_partition) {
            for name in partitions {
                keys.extend(rows.iter().map(|row| (row.key.replace(NAME, name), row)));
            }
        } else {
            keys.extend(rows.iter().map(|row| (row.key.to_owned(), row)));
        }
    }
    keys
}

/// A key's row, and the partition that it names.
pub fn find(key: &str) -> Option<(&'static Row, Option<&str>)> {
    let (pattern, partition) = match key.splitn(3, '.').collect::<Vec<_>>()[..] {
        [PARTITIONS, name, field] => (format!("{PARTITIONS}.{NAME}.{field}"), Some(name)),
        _ => (key.to_owned(), None),
    };
    Some((ROWS.iter().find(|row| row.key == pattern)?, partition))
}

/// None for a key that does not exist. A partition's own name, which only declares it, counts as a key.
pub fn scope_of(key: &str) -> Option<Scope> {
    find(key).map(|(row, _)| row.scope()).or(declared_partition(key).map(|_| Scope::Cluster))
}

/// `debug`, of `partitions.debug`.
pub(crate) fn declared_partition(key: &str) -> Option<&str> {
    key.strip_prefix(PARTITIONS)?.strip_prefix('.').filter(|name| !name.contains('.'))
}

/// As `power` and `partitions.debug` are.
pub fn is_section(name: &str) -> bool {
    declared_partition(name).is_some() || ROWS.iter().any(|row| row.key != name && is_within(row.key, name))
}

/// Whether `name` is the key, or a section that has it.
pub fn is_within(key: &str, name: &str) -> bool {
    key.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The key that is most like one that does not exist, also where its section was left out or is wrong.
pub(crate) fn nearest(key: &str) -> String {
    let key: String = key.chars().take(200).collect::<String>().to_ascii_lowercase().replace('_', "-");
    let parts: Vec<&str> = key.split('.').collect();
    let name = match parts[..] {
        [_, name, _] | [PARTITIONS, name] if model::grammar::is_name(name) => name,
        _ => NAME,
    };
    let last_part = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
    let likeness = |known: &String| {
        strsim::normalized_damerau_levenshtein(known, &key)
            + strsim::normalized_damerau_levenshtein(&last_part(known), &last_part(&key))
    };
    // Of equals, `max_by` takes the last, and the schema's first is wanted.
    let keys = ROWS.iter().rev().map(|row| row.key.replace(NAME, name));
    keys.max_by(|left, right| likeness(left).total_cmp(&likeness(right))).unwrap_or_default()
}
