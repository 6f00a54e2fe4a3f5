//! A record that `Key=value`, `Key+=value` and `Key-=value` are changing.

use std::collections::BTreeSet;

use model::grammar::{LABEL, hostlist, is_label, is_name};
use model::{ParseError, Text};

use super::error::ScontrolError;
use super::update::{self, Key, Pair, words_of};
use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

pub struct Edit<T> {
    pub it: T,
    /// Of the key that is being read. A key that allows one takes it.
    pub sign: Option<Sign>,
}

pub fn read<T>(it: T, keys: &[Key<Edit<T>>], refused: &[&'static str], pairs: &[Pair]) -> Result<T, Error> {
    update::expect_each_once(keys, pairs)?;
    let mut edit = Edit { it, sign: None };
    for (word, value) in pairs {
        let key: Text;
        (key, edit.sign) = match word.as_bytes() {
            [key @ .., b'+'] => (key.into(), Some(Sign::Plus)),
            [key @ .., b'-'] => (key.into(), Some(Sign::Minus)),
            key => (key.into(), None),
        };
        update::apply(&mut edit, keys, refused, &key, value.as_ref())?;
        if edit.sign.is_some() {
            return Err(ScontrolError::Signed { word: word.clone(), key }.into());
        }
    }
    Ok(edit.it)
}

/// Replaces the list, adds to it or takes from it. Nothing is in it twice afterwards.
pub fn change_list<T: Ord + Clone>(list: &mut Vec<T>, sign: Option<Sign>, items: Vec<T>) {
    let mut seen = BTreeSet::new();
    match sign {
        None => *list = items,
        Some(Sign::Plus) => list.extend(items),
        Some(Sign::Minus) => seen.extend(items),
    }
    list.retain(|item| seen.insert(item.clone()));
}

/// As [`change_list`] for nodes, which may each have a sign of their own: `+n[1-2],-n5`.
pub fn edit_nodes(list: &mut Vec<String>, sign: Option<Sign>, value: &Text) -> Result<(), Error> {
    let text = words_of(value)?;
    let names = hostlist::expand(text)?;
    let signed = |sign| names.iter().filter_map(|name| name.strip_prefix(sign)).map(str::to_owned).collect::<Vec<_>>();
    let added = signed('+');
    let removed = signed('-');
    match added.len() + removed.len() {
        0 => change_list(list, sign, names),
        count if count == names.len() && sign.is_none() => {
            change_list(list, Some(Sign::Plus), added);
            change_list(list, Some(Sign::Minus), removed);
        }
        _ => return Err(ParseError::malformed(text, "a list in which every node has a sign, or none has").into()),
    }
    list.sort_by(|left, right| hostlist::compare(left, right));
    Ok(())
}

/// The items between the commas.
pub fn items<T>(value: &Text, read: impl Fn(&str) -> Result<T, Error>) -> Result<Vec<T>, Error> {
    words_of(value)?.split(',').map(crate::slurm::report::bare).filter(|item| !item.is_empty()).map(read).collect()
}

pub fn name(text: &str) -> Result<String, Error> {
    if is_name(text) { Ok(text.to_owned()) } else { Err(ParseError::malformed(text, NAME).into()) }
}

/// Of a reservation.
pub fn label(text: &str) -> Result<String, Error> {
    if is_label(text) { Ok(text.to_owned()) } else { Err(ParseError::malformed(text, LABEL).into()) }
}

/// Of an account or a QOS, which is kept in lower case.
pub fn lower_name(text: &str) -> Result<String, Error> {
    label(&text.to_lowercase())
}

const NAME: &str = "a name of 1 to 128 letters, digits and `_-.+@=`";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_replaced_added_or_taken_out() {
        let edited = |sign, text: &str| {
            let mut list = vec!["n2".to_owned(), "n3".to_owned()];
            edit_nodes(&mut list, sign, &text.into()).ok().map(|()| hostlist::compress(&list))
        };
        assert_eq!(edited(None, "n9,n1,n9").unwrap(), "n[1,9]");
        assert_eq!(edited(Some(Sign::Plus), "n[1-2]").unwrap(), "n[1-3]");
        assert_eq!(edited(Some(Sign::Minus), "n[1-2]").unwrap(), "n3");
        assert_eq!(edited(None, "+n[4-5],-n2").unwrap(), "n[3-5]");
        assert_eq!(edited(None, "+n4,n5"), None);
    }
}
