//! Flattens a YAML document, or snapd's JSON, into dotted keys. It knows nothing of the schema.

mod spaces;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use model::Text;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};
use serde_yaml::Value;

/// A settings file, well above real use.
pub const DOCUMENT_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("it is not valid YAML: {0}")]
    Syntax(#[from] serde_yaml::Error),
    #[error("line {0} is indented with a tab, and YAML takes only blanks")]
    Tab(usize),
    #[error("it is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as UTF-8")]
    Encoding,
    #[error("it is past the limit of {DOCUMENT_BYTES} bytes for a settings file")]
    TooLong,
    #[error("it does not hold settings in the form `key: value`")]
    NotSettings,
    #[error("`{0}` is set twice")]
    Twice(Text),
    #[error("`{0}` holds something other than a value or a list of values; an item such as gpu:2 takes no blank")]
    Nested(Text),
    #[error("`{0}` takes one value, not a list")]
    List(Text),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Entry {
    /// A key with nothing under it.
    Empty,
    One(String),
    List(Vec<String>),
}

/// In the document's order.
pub fn flatten(document: &[u8]) -> Result<Vec<(String, Entry)>, DocumentError> {
    if document.len() > DOCUMENT_BYTES {
        return Err(DocumentError::TooLong);
    }
    let text = spaces::normalised(&decode(document)?);
    let shape: Value = serde_yaml::from_str(&text).map_err(|error| syntax_error(&text, error))?;
    if shape.is_null() {
        return Ok(Vec::new());
    }
    if !shape.is_mapping() {
        return Err(DocumentError::NotSettings);
    }
    let mut root = Verbatim(&shape).deserialize(serde_yaml::Deserializer::from_str(&text))?;
    root.apply_merge()?;
    let mut entries = Vec::new();
    collect_entries(None, root, &mut entries)?;
    let mut seen = BTreeSet::new();
    for (key, entry) in &entries {
        if *entry != Entry::Empty && !seen.insert(key) {
            return Err(DocumentError::Twice(key.as_str().into()));
        }
    }
    Ok(entries)
}

/// One setting, as a line that [`flatten`] reads back exactly.
pub fn line(key: &str, value: &str) -> String {
    match spaces::protected(value) {
        Some(value) => format!("{key}: {value}\n"),
        None => serde_yaml::to_string(&BTreeMap::from([(key, value)])).unwrap_or_default(),
    }
}

fn decode(document: &[u8]) -> Result<Cow<'_, str>, DocumentError> {
    // This follows a byte-order mark, and drops it.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(document);
    if is_malformed || text.contains('\0') { Err(DocumentError::Encoding) } else { Ok(text) }
}

/// The parser's own words for a tab do not name it.
fn syntax_error(text: &str, error: serde_yaml::Error) -> DocumentError {
    let Some(number) = error.location().map(|location| location.line()) else { return error.into() };
    let line = text.lines().nth(number.saturating_sub(1)).unwrap_or_default();
    if line.trim_start_matches(' ').starts_with('\t') { DocumentError::Tab(number) } else { error.into() }
}

/// `key` is None at the top of the document.
fn collect_entries(key: Option<&str>, value: Value, entries: &mut Vec<(String, Entry)>) -> Result<(), DocumentError> {
    let nested = || DocumentError::Nested(key.unwrap_or_default().into());
    let entry = match value {
        Value::Mapping(mapping) if !mapping.is_empty() => {
            for (name, value) in mapping {
                let name = name.as_str().ok_or_else(nested)?;
                let dotted = match key {
                    Some(key) => format!("{key}.{name}"),
                    None => name.to_owned(),
                };
                collect_entries(Some(&dotted), value, entries)?;
            }
            return Ok(());
        }
        Value::Mapping(_) | Value::Null => Entry::Empty,
        Value::String(text) => Entry::One(text),
        Value::Sequence(items) => {
            let items = items.iter().filter(|item| !item.is_null()).map(|item| item.as_str().map(str::to_owned));
            Entry::List(items.collect::<Option<_>>().ok_or_else(nested)?)
        }
        _ => return Err(nested()),
    };
    if let Some(key) = key {
        entries.push((key.to_owned(), entry));
    }
    Ok(())
}

/// Reads a document again, whose shape is known by now, with every scalar as it was written. YAML's own types would
/// turn the feature `1.10` into `1.1`, and the name `1e3` into `1000.0`.
struct Verbatim<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for Verbatim<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, document: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Mapping(_) => document.deserialize_map(self),
            Value::Sequence(_) => document.deserialize_seq(self),
            Value::Null | Value::Tagged(_) => Value::deserialize(document),
            _ => String::deserialize(document).map(Value::String),
        }
    }
}

impl<'de> Visitor<'de> for Verbatim<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("what the first reading found")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let Value::Sequence(shapes) = self.0 else { return Err(de::Error::invalid_type(Unexpected::Seq, &self)) };
        let mut sequence = Vec::new();
        for shape in shapes {
            let item = items.next_element_seed(Verbatim(shape))?;
            sequence.push(item.ok_or_else(|| de::Error::invalid_length(sequence.len(), &self))?);
        }
        Ok(Value::Sequence(sequence))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let Value::Mapping(shapes) = self.0 else { return Err(de::Error::invalid_type(Unexpected::Map, &self)) };
        let mut mapping = serde_yaml::Mapping::new();
        for (key, value) in shapes {
            let entry = entries.next_entry_seed(Verbatim(key), Verbatim(value))?;
            let (key, value) = entry.ok_or_else(|| de::Error::invalid_length(mapping.len(), &self))?;
            mapping.insert(key, value);
        }
        Ok(mapping.into())
    }
}
