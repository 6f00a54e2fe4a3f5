//! Generic resources (`gpu`, `gpu:2`, `gpu:a100:2`) and licenses (`matlab:2`).

use std::fmt;
use std::str::FromStr;

use super::{ParseError, digits, is_name};
use crate::{Gres, License};

pub const GPU: &str = "gpu";
/// A part of a GPU that several jobs share. Nothing keeps them apart on it.
pub const SHARD: &str = "shard";

/// A list with commas or semicolons. Nothing, and `none`, are empty lists.
pub fn list<T: FromStr<Err = ParseError>>(text: &str) -> Result<Vec<T>, ParseError> {
    let items =
        text.split([',', ';']).map(str::trim).filter(|item| !item.is_empty() && !item.eq_ignore_ascii_case("none"));
    items.map(str::parse).collect()
}

/// `2`, or `4k` for 4096.
fn count(text: &str) -> Option<u32> {
    let (number, scale) = match text.strip_suffix(['k', 'K']) {
        Some(number) => (number, 1024),
        None => (text, 1),
    };
    digits(number)?.checked_mul(scale)?.try_into().ok()
}

impl FromStr for Gres {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // squeue prints `gres:gpu:2` or `gres/gpu:2`, and scripts give that back.
        let bare = text.strip_prefix("gres:").or(text.strip_prefix("gres/")).unwrap_or(text);
        let parts = match bare.splitn(4, [':', '=']).collect::<Vec<_>>()[..] {
            [name] => Some((name, None, 1)),
            [name, last] if digits(last.strip_suffix(['k', 'K']).unwrap_or(last)).is_some() => {
                count(last).map(|count| (name, None, count))
            }
            [name, kind] => Some((name, Some(kind), 1)),
            [name, kind, number] => count(number).map(|count| (name, Some(kind), count)),
            _ => None,
        };
        let is_word = |word: &str| is_name(word) && !word.starts_with('-');
        let parts = parts.filter(|(name, kind, _)| is_word(name) && kind.is_none_or(is_word));
        let (name, kind, count) =
            parts.ok_or_else(|| ParseError::malformed(text, "a resource such as gpu:2 or gpu:a100:2"))?;
        Ok(Self { name: name.to_ascii_lowercase(), kind: kind.map(str::to_owned), count })
    }
}

impl fmt::Display for Gres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if let Some(kind) = &self.kind {
            write!(f, ":{kind}")?;
        }
        write!(f, ":{}", self.count)
    }
}

impl FromStr for License {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (name, number) = text.split_once([':', '*']).unwrap_or((text, "1"));
        match count(number) {
            Some(count) if is_name(name) => Ok(Self { name: name.to_owned(), count }),
            _ => Err(ParseError::malformed(text, "a license such as matlab or matlab:2")),
        }
    }
}

impl fmt::Display for License {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.count)
    }
}
