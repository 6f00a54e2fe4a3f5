//! Host lists: `n[08-10],gpu[1,3],r[1-2]c[1-2]`.

use super::{ParseError, digits};
use crate::limits;

const EXPECTED: &str = "a host list such as node[01-04,07],gpu1";

/// Splits at the commas and blanks that are outside brackets.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    super::split_outside_brackets(text, |mark| mark == ',' || mark.is_whitespace()).filter(|item| !item.is_empty())
}

/// Numbers that are written with at least `width` digits.
struct Span {
    first: u64,
    last: u64,
    width: usize,
}

enum Piece<'a> {
    Literal(&'a str),
    Numbers(Vec<Span>),
}

/// The names, in the order given and with any repeats. They are counted before any is made.
pub fn expand(text: &str) -> Result<Vec<String>, ParseError> {
    let mut names = Vec::new();
    for item in items(text) {
        let pieces = pieces(item).ok_or_else(|| ParseError::malformed(text, EXPECTED))?;
        let (count, length) = pieces.iter().fold((1_u64, 0), |(count, length), piece| match piece {
            Piece::Literal(literal) => (count, length + literal.len()),
            Piece::Numbers(spans) => {
                let numbers =
                    spans.iter().fold(0_u64, |sum, span| sum.saturating_add(span.last - span.first).saturating_add(1));
                let widest = spans.iter().map(|span| span.width.max(span.last.to_string().len())).max();
                (count.saturating_mul(numbers), length + widest.unwrap_or(0))
            }
        });
        if count.saturating_add(names.len() as u64) > limits::HOSTS as u64 {
            return Err(ParseError::limit(text, limits::HOSTS, "names in a host list"));
        }
        if length > limits::HOST_NAME_BYTES {
            return Err(ParseError::limit(item, limits::HOST_NAME_BYTES, "bytes in a host's name"));
        }
        names.extend(pieces.iter().fold(vec![String::new()], |stems, piece| grow(stems, piece)));
    }
    Ok(names)
}

fn grow(stems: Vec<String>, piece: &Piece<'_>) -> Vec<String> {
    match piece {
        Piece::Literal(literal) => stems.into_iter().map(|stem| stem + literal).collect(),
        Piece::Numbers(spans) => {
            let numbers = spans.iter().flat_map(|span| (span.first..=span.last).map(|number| (number, span.width)));
            let endings = |stem| numbers.clone().map(move |(number, width)| format!("{stem}{number:0width$}"));
            stems.iter().flat_map(endings).collect()
        }
    }
}

fn pieces(mut item: &str) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while !item.is_empty() {
        let (literal, rest) = item.split_once('[').map_or((item, None), |(literal, rest)| (literal, Some(rest)));
        if literal.contains(|character: char| character == ']' || character.is_control()) {
            return None;
        }
        pieces.push(Piece::Literal(literal));
        let Some(rest) = rest else { break };
        let (numbers, after) = rest.split_once(']')?;
        pieces.push(Piece::Numbers(numbers.split(',').map(span).collect::<Option<_>>()?));
        item = after;
    }
    Some(pieces)
}

fn span(text: &str) -> Option<Span> {
    let (low, high) = text.trim().split_once('-').unwrap_or((text.trim(), text.trim()));
    let first = digits(low)?;
    let last = digits(high)?;
    (first <= last && first < 1 << 63).then_some(Span { first, last, width: low.len() })
}

/// A name's stem and the digits that end it, if they make a number.
fn numbered(name: &str) -> (&str, Option<(u64, usize)>) {
    let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
    let number = &name[stem.len()..];
    match number.parse() {
        Ok(value) if number.len() <= 18 => (stem, Some((value, number.len()))),
        _ => (name, None),
    }
}

/// Orders names as people do: `node2` before `node10`, and `r2c1` before `r10c1`. As in Slurm, a number with fewer
/// digits comes first, so that names of one width stay together.
pub fn compare(left: &str, right: &str) -> std::cmp::Ordering {
    fn parts(name: &str) -> impl Iterator<Item = (Option<usize>, &[u8])> {
        let parts = name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
        parts.map(|part| (part[0].is_ascii_digit().then_some(part.len()), part))
    }
    parts(left).cmp(parts(right))
}

/// Folds neighbours into brackets, and keeps the order.
pub fn compress(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut groups: Vec<(String, Vec<Span>)> = Vec::new();
    for name in names {
        let (stem, number) = numbered(name.as_ref());
        let span = number.map(|(value, width)| Span { first: value, last: value, width });
        match (groups.last_mut(), span) {
            (Some((last_stem, spans)), Some(span)) if last_stem == stem && !spans.is_empty() => {
                match spans.last_mut() {
                    Some(open)
                        if open.last + 1 == span.first
                            && span.width == open.width.max(span.first.to_string().len()) =>
                    {
                        open.last = span.first;
                    }
                    _ => spans.push(span),
                }
            }
            (_, span) => groups.push((stem.to_owned(), span.into_iter().collect())),
        }
    }
    let write = |&Span { first, last, width }: &Span| {
        if first == last { format!("{first:0width$}") } else { format!("{first:0width$}-{last:0width$}") }
    };
    let groups = groups.iter().map(|(stem, spans)| match &spans[..] {
        [] => stem.clone(),
        [span] if span.first == span.last => format!("{stem}{}", write(span)),
        _ => format!("{stem}[{}]", spans.iter().map(write).collect::<Vec<_>>().join(",")),
    });
    groups.collect::<Vec<_>>().join(",")
}

/// A count for each node, as `SLURM_TASKS_PER_NODE` has it: `2(x3),1`.
pub fn counts(counts: impl IntoIterator<Item = u32>) -> String {
    let counts: Vec<u32> = counts.into_iter().collect();
    let runs = counts.chunk_by(|left, right| left == right).map(|run| match run.len() {
        1 => run[0].to_string(),
        times => format!("{}(x{times})", run[0]),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// Whether `name` will do for a node. It becomes part of paths and of certificates.
pub fn is_node_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=64).contains(&name.len()) && !name.starts_with(['.', '-']) && name.bytes().all(allowed)
}
