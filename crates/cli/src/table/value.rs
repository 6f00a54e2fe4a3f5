//! What a field holds, before it is written.

use std::borrow::Cow;
use std::fmt::Write;

use model::grammar::duration;
use model::{Megabytes, Text, Time, TimeLimit};

use crate::times;

/// Words sort after everything else, so `N/A` and `UNLIMITED` come last among dates and lengths of time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<'a> {
    Number(i64),
    Size(Megabytes),
    Seconds(u64),
    Date(Time),
    /// Escaped when it is written, whoever it came from.
    Words(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    /// `value`, or the word that Slurm has for its absence in this field.
    pub fn or(value: Option<impl Into<Self>>, absent: &'static str) -> Self {
        value.map_or_else(|| absent.into(), Into::into)
    }

    pub fn write(&self, cell: &mut String) {
        match self {
            Self::Number(number) => cell.push_str(itoa::Buffer::new().format(*number)),
            Self::Size(size) => _ = write!(cell, "{size}"),
            // That of every job that waits.
            Self::Seconds(0) => cell.push_str("0:00"),
            Self::Seconds(seconds) => cell.push_str(&duration::brief(*seconds)),
            Self::Date(time) => cell.push_str(&times::show(*time)),
            Self::Words(bytes) => match std::str::from_utf8(bytes) {
                Ok(plain) if is_printable(bytes) => cell.push_str(plain),
                _ => _ = write!(cell, "{}", Text::from(bytes.as_ref())),
            },
        }
    }
}

fn is_printable(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| (b' '..=b'~').contains(byte))
}

/// Escapes what could start a row or steer a terminal.
pub fn escape(cell: &mut String) {
    if !is_printable(cell.as_bytes()) {
        *cell = Text::from(cell.as_str()).to_string();
    }
}

macro_rules! value_from {
    ($($source:ty => |$value:ident| $made:expr),* $(,)?) => {
        $(impl<'a> From<$source> for Value<'a> {
            fn from($value: $source) -> Self {
                $made
            }
        })*
    };
}

value_from! {
    bool => |value| Self::Number(value.into()),
    i32 => |value| Self::Number(value.into()),
    u32 => |value| Self::Number(value.into()),
    u64 => |value| Self::Number(value.try_into().unwrap_or(i64::MAX)),
    usize => |value| Self::Number(value.try_into().unwrap_or(i64::MAX)),
    Time => |value| Self::Date(value),
    TimeLimit => |value| value.seconds().map_or_else(|| "UNLIMITED".into(), Self::Seconds),
    &'a str => |value| Self::Words(value.as_bytes().into()),
    &'a String => |value| Self::Words(value.as_bytes().into()),
    &'a Text => |value| Self::Words(value.as_bytes().into()),
    String => |value| Self::Words(value.into_bytes().into()),
    Text => |value| Self::Words(value.0.into()),
}
