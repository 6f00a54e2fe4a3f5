//! The file that `--multi-prog` names: on each line some ranks, a program and its arguments.

use model::limits::TASKS;
use model::{IndexSet, Program, Text};

use crate::{Error, Failure};

/// A `--multi-prog` file that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum MultiProgError {
    #[error("line {number} of the --multi-prog file {fault}: {line}")]
    AtLine { number: usize, fault: LineFault, line: Text },
    #[error("the --multi-prog file names no program")]
    Empty,
    #[error("the --multi-prog file has no program for task {rank} of {tasks}")]
    TaskLeftOut { rank: u32, tasks: u32 },
}

impl Failure for MultiProgError {}

/// What is wrong with one of its lines.
#[derive(Debug, thiserror::Error)]
pub enum LineFault {
    #[error("has a quote that is not closed")]
    OpenQuote,
    #[error("does not start with ranks such as 0, 1-3,7 or *")]
    NoRanks,
    #[error("names no program")]
    NoProgram,
    #[error("names a rank that has a program already")]
    RankRepeated,
}

/// The file's lines, and the number of tasks that it implies unless it has a `*` line.
pub fn parse(file: &[u8]) -> Result<(Vec<Program>, Option<u32>), Error> {
    let mut programs = Vec::<Program>::new();
    let mut open_ended = false;
    let mut pending = Vec::new();
    for (index, line) in file.split(|&byte| byte == b'\n').chain([&b""[..]]).enumerate() {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if let Some(start) = line.strip_suffix(b"\\") {
            pending.extend(start);
            continue;
        }
        let line = [&std::mem::take(&mut pending), line].concat();
        let fault = |fault: LineFault| {
            let line = Text::from(line.as_slice()).clipped(80);
            Error::from(MultiProgError::AtLine { number: index + 1, fault, line })
        };
        if line.trim_ascii_start().first().is_none_or(|&first| first == b'#') {
            continue;
        }
        let mut argv = words(&line).ok_or_else(|| fault(LineFault::OpenQuote))?;
        let first = argv.remove(0);
        open_ended |= first.0 == b"*";
        let ranks = ranks(&first).ok_or_else(|| fault(LineFault::NoRanks))?;
        if argv.is_empty() {
            return Err(fault(LineFault::NoProgram));
        }
        if first.0 != b"*" && programs.iter().any(|earlier| earlier.ranks.intersects(&ranks)) {
            return Err(fault(LineFault::RankRepeated));
        }
        programs.push(Program { ranks, argv });
    }
    let last = programs.iter().filter_map(|program| program.ranks.last()).max();
    let last = last.ok_or(MultiProgError::Empty)?;
    Ok((programs, (!open_ended).then_some(last + 1)))
}

/// Refuses a plan that leaves one of the step's tasks without a program.
pub fn check(programs: &[Program], tasks: u32) -> Result<(), Error> {
    match (0..tasks).find(|&rank| !programs.iter().any(|program| program.ranks.contains(rank))) {
        Some(rank) => Err(MultiProgError::TaskLeftOut { rank, tasks }.into()),
        None => Ok(()),
    }
}

fn ranks(word: &Text) -> Option<IndexSet> {
    if word.0 == b"*" {
        return Some(IndexSet::counted(0, TASKS));
    }
    let mut ranks = IndexSet::default();
    for range in std::str::from_utf8(&word.0).ok()?.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first = first.parse().ok()?;
        let last = last.parse().ok().filter(|&last| last < TASKS)?;
        ranks.add(&(first <= last).then(|| IndexSet::stepped(first, last, 1))?);
    }
    Some(ranks)
}

/// Single quotes and a backslash keep blanks and `%` plain; double quotes keep only blanks so.
fn words(line: &[u8]) -> Option<Vec<Text>> {
    let mut words = Vec::new();
    let mut word = None::<Vec<u8>>;
    let mut quote = None;
    let mut bytes = line.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        if quote.is_none() && byte.is_ascii_whitespace() {
            words.extend(word.take().map(Text));
            continue;
        }
        let word = word.get_or_insert_default();
        let plain = match (byte, quote) {
            (b'\'' | b'"', _) if quote.is_none_or(|open| open == byte) => {
                quote = quote.xor(Some(byte));
                continue;
            }
            (b'%', None | Some(b'"')) if matches!(bytes.peek(), Some(b't' | b'o')) => {
                word.push(b'%');
                continue;
            }
            (b'\\', None) => bytes.next().unwrap_or(byte),
            _ => byte,
        };
        word.extend(std::iter::repeat_n(plain, if plain == b'%' { 2 } else { 1 }));
    }
    words.extend(word.map(Text));
    quote.is_none().then_some(words)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quotes_and_continued_lines_are_read() {
        let (programs, tasks) = parse(b"# why\n0,2 echo 'a %t' \\\n \"b %t\" 5%\r\n\n1 true").unwrap();
        assert_eq!(programs[0].argv, ["echo", "a %%t", "b %t", "5%%"].map(Text::from));
        assert_eq!((programs.len(), tasks), (2, Some(3)));
        assert!(check(&programs, 3).is_ok());
        assert!(check(&programs, 4).unwrap_err().to_string().contains("task 3"));
        assert_eq!(parse(b"0 a\n* b\n").unwrap().1, None);
    }

    #[test]
    fn a_bad_line_is_refused_by_its_number() {
        for line in ["x true", "3-1 true", "1", "0 again", "1 echo 'open", "4000000 true"] {
            let error = parse(format!("0 true\n{line}\n").as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with("line 2 "), "{error}");
        }
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn every_accepted_line_has_ranks_and_a_program(file in "([0-9*,-]{0,3} [a%t'\"\\\\ ]{0,6}\n){0,3}") {
            let programs = parse(file.as_bytes()).map(|(programs, _)| programs).unwrap_or_default();
            prop_assert!(programs.iter().all(|program| !program.ranks.is_empty() && !program.argv.is_empty()));
        }
    }
}
