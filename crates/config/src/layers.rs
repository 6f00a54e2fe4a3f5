//! Values laid over one another, the last one winning. Each is checked as it is added, so that an error names its
//! origin.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use model::{OwnSetting, ParseError, Partition, Text};

use crate::schema::{self, Kind, NAME, PARTITIONS, ROWS, Row, Scope, Store};
use crate::yaml::{self, DocumentError, Entry};
use crate::{Error, Mode, Origin, Service, Settings, names, value};

/// The partition of a cluster that sets none.
const BATCH: &str = "batch";
/// What is shown in place of a secret.
const HIDDEN: &str = "(hidden)";

/// The value that a key has in the end.
#[derive(Clone)]
pub struct Effective {
    pub key: String,
    pub origin: Origin,
    pub row: &'static Row,
    value: String,
}

impl Effective {
    /// As it was written, unless it is a secret.
    pub fn shown(&self) -> &str {
        let secret = self.row.secret || (self.row.kind == Kind::Url && model::database::may_hold_password(&self.value));
        if secret && self.origin != Origin::Default { HIDDEN } else { &self.value }
    }
}

/// A value as somebody wrote it.
#[derive(Clone, Debug)]
struct Assigned {
    text: String,
    origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct Layers {
    values: BTreeMap<String, Assigned>,
    /// In the order in which they were first named.
    partitions: Vec<String>,
}

impl Layers {
    pub fn set(&mut self, key: &str, text: &str, origin: &Origin) -> Result<(), Error> {
        let (row, partition) = schema::find(key).ok_or_else(|| unknown_key(key, origin))?;
        let text = match row.kind {
            Kind::Password => text,
            Kind::Script => text.trim_end(),
            _ => text.trim(),
        };
        let numbered = match origin {
            Origin::Cluster(_) => Ok(text.to_owned()),
            _ => names::to_numbers(row.kind, text),
        };
        let text = &numbered.map_err(|source| bad_value(key, row, source, origin))?;
        let tried = match row.store {
            Store::Once(store) => store(&mut Settings::default(), text),
            Store::PerPartition(store) => store(&mut named_partition(NAME), text),
        };
        tried.map_err(|source| bad_value(key, row, source, origin))?;
        if let Some(name) = partition {
            self.add_partition(name, origin)?;
        }
        self.values.insert(key.to_owned(), Assigned { text: text.to_owned(), origin: origin.clone() });
        Ok(())
    }

    /// As [`Layers::set`], but a partition's name with no value declares it, as in [`Layers::own`].
    pub fn add_value(&mut self, key: &str, text: &str, origin: &Origin) -> Result<(), Error> {
        match schema::declared_partition(key) {
            Some(name) if text.is_empty() => self.add_partition(name, origin),
            _ => self.set(key, text, origin),
        }
    }

    /// `KEY=VALUE`
    pub fn assign(&mut self, assignment: &str, origin: &Origin) -> Result<(), Error> {
        let malformed = || Error::Assignment { origin: origin.clone(), assignment: excerpt(assignment) };
        let (key, text) = assignment.split_once('=').ok_or_else(malformed)?;
        self.set(key.trim(), text, origin)
    }

    pub fn add_partition(&mut self, name: &str, origin: &Origin) -> Result<(), Error> {
        if let Err(source) = value::name(name) {
            return Err(Error::Value { origin: origin.clone(), key: PARTITIONS.into(), source, nearest: None });
        }
        if !self.partitions.iter().any(|known| known == name) {
            self.partitions.push(name.to_owned());
        }
        Ok(())
    }

    /// YAML or JSON, with nested or dotted keys. A key with no value leaves the layers beneath it alone.
    pub fn add_document(&mut self, document: &[u8], origin: &Origin) -> Result<(), Error> {
        let malformed = |source| Error::Document { origin: origin.clone(), source };
        for (key, entry) in yaml::flatten(document).map_err(malformed)? {
            match entry {
                Entry::One(text) => self.set(&key, &text, origin)?,
                Entry::List(_) if schema::find(&key).is_some_and(|(row, _)| !row.kind.takes_list()) => {
                    return Err(malformed(DocumentError::List(excerpt(&key))));
                }
                Entry::List(items) => self.set(&key, &items.join(","), origin)?,
                Entry::Empty => self.add_bare_key(&key, origin)?,
            }
        }
        Ok(())
    }

    /// A key with no value may be a setting or a section, and then does nothing, or it may declare a partition.
    fn add_bare_key(&mut self, key: &str, origin: &Origin) -> Result<(), Error> {
        let is_section = ROWS.iter().any(|row| row.key.split('.').next() == Some(key));
        if is_section || schema::find(key).is_some() {
            return Ok(());
        }
        match key.split_once('.') {
            Some((PARTITIONS, name)) if !name.contains('.') => self.add_partition(name, origin),
            _ => Err(unknown_key(key, origin)),
        }
    }

    pub fn add_file(&mut self, path: &Path, origin: &Origin) -> Result<(), Error> {
        let unreadable = |source| Error::Read { path: path.to_owned(), source };
        let file = std::fs::File::open(path).map_err(unreadable)?;
        let mut document = Vec::new();
        file.take(yaml::DOCUMENT_BYTES as u64 + 1).read_to_end(&mut document).map_err(unreadable)?;
        self.add_document(&document, origin)
    }

    /// Each `*.yaml` and `*.yml` in `folder`, in order of name. A folder that does not exist has none.
    pub fn add_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let paths = yaml_files(folder).map_err(|source| Error::Read { path: folder.to_owned(), source })?;
        for path in paths {
            self.add_file(&path, &Origin::File(path.clone()))?;
        }
        Ok(())
    }

    pub fn origin(&self, key: &str) -> &Origin {
        self.values.get(key).map_or(&Origin::Default, |assigned| &assigned.origin)
    }

    pub fn mode(&self) -> Mode {
        self.values.get("snap.mode").and_then(|assigned| assigned.text.parse().ok()).unwrap_or_default()
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&Row) -> bool) {
        self.values.retain(|key, _| schema::find(key).is_some_and(|(row, _)| is_kept(row)));
    }

    /// What has been set, with each partition's values together and in the partitions' order. A partition that has
    /// none is there by its name.
    pub fn values(&self) -> Vec<OwnSetting> {
        let own = |(key, assigned): (&String, &Assigned)| OwnSetting {
            key: key.clone(),
            value: assigned.text.clone(),
            origin: assigned.origin.to_string(),
        };
        let within = |section: &str| {
            self.values.iter().filter(|(key, _)| schema::is_within(key, section)).map(own).collect::<Vec<_>>()
        };
        let mut values: Vec<_> =
            self.values.iter().filter(|(key, _)| !schema::is_within(key, PARTITIONS)).map(own).collect();
        for name in &self.partitions {
            let key = format!("{PARTITIONS}.{name}");
            match within(&key) {
                none if none.is_empty() => values.push(OwnSetting { key, ..OwnSetting::default() }),
                some => values.extend(some),
            }
        }
        values
    }

    /// Those of [`Layers::values`] that the cluster may know. No secret is among them.
    pub fn own(&self) -> Vec<OwnSetting> {
        let mut own = self.values();
        own.retain(|setting| schema::scope_of(&setting.key) != Some(Scope::Local));
        own
    }

    /// Whether `service` reads this key of the host's own as it starts.
    pub fn is_read_by(&self, key: &str, service: Service) -> bool {
        let row = schema::find(key).or_else(|| schema::find(&format!("{key}.nodes")).map(|(row, _)| (row, None)));
        row.is_some_and(|(row, _)| row.is_read_by(service, self.mode()))
    }

    fn partition_names(&self) -> Vec<&str> {
        if self.partitions.is_empty() { vec![BATCH] } else { self.partitions.iter().map(String::as_str).collect() }
    }

    /// None if nobody has set that flag of the partition.
    fn partition_flag(&self, name: &str, flag: &str) -> Option<bool> {
        let assigned = self.values.get(&format!("{PARTITIONS}.{name}.{flag}"))?;
        value::flag(&assigned.text).ok()
    }

    /// Where no partition is said to be the default: `batch`, or else the first, unless it is said not to be. A hidden
    /// one is the last choice.
    fn implied_default_partition(&self) -> Option<&str> {
        let mut names = self.partition_names();
        if names.iter().any(|name| self.partition_flag(name, "default") == Some(true)) {
            return None;
        }
        names.retain(|name| self.partition_flag(name, "default").is_none());
        names.into_iter().min_by_key(|name| (self.partition_flag(name, "hidden") == Some(true), *name != BATCH))
    }

    /// Every key, in the schema's order.
    pub fn effective(&self) -> Vec<Effective> {
        let implied_default = self.implied_default_partition().map(|name| format!("{PARTITIONS}.{name}.default"));
        let mut all = Vec::new();
        for (key, row) in schema::keys(&self.partition_names()) {
            let (value, origin) = match self.values.get(&key) {
                Some(assigned) => (assigned.text.as_str(), assigned.origin.clone()),
                None if implied_default.as_ref() == Some(&key) => ("true", Origin::Default),
                None => (row.default, Origin::Default),
            };
            all.push(Effective { key, origin, row, value: value.to_owned() });
        }
        all
    }

    pub fn settings(&self) -> Result<Settings, Error> {
        let partitions = self.partition_names().into_iter().map(named_partition).collect();
        let mut settings = Settings { partitions, ..Settings::default() };
        for Effective { key, origin, row, value } in self.effective() {
            let refused = |source| bad_value(&key, row, source, &origin);
            match row.store {
                Store::Once(store) => store(&mut settings, &value).map_err(refused)?,
                Store::PerPartition(store) => {
                    let name = key.split('.').nth(1).unwrap_or_default();
                    if let Some(partition) = settings.partitions.iter_mut().find(|partition| partition.name == name) {
                        store(partition, &value).map_err(refused)?;
                    }
                }
            }
        }
        settings.check()?;
        Ok(settings)
    }

    /// What is set of all that `service` reads, or with None of everything, as a document that sets it again.
    pub fn document(&self, service: Option<Service>) -> String {
        let mut document = String::new();
        for OwnSetting { key, value, .. } in self.values() {
            if service.is_some_and(|service| !self.is_read_by(&key, service)) {
                continue;
            }
            let is_partition = schema::declared_partition(&key).is_some();
            document += &if is_partition { format!("{key}:\n") } else { yaml::line(&key, &value) };
        }
        document
    }

    /// The partitions, and the values that someone set for the `wanted` keys, as a document that sets them again.
    pub fn chosen(&self, wanted: impl Fn(&str) -> bool) -> String {
        let mut document = String::new();
        for name in &self.partitions {
            document += &format!("{PARTITIONS}.{name}:\n");
        }
        for (key, assigned) in &self.values {
            if assigned.origin != Origin::Dev && wanted(key) {
                document += &yaml::line(key, &assigned.text);
            }
        }
        document
    }
}

fn named_partition(name: &str) -> Partition {
    Partition { name: name.to_owned(), ..Partition::default() }
}

fn yaml_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        let entry = entry?;
        let path = entry.path();
        // Editors keep their locks and drafts under names that start with a dot.
        let is_hidden = entry.file_name().as_bytes().starts_with(b".");
        if !is_hidden && path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml") {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn excerpt(text: &str) -> Text {
    Text::from(text).clipped(200)
}

/// Fails unless it is a key or a section.
pub fn check_name(name: &str) -> Result<(), Error> {
    let is_known = schema::is_section(name) || schema::find(name).is_some();
    if is_known { Ok(()) } else { Err(unknown_key(name, &Origin::CLUSTER)) }
}

fn unknown_key(key: &str, origin: &Origin) -> Error {
    if crate::helper::KEYS.contains(&key) {
        return Error::OfHelper(key.to_owned());
    }
    Error::UnknownKey { origin: origin.clone(), key: excerpt(key), nearest: schema::nearest(key) }
}

fn bad_value(key: &str, row: &Row, mut source: ParseError, origin: &Origin) -> Error {
    let (ParseError::Malformed { value, .. } | ParseError::Limit { value, .. }) = &mut source;
    if row.secret {
        *value = HIDDEN.into();
    }
    let nearest = nearest_word(&value.to_string().to_ascii_lowercase(), row.kind.words());
    Error::Value { origin: origin.clone(), key: excerpt(key), source, nearest }
}

/// None if no word is close enough for `written` to be a misspelling of it.
fn nearest_word(written: &str, words: &[&'static str]) -> Option<&'static str> {
    let distances = words.iter().map(|word| (strsim::damerau_levenshtein(word, written), *word));
    let (_, word) = distances.filter(|(distance, word)| *distance <= word.len() / 2).min()?;
    Some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: Row = Row { secret: true, ..schema::controller::ROWS[0] };

    #[test]
    fn a_secret_is_shown_neither_as_a_value_nor_in_an_error() {
        let secret = Effective { key: "key".into(), origin: Origin::Snap, row: &SECRET, value: "hunter2".into() };
        assert_eq!(secret.shown(), "(hidden)");
        let error = bad_value("key", &SECRET, ParseError::malformed("hunter2", "long enough"), &Origin::Snap);
        assert_eq!(error.to_string(), "snap set: key: `(hidden)` is not long enough");
    }
}
