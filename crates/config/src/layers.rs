//! Values laid over one another, the last one winning. Each is checked as it is added, so that a fault names its origin.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use model::{ParseError, Text};

use crate::schema::{self, Kind, NAME, PARTITIONS, ROWS, Row, Store};
use crate::yaml::{self, Entry, Fault};
use crate::{Error, Service, Settings, settings, spaces, value};

/// The partition of a cluster that sets none.
const BATCH: &str = "batch";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    /// What dev mode chooses for itself.
    Dev,
    File(PathBuf),
    Snap,
    /// An option on the command line, by its name.
    Option(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Dev => f.write_str("dev mode"),
            Self::File(path) => path.display().fmt(f),
            Self::Snap => f.write_str("snap set"),
            Self::Option(name) => f.write_str(name),
        }
    }
}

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
        if secret && self.origin != Origin::Default { "(hidden)" } else { &self.value }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layers {
    values: BTreeMap<String, (String, Origin)>,
    /// In the order in which they were first named.
    partitions: Vec<String>,
}

impl Layers {
    pub fn set(&mut self, key: &str, text: &str, origin: &Origin) -> Result<(), Error> {
        let (row, partition) = schema::find(key).ok_or_else(|| unknown(key, origin))?;
        let text = if row.kind == Kind::Password { text } else { text.trim() };
        let tried = match row.store {
            Store::Once(store) => store(&mut Settings::default(), text),
            Store::PerPartition(store) => store(&mut settings::partition(NAME), text),
        };
        tried.map_err(|source| bad_value(key, row, source, origin))?;
        partition.map_or(Ok(()), |name| self.add_partition(name, origin))?;
        self.values.insert(key.to_owned(), (text.to_owned(), origin.clone()));
        Ok(())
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
        let faulty = |fault| Error::Document { origin: origin.clone(), fault };
        for (key, entry) in yaml::flatten(document).map_err(faulty)? {
            match (entry, schema::find(&key)) {
                (Entry::One(text), _) => self.set(&key, &text, origin)?,
                (Entry::List(_), Some((row, _))) if !row.kind.takes_list() => {
                    return Err(faulty(Fault::List(excerpt(&key))));
                }
                (Entry::List(items), _) => self.set(&key, &items.join(","), origin)?,
                (Entry::Empty, Some(_)) => {}
                (Entry::Empty, None) => match key.split_once('.') {
                    Some((PARTITIONS, name)) if !name.contains('.') => self.add_partition(name, origin)?,
                    None if ROWS.iter().any(|row| row.key.split('.').next() == Some(&key)) => {}
                    _ => return Err(unknown(&key, origin)),
                },
            }
        }
        Ok(())
    }

    pub fn add_file(&mut self, path: &Path, origin: &Origin) -> Result<(), Error> {
        let mut document = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(yaml::DOCUMENT_BYTES as u64 + 1).read_to_end(&mut document))
            .map_err(|source| Error::Read { path: path.to_owned(), source })?;
        self.add_document(&document, origin)
    }

    /// Each `*.yaml` and `*.yml` in `folder`, in order of name. A folder that does not exist has none.
    pub fn add_folder(&mut self, folder: &Path) -> Result<(), Error> {
        let listed = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = match listed {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(|source| Error::Read { path: folder.to_owned(), source })?,
        };
        // Editors keep their locks and drafts under names that start with a dot.
        paths.retain(|path| path.file_name().is_some_and(|name| !name.as_bytes().starts_with(b".")));
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"));
        paths.sort();
        paths.into_iter().try_for_each(|path| self.add_file(&path, &Origin::File(path.clone())))
    }

    pub fn origin(&self, key: &str) -> &Origin {
        self.values.get(key).map_or(&Origin::Default, |(_, origin)| origin)
    }

    fn partition_names(&self) -> Vec<&str> {
        if self.partitions.is_empty() { vec![BATCH] } else { self.partitions.iter().map(String::as_str).collect() }
    }

    /// Where no partition is said to be the default: `batch`, or else the first, unless it is said not to be. A hidden
    /// one is the last choice.
    fn implied_default(&self) -> Option<String> {
        let mut names = self.partition_names();
        let said = |key: &String| self.values.get(key).map(|(text, _)| value::flag(text) == Ok(true));
        names.sort_by_key(|name| (said(&format!("{PARTITIONS}.{name}.hidden")) == Some(true), *name != BATCH));
        let keys: Vec<String> = names.iter().map(|name| format!("{PARTITIONS}.{name}.default")).collect();
        let chosen = keys.iter().any(|key| said(key) == Some(true));
        keys.into_iter().find(|key| !chosen && said(key).is_none())
    }

    /// Every key, in the schema's order.
    pub fn effective(&self) -> Vec<Effective> {
        let implied = self.implied_default();
        let resolve = |row: &'static Row, name: &str| {
            let key = row.key.replace(NAME, name);
            let default = if implied.as_ref() == Some(&key) { "true" } else { row.default };
            let (value, origin) = self.values.get(&key).cloned().unwrap_or((default.to_owned(), Origin::Default));
            Effective { key, origin, row, value }
        };
        let per_partition = |row: &Row| matches!(row.store, Store::PerPartition(_));
        let mut all = Vec::new();
        for rows in ROWS.chunk_by(|left, right| per_partition(left) == per_partition(right)) {
            for name in if rows.iter().all(per_partition) { self.partition_names() } else { vec![NAME] } {
                all.extend(rows.iter().map(|row| resolve(row, name)));
            }
        }
        all
    }

    pub fn settings(&self) -> Result<Settings, Error> {
        let partitions = self.partition_names().into_iter().map(settings::partition).collect();
        let mut settings = Settings { partitions, ..Settings::default() };
        for Effective { key, origin, row, value } in self.effective() {
            let stored = match row.store {
                Store::Once(store) => store(&mut settings, &value),
                Store::PerPartition(store) => {
                    let name = key.split('.').nth(1);
                    let mut named = settings.partitions.iter_mut().filter(|each| Some(each.name.as_str()) == name);
                    named.try_for_each(|partition| store(partition, &value))
                }
            };
            stored.map_err(|source| bad_value(&key, row, source, &origin))?;
        }
        settings.check().map(|()| settings)
    }

    /// The values that `service` depends on, or with None every value, as a document that gives them again.
    pub fn document(&self, service: Option<Service>) -> String {
        let concerned = |each: &Effective| service.is_none_or(|service| each.row.concerns.contains(&service));
        self.effective().into_iter().filter(concerned).map(|each| line(&each.key, &each.value)).collect()
    }

    /// The partitions, and the values that someone set for the `wanted` keys, as a document that sets them again.
    pub fn chosen(&self, wanted: impl Fn(&str) -> bool) -> String {
        let partitions = self.partitions.iter().map(|name| format!("{PARTITIONS}.{name}:\n"));
        let values = self.values.iter().filter(|(key, (_, origin))| *origin != Origin::Dev && wanted(key));
        partitions.chain(values.map(|(key, (value, _))| line(key, value))).collect()
    }
}

fn line(key: &str, value: &str) -> String {
    match spaces::protected(value) {
        Some(value) => format!("{key}: {value}\n"),
        None => serde_yaml::to_string(&BTreeMap::from([(key, value)])).unwrap_or_default(),
    }
}

fn excerpt(text: &str) -> Text {
    Text::from(text).clipped(200)
}

fn unknown(key: &str, origin: &Origin) -> Error {
    Error::UnknownKey { origin: origin.clone(), key: excerpt(key), nearest: schema::nearest(key) }
}

fn bad_value(key: &str, row: &Row, mut source: ParseError, origin: &Origin) -> Error {
    let (ParseError::Malformed { value, .. } | ParseError::Limit { value, .. }) = &mut source;
    if row.secret {
        *value = "(hidden)".into();
    }
    let written = value.to_string().to_ascii_lowercase();
    let words = row.kind.words().iter().map(|word| (strsim::damerau_levenshtein(word, &written), *word));
    let nearest = words.filter(|(distance, word)| *distance <= word.len() / 2).min().map(|(_, word)| word);
    Error::Value { origin: origin.clone(), key: excerpt(key), source, nearest }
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
