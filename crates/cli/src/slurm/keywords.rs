//! The words of `scontrol`, `sacctmgr` and `sreport`: keywords in any case and cut short, `Key=value` pairs, and lines
//! of input.

use model::Text;

use crate::{Error, Failure};

/// A line that cannot be cut into words.
#[derive(Debug, thiserror::Error)]
pub enum WordsError {
    #[error("a quote is not closed: {line}")]
    OpenQuote { line: Text },
}

impl Failure for WordsError {}

/// One row of a table of verbs, entities or keys.
pub struct Keyword<T> {
    pub name: &'static str,
    /// How many of its letters are enough.
    pub shortest: usize,
    pub meaning: T,
    /// How many words may follow it.
    pub fewest: usize,
    pub most: usize,
    usage: &'static str,
    help: &'static str,
}

impl<T: Copy> Keyword<T> {
    pub const fn new(name: &'static str, shortest: usize, meaning: T) -> Self {
        Self { name, shortest, meaning, fewest: 0, most: 0, usage: "", help: "" }
    }

    pub const fn taking(self, fewest: usize, most: usize, usage: &'static str, help: &'static str) -> Self {
        Self { fewest, most, usage, help, ..self }
    }

    /// A key, whose value is glued to it.
    pub const fn key(name: &'static str, shortest: usize, help: &'static str, meaning: T) -> Self {
        Self { help, ..Self::new(name, shortest, meaning) }
    }
}

/// Whether `word` is `name`, or at least `shortest` of its first letters.
pub fn abbreviates(word: &Text, name: &str, shortest: usize) -> bool {
    let start = name.as_bytes().get(..word.0.len());
    word.0.len() >= shortest && start.is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

pub fn find<'t, T>(table: &'t [Keyword<T>], word: &Text) -> Option<&'t Keyword<T>> {
    table.iter().find(|keyword| abbreviates(word, keyword.name, keyword.shortest))
}

/// For naming what is refused.
pub fn among(names: &[&'static str], word: &Text) -> Option<&'static str> {
    names.iter().copied().find(|name| abbreviates(word, name, 3))
}

/// For the help and the reference.
pub fn entries<T>(table: &[Keyword<T>]) -> Vec<(String, String)> {
    let synopsis = |keyword: &Keyword<T>| format!("{} {}", keyword.name, keyword.usage).trim_end().to_owned();
    table.iter().map(|keyword| (synopsis(keyword), keyword.help.to_owned())).collect()
}

/// `Key=value`, or a bare `Key`.
pub fn pair(word: &Text) -> (Text, Option<Text>) {
    match word.0.iter().position(|&byte| byte == b'=') {
        Some(at) => (word.0[..at].into(), Some(word.0[at + 1..].into())),
        None => (word.clone(), None),
    }
}

/// Cuts a line at its blanks, but for those in quotes. A word that starts with `#` starts a comment.
pub fn split(line: &[u8]) -> Result<Vec<Text>, Error> {
    let mut words = Vec::new();
    let mut word = None::<Text>;
    let mut quote = None;
    for &byte in line {
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (None, b'"' | b'\'') => (quote, word) = (Some(byte), Some(word.unwrap_or_default())),
            (None, b'#') if word.is_none() => break,
            (None, _) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().0.push(byte),
        }
    }
    if quote.is_some() {
        return Err(WordsError::OpenQuote { line: Text::from(line.trim_ascii()).clipped(80) }.into());
    }
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quotes_keep_blanks_and_a_comment_is_dropped() {
        let words = split(b" update  Reason=\"it's bad\" a#b '' # why\r\n").unwrap();
        assert_eq!(words, ["update", "Reason=it's bad", "a#b", ""].map(Text::from));
        assert!(split(b"update Reason='open").is_err());
    }

    proptest! {
        #![proptest_config(model::seeded!(256))]

        #[test]
        fn quoted_words_come_back_as_they_were(words in prop::collection::vec("[^']{0,8}", 0..6)) {
            let line: Vec<String> = words.iter().map(|word| format!("'{word}'")).collect();
            let words: Vec<Text> = words.into_iter().map(Text::from).collect();
            prop_assert_eq!(split(line.join(" ").as_bytes()).unwrap(), words);
        }

        #[test]
        fn a_line_gives_no_more_bytes_than_it_had(line in any::<Vec<u8>>()) {
            prop_assert!(split(&line).unwrap_or_default().iter().map(|word| word.0.len()).sum::<usize>() <= line.len());
        }
    }
}
