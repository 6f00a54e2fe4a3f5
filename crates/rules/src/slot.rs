//! The values that a rule sees, and how each type of field is written as one.

use std::collections::BTreeMap;

use model::grammar::{gres, hostlist};
use model::{GresRequest, GresScope, Megabytes, Text, Time, TimeLimit};
use serde::{Deserialize, Serialize};

/// Slurm's marks for a number that was not given, by its width, and for one without a limit.
pub const NO_VAL: f64 = 4_294_967_294.0;
pub const NO_VAL16: f64 = 65_534.0;
pub const NO_VAL64: f64 = u64::MAX as f64;
pub const INFINITE: f64 = 4_294_967_295.0;

pub type Fields = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Nil,
    Number(f64),
    Text(String),
    Table(Fields),
}

/// Follows the field's name and value.
pub type Unfit = String;

impl Value {
    pub fn of_text(text: &Text) -> Self {
        Self::Text(String::from_utf8_lossy(text.as_bytes()).into_owned())
    }

    /// Nil if it is empty.
    pub fn of_words(words: String) -> Self {
        if words.is_empty() { Self::Nil } else { Self::Text(words) }
    }

    pub fn text(self) -> Result<Option<String>, Unfit> {
        match self {
            Self::Nil => Ok(None),
            Self::Number(number) => Ok(Some(number.to_string())),
            Self::Text(text) if !text.contains('\0') => Ok(Some(text)),
            Self::Text(_) | Self::Table(_) => Err("which is not text".into()),
        }
    }

    /// Nothing for nil and `unset`. As in Slurm, a fraction is dropped.
    fn number<T: TryFrom<i64>>(self, unset: f64) -> Result<Option<T>, Unfit> {
        let number = match self {
            Self::Nil => return Ok(None),
            Self::Number(number) => Some(number),
            Self::Text(text) => text.trim().parse().ok(),
            Self::Table(_) => None,
        };
        match number.ok_or("which is not a number")? {
            number if number == unset || number >= 1e19 => Ok(None),
            number => T::try_from(number as i64).map(Some).map_err(|_| "which is out of range".into()),
        }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Nil => f.write_str("nil"),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => Text::from(text.as_str()).clipped(200).fmt(f),
            Self::Table(_) => f.write_str("a table"),
        }
    }
}

/// A field of a job, for a rule to read or to set.
pub enum Slot<'a> {
    Name(&'a mut Text),
    Text(&'a mut Option<Text>),
    Word(&'a mut Option<String>),
    Words(&'a mut Vec<String>),
    Hosts(&'a mut Vec<String>),
    HostChange(&'a mut Option<model::NodeList>),
    /// With what stands for none.
    Count(&'a mut Option<u32>, f64),
    Memory(&'a mut Option<Megabytes>),
    Minutes(&'a mut Option<TimeLimit>),
    Date(&'a mut Option<Time>),
    Flag(&'a mut Option<bool>),
    Gres(&'a mut Vec<GresRequest>, GresScope),
    /// As for `--gres`.
    GresChange(&'a mut Option<String>),
    Licenses(&'a mut Vec<model::License>),
}

pub fn minutes(limit: Option<TimeLimit>) -> Value {
    let minutes = |limit: TimeLimit| limit.seconds().map_or(INFINITE, |seconds| seconds.div_ceil(60) as f64);
    Value::Number(limit.map_or(NO_VAL, minutes))
}

/// `gres/gpu:a100:2,gres/nic:1`
fn tres<'a>(list: impl Iterator<Item = &'a model::Gres>) -> Value {
    Value::of_words(list.map(|gres| format!("gres/{gres}")).collect::<Vec<_>>().join(","))
}

fn without_prefixes(text: &str) -> String {
    let bare = |item| ["gres/", "gres:"].iter().find_map(|prefix| str::strip_prefix(item, prefix)).unwrap_or(item);
    text.split(',').map(bare).collect::<Vec<_>>().join(",")
}

fn unreadable(error: model::ParseError) -> Unfit {
    format!("but {error}")
}

impl Slot<'_> {
    pub fn get(&self) -> Value {
        match self {
            Self::Name(text) => Value::of_text(text),
            Self::Text(text) => text.as_ref().map_or(Value::Nil, Value::of_text),
            Self::Word(word) => Option::clone(word).map_or(Value::Nil, Value::Text),
            Self::Words(words) => Value::of_words(words.join(",")),
            Self::Hosts(names) => Value::of_words(hostlist::compress(names.iter())),
            Self::HostChange(list) => list.as_ref().map_or(Value::Nil, |it| Value::Text(hostlist::compress(&it.names))),
            Self::Count(count, unset) => Value::Number(count.map_or(*unset, f64::from)),
            Self::Memory(memory) => memory.map_or(Value::Nil, |memory| Value::Number(memory.0 as f64)),
            Self::Minutes(limit) => minutes(**limit),
            Self::Date(time) => Value::Number(time.map_or(0.0, |time| time.seconds() as f64)),
            Self::Flag(flag) => Value::Number(flag.map_or(NO_VAL16, f64::from)),
            Self::Gres(all, per) => tres(all.iter().filter(|request| request.per == *per).map(|request| &request.gres)),
            Self::GresChange(None) => Value::Nil,
            Self::GresChange(Some(text)) => match tres(gres::list(text).unwrap_or_default().iter()) {
                Value::Nil => Value::Text(text.clone()),
                listed => listed,
            },
            Self::Licenses(all) => Value::of_words(all.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")),
        }
    }

    pub fn set(self, value: Value) -> Result<(), Unfit> {
        let words = |value: Value| value.text().map(Option::unwrap_or_default);
        let hosts = |text: String| hostlist::expand(&text).map_err(unreadable);
        match self {
            Self::Name(text) => *text = words(value)?.into(),
            Self::Text(text) => *text = value.text()?.map(Text::from),
            Self::Word(word) => *word = value.text()?,
            Self::Words(all) => {
                *all = words(value)?.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect();
            }
            Self::Hosts(names) => *names = hosts(words(value)?)?,
            Self::HostChange(list) => {
                *list = value.text()?.map(hosts).transpose()?.map(|names| model::NodeList { names })
            }
            Self::Count(count, unset) => *count = value.number(unset)?,
            Self::Memory(memory) => *memory = value.number(NO_VAL64)?.map(Megabytes),
            Self::Minutes(limit) => {
                let of = |minutes: u32| match minutes {
                    0 | u32::MAX => TimeLimit::UNLIMITED,
                    _ => TimeLimit::from_seconds(u64::from(minutes) * 60),
                };
                *limit = value.number(NO_VAL)?.map(of);
            }
            Self::Date(time) => *time = value.number::<u32>(0.0)?.map(|seconds| Time::from_seconds(seconds.into())),
            Self::Flag(flag) => *flag = value.number::<u16>(NO_VAL16)?.map(|number| number != 0),
            Self::Gres(all, per) => {
                let list = gres::list(&without_prefixes(&words(value)?)).map_err(unreadable)?;
                all.retain(|request| request.per != per);
                all.extend(list.into_iter().map(|gres| GresRequest { gres, per }));
            }
            Self::GresChange(text) => *text = value.text()?.as_deref().map(without_prefixes),
            Self::Licenses(all) => *all = gres::list(&words(value)?).map_err(unreadable)?,
        }
        Ok(())
    }
}
