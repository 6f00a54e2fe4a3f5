//! What is bound to a statement, and what comes back.

use std::borrow::Cow;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Real,
    Text,
    Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// PostgreSQL must know the type even of nothing. In a row that has been read, the kind means nothing.
    Null(Kind),
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

/// `values![1, "name", None::<i64>]` is an array of [`Value`].
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Value::from($value)),*] };
}

macro_rules! bound {
    ($kind:ident: $($type:ty),+) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from(value: $type) -> Self {
                Self::$kind(value.into())
            }
        }

        impl<'a> From<Option<$type>> for Value<'a> {
            fn from(value: Option<$type>) -> Self {
                value.map_or(Self::Null(Kind::$kind), Self::from)
            }
        }
    )+};
}
bound!(Integer: i64, i32, u32, bool);
bound!(Real: f64);
bound!(Text: &'a str, &'a String, String);
bound!(Bytes: &'a [u8], &'a Vec<u8>, Vec<u8>);

impl Value<'_> {
    /// Roughly what it takes to send.
    pub fn size(&self) -> usize {
        8 + match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub Vec<Value<'static>>);

impl Row {
    /// Columns count from 0.
    pub fn get<'r, T: FromValue<'r>>(&'r self, column: usize) -> Result<T, Error> {
        self.0
            .get(column)
            .and_then(T::from_value)
            .ok_or_else(|| Error::ColumnType { column, expected: std::any::type_name::<T>() })
    }
}

pub trait FromValue<'r>: Sized {
    fn from_value(value: &'r Value<'static>) -> Option<Self>;
}

macro_rules! read {
    ($type:ty: $($pattern:pat => $result:expr),+) => {
        impl<'r> FromValue<'r> for $type {
            fn from_value(value: &'r Value<'static>) -> Option<Self> {
                match value {
                    $($pattern => Some($result),)+
                    _ => None,
                }
            }
        }
    };
}
read!(i64: Value::Integer(number) => *number);
read!(bool: Value::Integer(number) => *number != 0);
read!(f64: Value::Real(number) => *number, Value::Integer(number) => *number as f64);
read!(&'r str: Value::Text(text) => &text[..]);
read!(String: Value::Text(text) => text.to_string());
read!(&'r [u8]: Value::Bytes(bytes) => &bytes[..]);
read!(Vec<u8>: Value::Bytes(bytes) => bytes.to_vec());

impl<'r, T: FromValue<'r>> FromValue<'r> for Option<T> {
    fn from_value(value: &'r Value<'static>) -> Option<Self> {
        if matches!(value, Value::Null(_)) { Some(None) } else { T::from_value(value).map(Some) }
    }
}
