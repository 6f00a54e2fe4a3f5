//! The words of a directive, and what word processors and web pages do to them.

use api::text::{characters, is_invisible};
use model::Text;

const DASH: &str = "it has a typographic dash, as word processors make; type plain hyphens (-) instead";
const QUOTE: &str = "it has a typographic quote, as word processors make; type plain quotes (\") instead";

/// Stands for a comma that a directive has in quotes or after a backslash, and which so parts no list. No value has a
/// NUL.
const KEPT_COMMA: u8 = 0;

/// Why a line cannot be split into words.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SplitError {
    #[error("it has a NUL byte")]
    Nul,
    #[error("{QUOTE}")]
    TypographicQuote,
    #[error("it has an unmatched quote")]
    UnmatchedQuote,
}

fn is_dash(character: char) -> bool {
    matches!(character, '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe63}' | '\u{ff0d}')
}

fn is_quote(character: char) -> bool {
    matches!(character, '\u{2018}'..='\u{201f}' | '«' | '»')
}

/// Whether it starts with a hyphen, or with what was meant for one.
pub fn looks_like_option(bytes: &[u8]) -> bool {
    characters(bytes).next().is_some_and(|(character, _)| character == '-' || is_dash(character))
}

/// The likely reason why these bytes were not understood.
pub fn hint(bytes: &[u8]) -> Option<&'static str> {
    characters(bytes).find_map(|(character, _)| match character {
        _ if is_dash(character) => Some(DASH),
        _ if is_quote(character) => Some(QUOTE),
        '\u{a0}' | '\u{202f}' => Some("it has a no-break space; type a plain one instead"),
        _ => None,
    })
}

/// Quotes group and are removed, a backslash protects the next character, and `#` starts a comment even within a word.
/// Nothing is expanded.
///
/// Commas that are protected come back marked, for [`items`] or [`unmarked`]. Quotes round an option's whole value
/// protect none: `--export="A,B"` is a list of two.
pub fn split(line: &[u8]) -> Result<Vec<Text>, SplitError> {
    if line.contains(&KEPT_COMMA) {
        return Err(SplitError::Nul);
    }
    let mut words = Vec::new();
    let mut word = None::<Vec<u8>>;
    // With where in the word it opened.
    let mut quote = None::<(char, usize)>;
    let mut characters = characters(line).peekable();
    while let Some((character, own)) = characters.next() {
        // Within a word, this one is an apostrophe.
        let apostrophe = character == '’' && word.as_ref().is_some_and(|word| !word.ends_with(b"="));
        match (quote, character) {
            (_, '\\') => match characters.next() {
                Some((',', _)) => word.get_or_insert_default().push(KEPT_COMMA),
                Some((_, own)) => word.get_or_insert_default().extend(own),
                None => {}
            },
            (Some((open, start)), _) if open == character => {
                quote = None;
                let (before, quoted) = word.get_or_insert_default().split_at_mut(start);
                let ends_word = characters.peek().is_none_or(|&(next, _)| next.is_whitespace() || next == '#');
                if !(ends_word && comes_before_value(before)) {
                    for comma in quoted.iter_mut().filter(|byte| **byte == b',') {
                        *comma = KEPT_COMMA;
                    }
                }
            }
            (None, '"' | '\'') => quote = Some((character, word.get_or_insert_default().len())),
            (None, '#') => break,
            (None, _) if character.is_whitespace() => words.extend(word.take().map(Text)),
            (None, _) if is_invisible(character) => {}
            (None, _) if is_quote(character) && !apostrophe => return Err(SplitError::TypographicQuote),
            _ => word.get_or_insert_default().extend(own),
        }
    }
    if quote.is_some() {
        return Err(if hint(line) == Some(QUOTE) { SplitError::TypographicQuote } else { SplitError::UnmatchedQuote });
    }
    words.extend(word.map(Text));
    Ok(words)
}

/// Whether this start of a word is nothing, `-x` or `--name=`.
fn comes_before_value(start: &[u8]) -> bool {
    match start {
        [] | [b'-', _] => true,
        [b'-', name @ .., b'='] => !name.contains(&b'='),
        _ => false,
    }
}

/// With plain commas.
pub fn unmarked(word: &[u8]) -> Text {
    Text(word.iter().map(|&byte| if byte == KEPT_COMMA { b',' } else { byte }).collect())
}

/// A list's items. A comma that is marked parts nothing, nor does one in quotes that open an item or follow a `=`.
pub fn items(mut list: &[u8]) -> Vec<Text> {
    let mut items = Vec::new();
    while !list.is_empty() {
        let mut end = 0;
        while let Some(byte) = list.get(end).filter(|&&byte| byte != b',') {
            let opens = b"\"'".contains(byte) && list[..end].trim_ascii().last().is_none_or(|&last| last == b'=');
            let quoted = opens.then(|| list[end + 1..].iter().position(|other| other == byte)).flatten();
            end += quoted.map_or(1, |length| length + 2);
        }
        items.push(unmarked(&list[..end]));
        list = list.get(end + 1..).unwrap_or_default();
    }
    items
}

/// Without the quotes that are round all of it, if any are.
pub fn unquoted(item: &[u8]) -> &[u8] {
    match item.trim_ascii() {
        [open @ (b'"' | b'\''), inner @ .., close] if open == close && !inner.contains(open) => inner,
        _ => item,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(line: &str) -> Vec<String> {
        split(line.as_bytes()).unwrap().iter().map(Text::to_string).collect()
    }

    #[test]
    fn quotes_escapes_and_comments_are_read_as_slurm_reads_them() {
        assert_eq!(words(r#" -J "two words" --comment='a # b' # it's "odd"#), ["-J", "two words", "--comment=a # b"]);
        assert_eq!(words(r#"-J a#b"#), ["-J", "a"]);
        assert_eq!(words(r#"-J "a\"b\\c" $USER ''"#), ["-J", r#"a"b\c"#, "$USER", ""]);
    }

    #[test]
    fn odd_blanks_separate_words_but_odd_quotes_are_refused() {
        assert_eq!(words("\u{a0}-J\u{202f}Bob’s\u{200b} '“a”' # “b”"), ["-J", "Bob’s", "“a”"]);
        assert_eq!(split(b"-J \x93a\xa0b").unwrap(), [Text::from("-J"), Text(b"\x93a\xa0b".into())]);
        for line in ["-J “a”", "--comment=’a’", "-J \"a”"] {
            assert_eq!(split(line.as_bytes()), Err(SplitError::TypographicQuote), "{line}");
        }
    }

    proptest! {
        #![proptest_config(model::seeded!(256))]

        #[test]
        fn quoted_words_come_back_whatever_they_hold(given in prop::collection::vec(prop::collection::vec(1..=u8::MAX, 0..12), 0..5)) {
            let escaped = |byte: &u8| if b"\"\\".contains(byte) { vec![b'\\', *byte] } else { vec![*byte] };
            let quoted = |word: &Vec<u8>| [b" \"".to_vec(), word.iter().flat_map(escaped).collect(), b"\"".to_vec()].concat();
            let line: Vec<u8> = given.iter().flat_map(quoted).collect();
            prop_assert_eq!(split(&line), Ok(given.into_iter().map(Text).collect()));
        }
    }
}
