//! Options that are given more than once, and lists of names that may hold commas themselves.
//!
//! An option that takes a list adds to it each time. Of one that takes a single value the last counts, so that a
//! command line can override an alias; but where a user could mean both values, the second is refused.

use model::Text;

use crate::getopt::utf8;
use crate::{Error, Failure};

/// An option that cannot be repeated.
#[derive(Debug, thiserror::Error)]
pub enum RepeatError {
    #[error("{option} is given twice with different values, and takes only one")]
    Contradicted { option: String },
}

impl Failure for RepeatError {}

/// Adds to a list that is kept as it was written, with commas.
pub fn append(list: &mut Option<Text>, more: &Text) {
    match list {
        Some(list) if more.is_empty() || list.is_empty() => list.0.extend(&more.0),
        Some(list) => list.0.extend([b",", more.as_bytes()].concat()),
        None => *list = Some(more.clone()),
    }
}

/// As [`append`], for a list that must be UTF-8.
pub fn append_words(list: &mut Option<String>, more: &Text) -> Result<(), Error> {
    let more = utf8(more)?;
    *list = Some(list.as_ref().map_or_else(|| more.to_owned(), |list| format!("{list},{more}")));
    Ok(())
}

/// Sets the value of an option that cannot honour two.
pub fn once<T: PartialEq>(option: &str, slot: &mut Option<T>, value: T) -> Result<(), Error> {
    if slot.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err(RepeatError::Contradicted { option: option.into() }.into());
    }
    *slot = Some(value);
    Ok(())
}

/// The names that a list of job names or keys may mean. An item in quotes keeps its commas. The shell may have taken
/// the quotes away, so the whole list stands for a name too.
pub fn names(list: &Text) -> Vec<Text> {
    let mut names = Vec::new();
    let mut rest = list.as_bytes();
    while !rest.is_empty() {
        let (name, after) = quoted_item(rest).unwrap_or_else(|| plain_item(rest));
        if !name.is_empty() {
            names.push(Text::from(name));
        }
        rest = after;
    }
    if !names.is_empty() && !names.contains(list) {
        names.push(list.clone());
    }
    names
}

/// The first item without its quotes, and the rest of the list, if that item is in quotes.
fn quoted_item(list: &[u8]) -> Option<(&[u8], &[u8])> {
    let [quote @ (b'"' | b'\''), inside @ ..] = list else { return None };
    let end = inside.iter().position(|byte| byte == quote)?;
    match &inside[end + 1..] {
        [] => Some((&inside[..end], &[])),
        [b',', rest @ ..] => Some((&inside[..end], rest)),
        _ => None,
    }
}

fn plain_item(list: &[u8]) -> (&[u8], &[u8]) {
    match list.iter().position(|byte| *byte == b',') {
        Some(at) => (&list[..at], &list[at + 1..]),
        None => (list, &[]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meant(list: &str) -> Vec<String> {
        names(&list.into()).iter().map(Text::to_string).collect()
    }

    #[test]
    fn a_quoted_name_keeps_its_commas() {
        assert_eq!(meant("'a,b',c")[..2], ["a,b", "c"]);
        assert_eq!(meant("c,\"a,b\"")[..2], ["c", "a,b"]);
        assert_eq!(meant("it's,'x")[..2], ["it's", "'x"]);
    }

    #[test]
    fn a_list_whose_quotes_the_shell_took_is_a_name_too() {
        assert_eq!(meant("a,b"), ["a", "b", "a,b"]);
        assert_eq!(meant("a"), ["a"]);
        assert!(meant(",").is_empty());
    }

    #[test]
    fn a_single_value_may_be_repeated_but_not_contradicted() {
        let mut value = None;
        assert!(once("-s", &mut value, 1).is_ok() && once("-s", &mut value, 1).is_ok());
        assert!(once("-s", &mut value, 2).unwrap_err().to_string().contains("-s is given twice"));
    }
}
