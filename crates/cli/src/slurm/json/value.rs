//! JSON values, and how they are written.

use std::io::{self, Write};

use model::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    Flag(bool),
    Number(i128),
    /// Any bytes.
    Text(Vec<u8>),
    List(Vec<Json>),
    Object(Vec<(&'static str, Json)>),
}

/// `object! { "key" => value, ... }`, where a value is anything that converts.
macro_rules! object {
    ($($key:literal => $value:expr),* $(,)?) => {
        $crate::slurm::json::Json::Object(vec![$(($key, $crate::slurm::json::Json::from($value))),*])
    };
}
pub(crate) use object;

impl Json {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// Slurm has an empty string for text that is absent.
    pub fn text(text: Option<impl Into<Self>>) -> Self {
        text.map_or_else(|| "".into(), Into::into)
    }

    /// None, unless it is an object.
    pub fn fields(&self) -> &[(&'static str, Self)] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    /// Indented as if it stood `depth` levels in.
    pub fn write(&self, out: &mut impl Write, depth: usize) -> io::Result<()> {
        match self {
            Self::Flag(flag) => write!(out, "{flag}"),
            Self::Number(number) => write!(out, "{number}"),
            Self::Text(bytes) => string(out, bytes),
            Self::List(items) => nest(out, depth, ["[", "]"], items.iter().map(|item| (None, item))),
            Self::Object(fields) => nest(out, depth, ["{", "}"], fields.iter().map(|(key, item)| (Some(*key), item))),
        }
    }
}

fn nest<'a>(
    out: &mut impl Write,
    depth: usize,
    [open, close]: [&str; 2],
    items: impl Iterator<Item = (Option<&'a str>, &'a Json)>,
) -> io::Result<()> {
    out.write_all(open.as_bytes())?;
    let mut is_empty = true;
    for (key, item) in items {
        next_line(out, depth + 1, !std::mem::take(&mut is_empty))?;
        key.into_iter().try_for_each(|key| write!(out, "\"{key}\": "))?;
        item.write(out, depth + 1)?;
    }
    if !is_empty {
        next_line(out, depth, false)?;
    }
    out.write_all(close.as_bytes())
}

pub fn next_line(out: &mut impl Write, depth: usize, comma: bool) -> io::Result<()> {
    out.write_all(if comma { b",\n" } else { b"\n" })?;
    (0..depth).try_for_each(|_| out.write_all(b"  "))
}

/// In ASCII, so that nothing can steer a terminal. JSON has no way to hold a byte that is not UTF-8: the string gets
/// the four characters `\xNN` for it, as the tables do.
fn string(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(b"\"")?;
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => out.write_all(&[b'\\', character as u8])?,
                ' '..='~' => out.write_all(&[character as u8])?,
                _ => character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?,
            }
        }
        chunk.invalid().iter().try_for_each(|byte| write!(out, "\\\\x{byte:02x}"))?;
    }
    out.write_all(b"\"")
}

macro_rules! json_from {
    ($($($source:ty),+ => |$value:ident| $made:expr;)*) => {
        $($(impl From<$source> for Json {
            fn from($value: $source) -> Self {
                $made
            }
        })+)*
    };
}

json_from! {
    bool => |value| Self::Flag(value);
    i32, i64, u32, u64 => |value| Self::Number(value.into());
    usize => |value| Self::Number(value as i128);
    &str, &String, &Text => |value| Self::Text(value.as_bytes().to_vec());
    String => |value| Self::Text(value.into_bytes());
    Text => |value| Self::Text(value.0);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn written(json: &Json) -> String {
        let mut out = Vec::new();
        json.write(&mut out, 0).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn values_nest_with_two_blanks_to_a_level() {
        let json = object! { "a" => Json::list([1, 2]), "b" => object! {}, "c" => Text(b"\"\\\n\xff".into()) };
        let expected = "{\n  \"a\": [\n    1,\n    2\n  ],\n  \"b\": {},\n  \"c\": \"\\\"\\\\\\u000a\\\\xff\"\n}";
        assert_eq!(written(&json), expected);
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn any_bytes_make_a_string_of_plain_ascii(bytes in any::<Vec<u8>>()) {
            let text = written(&Json::Text(bytes));
            prop_assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            prop_assert!(serde_json::from_str::<String>(&text).is_ok());
        }

        #[test]
        fn text_reads_back_as_it_was(text in "(?s).{0,20}") {
            prop_assert_eq!(serde_json::from_str::<String>(&written(&text.as_str().into())).unwrap(), text);
        }
    }
}
