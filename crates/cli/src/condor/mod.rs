//! HTCondor's commands, as a translation to the one job model: a cluster is an array, and a ProcId is a task's index.

mod ads;
mod autoformat;
mod describe;
mod error;
mod items;
pub mod log;
mod macros;
pub mod orders;
pub mod queue;
pub mod status;
pub mod submit;
mod words;

use model::Text;

use self::error::CondorError;
use crate::getopt::{Opt, Takes};
use crate::{Error, UsageError};

/// Options have one dash or two, and may be cut short: the earliest in the table wins. Returns the other words.
fn parse<T>(command: &str, table: &[Opt<T>], target: &mut T, words: Vec<Text>) -> Result<Vec<String>, Error> {
    let words: Vec<String> = words.iter().map(utf8).collect::<Result<_, _>>()?;
    let mut words = words.into_iter().peekable();
    let mut operands = Vec::new();
    while let Some(word) = words.next() {
        let given = word.trim_start_matches('-');
        if given.is_empty() || given == word {
            operands.push(word);
            continue;
        }
        let (name, letters) = given.split_once(':').unwrap_or((given, ""));
        let find = |fits: &dyn Fn(&str) -> bool| table.iter().find(|row| row.row.long.iter().any(|long| fits(long)));
        let option = find(&|long| long == name).or_else(|| find(&|long| long.starts_with(name)));
        let is_list = option.is_some_and(|option| option.row.long.contains(&"af"));
        let option = option.filter(|_| !name.is_empty() && (is_list || letters.is_empty()));
        let option = option.ok_or_else(|| UsageError::UnknownOption { word: word.as_str().into(), nearest: None })?;
        let mut values = vec![String::new()];
        if option.row.takes != Takes::Nothing {
            values = vec![words.next().ok_or_else(|| UsageError::ValueMissing { option: word.clone() })?];
        }
        if is_list {
            values.push(format!(":{letters}"));
            values.extend(std::iter::from_fn(|| words.next_if(|next| !next.starts_with('-'))));
        }
        for value in values {
            option.apply(command, target, &value.into())?;
        }
    }
    Ok(operands)
}

fn utf8(text: &Text) -> Result<String, Error> {
    String::from_utf8(text.0.clone()).map_err(|_| Error::from(CondorError::NotUtf8 { word: text.clone().clipped(80) }))
}

fn set<T>(field: &mut T, value: T) -> Result<(), Error> {
    *field = value;
    Ok(())
}

fn number(text: &Text) -> Result<usize, Error> {
    Ok(utf8(text)?.parse().map_err(|_| model::ParseError::malformed(&text.to_string(), "a whole number"))?)
}

/// `0+01:02:03`.
fn span(seconds: u64) -> String {
    format!("{}+{:02}:{:02}:{:02}", seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
}

fn date(time: model::Time, format: &str) -> String {
    crate::times::zoned(time).strftime(format).to_string()
}

fn host() -> Text {
    nix::unistd::gethostname().unwrap_or_default().into()
}
