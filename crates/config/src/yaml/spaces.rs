//! Unicode's spaces and line ends in YAML. Text from a web page has no-break spaces where YAML needs blanks, but one
//! within a value is part of that value.

const NO_BREAK_SPACE: char = '\u{a0}';
/// The parser takes these for line ends, which it folds between quotes. Their escapes it keeps.
const LINE_ENDS: [(char, &str); 3] = [('\u{85}', "\\N"), ('\u{2028}', "\\L"), ('\u{2029}', "\\P")];

/// The document with a blank for each no-break space that stands outside its keys and values.
pub fn normalised(mut rest: &str) -> String {
    let mut out = String::with_capacity(rest.len());
    let mut brackets = 0_usize;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => quoted_length(rest, first),
            '|' | '>' => block_length(rest, out.rsplit(is_line_end).next().unwrap_or_default()),
            '#' => rest.find(is_line_end).unwrap_or(rest.len()),
            '&' | '!' => rest.find(char::is_whitespace).unwrap_or(rest.len()),
            '[' | '{' => {
                brackets += 1;
                1
            }
            ']' | '}' => {
                brackets = brackets.saturating_sub(1);
                1
            }
            ',' | ':' => 1,
            '-' if rest[1..].starts_with(char::is_whitespace) => 1,
            _ if first.is_whitespace() => first.len_utf8(),
            _ => plain_length(rest, brackets > 0),
        };
        let (token, after) = rest.split_at(length);
        match first {
            NO_BREAK_SPACE => out.push(' '),
            '"' | '\'' if LINE_ENDS.iter().any(|(end, _)| token.contains(*end)) => out += &escaped(token),
            _ => out += token,
        }
        rest = after;
    }
    out
}

/// A value as YAML on one line, if it has any space or line end but the plain blank. The emitter might not quote it.
pub fn protected(value: &str) -> Option<String> {
    if !value.contains(|letter: char| letter.is_whitespace() && letter != ' ') {
        return None;
    }
    let escapes: String = value.chars().map(|letter| format!("\\U{:08x}", u32::from(letter))).collect();
    Some(format!("\"{escapes}\""))
}

fn is_line_end(letter: char) -> bool {
    matches!(letter, '\n' | '\r')
}

/// With both quotes.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        let is_escape = if quote == '"' { letter == '\\' } else { text[at..].starts_with("''") };
        if is_escape {
            letters.next();
        } else if letter == quote {
            return at + 1;
        }
    }
    text.len()
}

/// A block has the rest of its first line, and the lines that are indented further than the start of that line.
fn block_length(text: &str, start_of_line: &str) -> usize {
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let mut lines = text.split_inclusive(is_line_end);
    let first = lines.next().unwrap_or_default();
    let inner = lines.take_while(|line| line.trim_ascii().is_empty() || indent(line) > indent(start_of_line));
    first.len() + inner.map(str::len).sum::<usize>()
}

/// Of a key or value with no quotes, less the spaces after it.
fn plain_length(text: &str, is_in_brackets: bool) -> usize {
    let ends = |&(at, letter): &(usize, char)| match letter {
        ':' => text[at + 1..].chars().next().is_none_or(char::is_whitespace),
        '#' => text[..at].ends_with(char::is_whitespace),
        ',' | ']' | '}' => is_in_brackets,
        _ => is_line_end(letter),
    };
    let end = text.char_indices().skip(1).find(ends).map_or(text.len(), |(at, _)| at);
    text[..end].trim_end().len()
}

/// A quoted value in double quotes, with escapes for [`LINE_ENDS`].
fn escaped(token: &str) -> String {
    let mut token = match token.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(inner) => format!("\"{}\"", inner.replace("''", "'").replace('\\', "\\\\").replace('"', "\\\"")),
        None => token.to_owned(),
    };
    for (end, escape) in LINE_ENDS {
        token = token.replace(end, escape);
    }
    token
}
