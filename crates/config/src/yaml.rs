//! Flattens a YAML document, or snapd's JSON, into dotted keys. It knows nothing of the schema.

use std::collections::BTreeSet;
use std::fmt;

use model::Text;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_yaml::Value;

/// A settings file, well above real use.
pub const DOCUMENT_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is not valid YAML: {0}")]
    Syntax(#[from] serde_yaml::Error),
    #[error("line {0} is indented with a tab, and YAML takes only blanks")]
    Tab(usize),
    #[error("it is not UTF-8 text; save it in that encoding")]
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
pub fn flatten(document: &[u8]) -> Result<Vec<(String, Entry)>, Fault> {
    if document.len() > DOCUMENT_BYTES {
        return Err(Fault::TooLong);
    }
    let text = str::from_utf8(document).ok().filter(|text| !text.contains('\0')).ok_or(Fault::Encoding)?;
    let text = &crate::spaces::normalised(text.trim_start_matches('\u{feff}'));
    let mut root: Value = serde_yaml::from_str(text).map_err(|error| {
        let line = error.location().map_or(0, |location| location.line());
        let is_tabbed =
            text.lines().nth(line.wrapping_sub(1)).is_some_and(|line| line.trim_start_matches(' ').starts_with('\t'));
        if is_tabbed { Fault::Tab(line) } else { error.into() }
    })?;
    if root.is_null() {
        return Ok(Vec::new());
    }
    if !root.is_mapping() {
        return Err(Fault::NotSettings);
    }
    root = Verbatim(&root).deserialize(serde_yaml::Deserializer::from_str(text))?;
    root.apply_merge()?;
    let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
    walk(None, root, &mut entries)?;
    match entries.iter().find(|(key, entry)| *entry != Entry::Empty && !seen.insert(key)) {
        Some((key, _)) => Err(Fault::Twice(key.as_str().into())),
        None => Ok(entries),
    }
}

fn walk(key: Option<&str>, value: Value, entries: &mut Vec<(String, Entry)>) -> Result<(), Fault> {
    let nested = || Fault::Nested(key.unwrap_or_default().into());
    let entry = match value {
        Value::Mapping(mapping) if !mapping.is_empty() => {
            return mapping.into_iter().try_for_each(|(name, value)| {
                let name = name.as_str().ok_or_else(nested)?;
                walk(Some(&key.map_or_else(|| name.to_owned(), |key| format!("{key}.{name}"))), value, entries)
            });
        }
        Value::Mapping(_) | Value::Null => Entry::Empty,
        Value::String(text) => Entry::One(text),
        Value::Sequence(items) => {
            let items = items.iter().filter(|item| !item.is_null()).map(|item| item.as_str().map(str::to_owned));
            Entry::List(items.collect::<Option<_>>().ok_or_else(nested)?)
        }
        _ => return Err(nested()),
    };
    entries.extend(key.map(|key| (key.to_owned(), entry)));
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
        let shapes = self.0.as_sequence().into_iter().flatten();
        shapes.filter_map(|shape| items.next_element_seed(Verbatim(shape)).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut mapping = serde_yaml::Mapping::new();
        for (key, value) in self.0.as_mapping().into_iter().flatten() {
            let entry = entries.next_entry_seed(Verbatim(key), Verbatim(value))?;
            let (key, value) = entry.ok_or_else(|| de::Error::invalid_length(mapping.len(), &self))?;
            mapping.insert(key, value);
        }
        Ok(mapping.into())
    }
}
