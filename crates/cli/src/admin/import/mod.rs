//! `stokehold import`: a site's `slurm.conf` as our settings, with a list of all that did not carry over.
//!
//! Each value is tried against the schema before it is written, so what is printed loads wherever its groups are
//! known.

mod beside;
mod cluster;
mod devices;
mod gres;
mod hardware;
mod node_settings;
mod nodes;
mod partitions;
mod pools;
mod programs;
mod read;
mod steps;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::BTreeMap;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::path::Path;
use std::rc::Rc;

use config::{Layers, Origin};
use model::Text;

use self::read::Pair;
use crate::{Error, Failure};

/// Why nothing was imported.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("cannot import {path}: {cause}")]
    Unreadable { path: Text, cause: io::Error },
    #[error("cannot import {path}: it has no line of the form Key=value")]
    Empty { path: Text },
    #[error("cannot import {path}: {cause}")]
    Unusable { path: Text, cause: config::Error },
}

impl Failure for ImportError {}

const ORIGIN: Origin = Origin::Option("here");
const NO_SETTING: &str = "Stokehold has no such setting";

#[derive(Clone, Debug, Default)]
struct Location {
    /// Among the lines of all the files.
    order: usize,
    /// `FILE:LINE`
    name: Rc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    Needless,
    Changed,
    Lost,
}

struct Note {
    severity: Severity,
    location: Location,
    what: String,
    why: String,
}

#[derive(Default)]
struct Import {
    /// The lines that are not about nodes or partitions, by key in lower case, until each has been dealt with.
    general: BTreeMap<String, Pair>,
    settings: Vec<(String, String)>,
    notes: Vec<Note>,
    nodes: nodes::Nodes,
    gres: gres::GresConf,
    topology: topology::Topology,
    /// Each one's nodes, or None for all.
    partitions: BTreeMap<String, Option<Vec<String>>>,
}

pub fn main(path: &Path) -> Result<u8, Error> {
    let import = Import::of(path)?;
    std::io::stdout().write_all(import.document().as_bytes())?;
    std::io::stderr().write_all(import.report().as_bytes())?;
    Ok(0)
}

impl Import {
    fn of(path: &Path) -> Result<Self, Error> {
        let mut reader = read::read(path).map_err(|cause| ImportError::Unreadable { path: path.into(), cause })?;
        if reader.lines.is_empty() {
            return Err(ImportError::Empty { path: path.into() }.into());
        }
        let lines = std::mem::take(&mut reader.lines);
        let gres = reader.read_beside("gres.conf");
        let cgroup = reader.read_beside("cgroup.conf");
        let topology = reader.read_beside("topology.conf");
        let rules = reader.beside("job_submit.lua");
        let runs_lua =
            |pair: &Pair| is_any(&pair.key, &["JobSubmitPlugins"]) && pair.value.to_lowercase().contains("lua");
        if let Some(path) = rules.as_ref().filter(|_| !lines.iter().flatten().any(runs_lua)) {
            reader.lose_file(path, "JobSubmitPlugins does not name lua".to_owned());
        }
        beside::list_unread_files(&mut reader);
        let mut import = Self { notes: reader.notes, ..Self::default() };
        let mut nodes = Vec::new();
        let mut sets = Vec::new();
        let mut partitions = Vec::new();
        for line in lines {
            let Some((head, rest)) = line.split_first() else { continue };
            match head.key.to_ascii_lowercase().as_str() {
                "nodename" => nodes.push((head.clone(), rest.to_vec())),
                "nodeset" => sets.push((head.clone(), rest.to_vec())),
                "partitionname" => partitions.push((head.clone(), rest.to_vec())),
                "downnodes" => import.lose(head, "once they have joined, use `scontrol update NodeName=... State=`"),
                "frontendname" => import.lose(head, "there are no front-end nodes"),
                _ => {
                    for pair in line {
                        import.keep(pair);
                    }
                }
            }
        }
        import.cluster();
        import.programs();
        import.job_submit(rules.as_deref());
        import.steps();
        import.cgroup(cgroup);
        import.read_gres(gres);
        let in_cloud = import.describe_nodes(nodes);
        import.dismiss_unused_gres();
        for (head, pairs) in sets {
            import.node_set(&head, &pairs);
        }
        import.read_topology(&topology);
        import.add_pools(in_cloud);
        import.add_partitions(partitions);
        import.power();
        import.dismiss_the_rest();
        let mut layers = Layers::default();
        // A group need be known only where the settings are applied.
        let settings = import.settings.iter().filter(|(key, _)| !key.ends_with(".allow-groups")).cloned().collect();
        let document = Self { settings, ..Self::default() }.document();
        let loaded = layers.add_document(document.as_bytes(), &ORIGIN).and_then(|()| layers.settings());
        loaded.map_err(|cause| ImportError::Unusable { path: path.into(), cause })?;
        Ok(import)
    }

    fn keep(&mut self, pair: Pair) {
        let why = format!("{} sets it again", pair.location.name);
        if let Some(earlier) = self.general.insert(pair.key.to_ascii_lowercase(), pair) {
            self.note(Severity::Needless, &earlier, cluster::why_needless(&earlier).unwrap_or(&why));
        }
    }

    fn take(&mut self, key: &str) -> Option<Pair> {
        self.general.remove(&key.to_ascii_lowercase()).filter(|pair| !pair.value.is_empty())
    }

    /// Of a list between commas, each as a pair of its own.
    fn take_items(&mut self, key: &str) -> Vec<Pair> {
        let Some(pair) = self.take(key) else { return Vec::new() };
        let items = pair.value.split(',').map(str::trim).filter(|item| !is_any(item, &["", "none"]));
        items.map(|item| Pair { value: item.to_owned(), ..pair.clone() }).collect()
    }

    fn note(&mut self, severity: Severity, pair: &Pair, why: impl Display) {
        let is_secret = pair.key.to_ascii_lowercase().ends_with("pass");
        let what = format!("{}={}", pair.key, if is_secret { "(hidden)" } else { &pair.value });
        self.notes.push(Note { severity, location: pair.location.clone(), what, why: why.to_string() });
    }

    fn lose(&mut self, pair: &Pair, why: impl Display) {
        self.note(Severity::Lost, pair, why);
    }

    /// Whether the setting takes the value. If not, the pair is listed.
    fn admits(&mut self, pair: &Pair, key: &str, value: &str) -> bool {
        match Layers::default().set(key, value, &ORIGIN) {
            Ok(()) => return true,
            Err(config::Error::Value { source, .. }) => self.lose(pair, source),
            Err(error) => self.lose(pair, error),
        }
        false
    }

    fn carry(&mut self, pair: &Pair, key: &str, value: &str) -> bool {
        let is_fit = self.admits(pair, key, value);
        if is_fit {
            self.set(key, value);
        }
        is_fit
    }

    fn set(&mut self, key: &str, value: &str) {
        if let Some((_, known)) = self.settings.iter_mut().find(|(known, _)| known == key) {
            *known = value.to_owned();
            return;
        }
        // A partition's keys stay together, as the document names it once.
        let parent = key.rfind('.').map_or(key, |dot| &key[..=dot]);
        let last_sibling = self.settings.iter().rposition(|(known, _)| known.starts_with(parent));
        let location = last_sibling.map_or(self.settings.len(), |at| at + 1);
        self.settings.insert(location, (key.to_owned(), value.to_owned()));
    }

    fn has(&self, key: &str) -> bool {
        self.settings.iter().any(|(known, _)| known == key)
    }

    fn document(&self) -> String {
        let mut settings: Vec<_> = self.settings.iter().collect();
        // Stable, so that the partitions keep their order.
        settings.sort_by_key(|&(key, _)| key.split_once('.').map(|(section, _)| section));
        let mut out = String::from("# Made by `stokehold import`.\n");
        let mut above = Vec::new();
        for (key, value) in settings {
            let parts: Vec<&str> = key.split('.').collect();
            let shared = parts.iter().zip(&above).take_while(|(part, known)| part == known).count();
            for (depth, part) in parts.iter().enumerate().skip(shared) {
                let value = if depth + 1 == parts.len() { format!(" {}", scalar(value)) } else { String::new() };
                let _ = writeln!(out, "{}{}:{value}", "  ".repeat(depth), scalar(part));
            }
            above = parts;
        }
        out + &self.nodes.advice() + &self.topology.advice()
    }

    /// What matters most comes last, where it stays on the screen.
    fn report(&self) -> String {
        let mut notes: Vec<_> = self.notes.iter().collect();
        notes.sort_by_key(|note| (note.severity, note.location.order, &note.what, &note.why));
        // A DEFAULT line's values are met once for each line that inherits them.
        notes.dedup_by_key(|note| (note.severity, note.location.order, note.what.clone(), note.why.clone()));
        let mut out = String::new();
        for Note { severity, location, what, why } in &notes {
            let severity = match severity {
                Severity::Needless => "not needed",
                Severity::Changed => "changed",
                Severity::Lost => "not carried over",
            };
            let [name, what, why] = [&*location.name, what.as_str(), why.as_str()].map(Text::from);
            let _ = writeln!(out, "{name}: {severity}: {}: {why}", what.clipped(200));
        }
        let count = |severity| notes.iter().filter(|note| note.severity == severity).count();
        let [lost, changed, needless] = [Severity::Lost, Severity::Changed, Severity::Needless].map(count);
        let written = self.settings.len();
        out + &format!(
            "{written} settings written; {lost} not carried over, {changed} changed, {needless} not needed\n"
        )
    }
}

/// As YAML that reads back as this text.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./,[]".contains(&byte))
        && !text.eq_ignore_ascii_case("null");
    // `007` and `1e3` would be read as numbers.
    let is_numeric = text.starts_with(|first: char| first.is_ascii_digit());
    if is_plain && (!is_numeric || text.parse::<u64>().is_ok_and(|number| number.to_string() == text)) {
        return text.to_owned();
    }
    let escaped = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '\n' => "\\n".to_owned(),
        ' '..='~' => letter.to_string(),
        _ => format!("\\U{:08x}", u32::from(letter)),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn is_unlimited(text: &str) -> bool {
    is_any(text, &["infinite", "unlimited", "-1"])
}

/// Lays a line over what the DEFAULT lines before it said. `alias` gives the one name of a key that has several.
fn overlay(defaults: &BTreeMap<String, Pair>, pairs: Vec<Pair>, alias: fn(&str) -> &str) -> BTreeMap<String, Pair> {
    let mut all = defaults.clone();
    all.extend(pairs.into_iter().map(|pair| (alias(&pair.key.to_ascii_lowercase()).to_owned(), pair)));
    all.retain(|_, pair| !pair.value.is_empty());
    all
}
