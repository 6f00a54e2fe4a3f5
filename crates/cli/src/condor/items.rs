//! The `queue` statement: `queue [COUNT] [NAMES in|from|matching [SLICE] ITEMS]`.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use super::error::LineError;
use super::macros::{Macros, integer};
use crate::wildcards;

const FILE_BYTES: u64 = 256 << 20;

pub struct Queue {
    /// For each item.
    pub count: u64,
    pub names: Vec<String>,
    /// Each with its place in the list before that was sliced. A plain `queue` has one, which is empty.
    pub items: Vec<(usize, String)>,
}

pub fn read(path: &str) -> Result<String, LineError> {
    let mut bytes = Vec::new();
    let failed = |error: std::io::Error| LineError::Unreadable { path: path.into(), cause: error };
    let file: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path).map_err(failed)?) };
    if file.take(FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)? as u64 > FILE_BYTES {
        return Err(LineError::FileTooLarge { path: path.into(), limit: FILE_BYTES });
    }
    let text = crate::encoding::text(bytes).map_err(failed)?;
    if text.contains('\0') { Err(LineError::NotText { path: path.into() }) } else { Ok(text) }
}

fn is_gap(character: char) -> bool {
    character == ',' || character.is_whitespace()
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_gap).filter(|word| !word.is_empty())
}

/// What stands before the first keyword, that keyword, and what follows it.
fn at_keyword(text: &str) -> Option<(&str, &'static str, &str)> {
    let mut starts = std::iter::once(0).chain(text.match_indices([' ', '\t']).map(|(at, _)| at + 1));
    starts.find_map(|at| {
        let word = text[at..].split([' ', '\t', '(', '[']).next()?;
        let keyword = ["in", "from", "matching"].into_iter().find(|keyword| word.eq_ignore_ascii_case(keyword))?;
        Some((&text[..at], keyword, text[at + word.len()..].trim()))
    })
}

impl Queue {
    /// A list in parentheses may go on over the `following` lines.
    pub fn parse(text: &str, macros: &Macros, following: &mut dyn Iterator<Item = &str>) -> Result<Self, LineError> {
        let text = macros.expand(text, 0)?;
        let count = |text: &str| match text.trim() {
            "" => Ok(1),
            text => u64::try_from(integer(text)?).map_err(|_| LineError::NegativeCount { text: text.into() }),
        };
        let Some((head, keyword, mut rest)) = at_keyword(&text) else {
            return Ok(Self { count: count(&text)?, names: Vec::new(), items: vec![(0, String::new())] });
        };
        let (number, names) = head.split_at(head.find(|c: char| c.is_alphabetic() || c == '_').unwrap_or(head.len()));
        let mut names: Vec<String> = split(names).map(str::to_ascii_lowercase).collect();
        names.extend(names.is_empty().then(|| "item".to_owned()));
        let kind = rest.split([' ', '\t', '(', '[']).next().unwrap_or_default().to_ascii_lowercase();
        let has_kind = keyword == "matching" && ["files", "dirs", "any"].contains(&kind.as_str());
        rest = if has_kind { rest[kind.len()..].trim() } else { rest };
        let sliced = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (slice, rest) = sliced.map_or((":", rest), |(slice, rest)| (slice, rest.trim()));
        let list = match rest.strip_prefix('(').map(|inside| (inside, inside.strip_suffix(')'))) {
            Some((_, Some(inside))) => inside.to_owned(),
            Some((first, None)) => {
                let mut list = first.to_owned();
                loop {
                    match following.next().ok_or(LineError::OpenList)?.trim() {
                        line if line.starts_with(')') => break list,
                        line if line.starts_with('#') => {}
                        line => list.extend(["\n", line]),
                    }
                }
            }
            None if keyword == "from" && rest.ends_with('|') => {
                return Err(LineError::ItemsFromCommand);
            }
            None if keyword == "from" => read(rest)?,
            None => rest.to_owned(),
        };
        let items = match keyword {
            "in" => split(&list).map(String::from).collect(),
            "from" => list.lines().map(str::trim).filter(|line| !line.is_empty()).map(String::from).collect(),
            _ => matching(&list, if has_kind { &kind } else { "any" })?,
        };
        Ok(Self { count: count(number)?, names, items: cut(items, slice)? })
    }

    /// The last name gets all that is left of the item.
    pub fn values(&self, mut item: &str) -> Vec<(String, String)> {
        let mut values = Vec::new();
        for (at, name) in self.names.iter().enumerate() {
            let (value, rest) =
                item.split_at(item.find(is_gap).filter(|_| at + 1 < self.names.len()).unwrap_or(item.len()));
            values.push((name.clone(), value.to_owned()));
            item = rest.trim_start().strip_prefix(',').unwrap_or(rest).trim_start();
        }
        values
    }
}

/// As Python slices, but only forwards.
fn cut(items: Vec<String>, slice: &str) -> Result<Vec<(usize, String)>, LineError> {
    let bound = |text: &str| (!text.trim().is_empty()).then(|| integer(text)).transpose();
    let (start, end, step) = match slice.split(':').map(bound).collect::<Result<Vec<_>, _>>()?[..] {
        [start, end] | [start, end, None] => (start, end, 1),
        [start, end, Some(step @ 1..)] => (start, end, step),
        _ => return Err(LineError::Slice { slice: slice.into() }),
    };
    let length = items.len();
    let place = |at: i64| if at < 0 { length.saturating_sub(at.unsigned_abs() as usize) } else { at as usize };
    let start = start.map_or(0, place);
    let end = end.map_or(length, place);
    Ok(items.into_iter().enumerate().take(end).skip(start).step_by(step as usize).collect())
}

fn matching(patterns: &str, kind: &str) -> Result<Vec<String>, LineError> {
    let mut all = Vec::new();
    let mut seen = BTreeSet::new();
    for pattern in split(patterns) {
        if pattern.contains('[') {
            return Err(LineError::Brackets { pattern: pattern.into() });
        }
        let mut paths = vec![String::new()];
        for part in pattern.split_inclusive('/') {
            paths = within(&paths, part)?;
        }
        paths.sort();
        for path in paths {
            let Ok(found) = Path::new(&path).metadata() else { continue };
            if kind != if found.is_dir() { "files" } else { "dirs" } && seen.insert(path.clone()) {
                let mark = if found.is_dir() { "/" } else { "" };
                all.push(format!("{}{mark}", path.trim_end_matches('/')));
            }
        }
    }
    Ok(all)
}

/// What `part` names in each of the folders.
fn within(folders: &[String], part: &str) -> Result<Vec<String>, globset::Error> {
    if !part.contains(['*', '?']) {
        return Ok(folders.iter().map(|folder| format!("{folder}{part}")).collect());
    }
    let (pattern, slash) = part.split_at(part.trim_end_matches('/').len());
    let wanted = wildcards::compile([pattern])?;
    let fits = |name: &String| wanted.is_match(name) && (pattern.starts_with('.') || !name.starts_with('.'));
    let mut paths = Vec::new();
    for folder in folders {
        let entries = std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        paths.extend(names.filter(fits).map(|name| format!("{folder}{name}{slash}")));
    }
    Ok(paths)
}
