//! Text files as users have them: with a byte-order mark, in UTF-16, or with a line that never ends.

use std::io::{self, BufRead, Read};
use std::path::Path;

use api::text::{Damaged, from_utf16};
use model::{Text, limits};

const LINE_BYTES: usize = 1 << 20;

/// Text that cannot be read. It travels in an [`io::Error`], as callers report it with the file's other failures.
#[derive(Debug, thiserror::Error)]
enum TextError {
    #[error("a line is past the limit of {} MiB", limit >> 20)]
    LongLine { limit: usize },
    #[error("it is {0}")]
    Utf16(Damaged),
    #[error("line {line} is not UTF-8")]
    NotUtf8 { line: usize },
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path}: {cause}")]
pub struct UnreadableRules {
    path: Text,
    cause: io::Error,
}

impl crate::Failure for UnreadableRules {}

/// A `job_submit.lua`.
pub fn read_rules(path: &Path) -> Result<String, UnreadableRules> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(limits::SETTINGS_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > limits::SETTINGS_BYTES {
            return Err(io::Error::other(format!("it is past the limit of {} MiB", limits::SETTINGS_BYTES >> 20)));
        }
        text(bytes)
    };
    read().map_err(|cause| UnreadableRules { path: path.into(), cause })
}

/// Adds the rest of a line to `line`, with its line end if it has one. Returns whether there was anything to add.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    let room = (LINE_BYTES + 1).saturating_sub(line.len());
    let added = input.take(room as u64).read_until(b'\n', line)?;
    if line.len() > LINE_BYTES {
        return Err(io::Error::other(TextError::LongLine { limit: LINE_BYTES }));
    }
    Ok(added > 0)
}

/// In UTF-8 if it was UTF-16, and without the mark. Any other bytes stay as they are.
pub fn plain(mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    if let Some(text) = from_utf16(&bytes).map_err(|damaged| io::Error::other(TextError::Utf16(damaged)))? {
        return Ok(text.into_bytes());
    }
    let mark = "\u{feff}".as_bytes();
    bytes.drain(..if bytes.starts_with(mark) { mark.len() } else { 0 });
    Ok(bytes)
}

/// As [`plain`], for what must then be UTF-8. Lines that all end in a bare CR are lines too.
pub fn text(bytes: Vec<u8>) -> io::Result<String> {
    let text = String::from_utf8(plain(bytes)?).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        io::Error::other(TextError::NotUtf8 { line })
    })?;
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

/// Another user's file must not steer the terminal or hide a line.
pub fn for_a_terminal(bytes: &[u8]) -> Vec<u8> {
    let pieces = bytes.split_inclusive(|byte| b"\n\t".contains(byte)).map(|piece| match piece {
        [text @ .., end @ (b'\n' | b'\t')] => format!("{}{}", Text::from(text), char::from(*end)),
        text => Text::from(text).to_string(),
    });
    pieces.collect::<String>().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_the_lines_and_tabs_but_no_other_control() {
        assert_eq!(for_a_terminal(b"a\x1b[2J\n\tb\rc"), b"a\\x1b[2J\n\tb\\rc");
    }

    #[test]
    fn a_line_may_come_in_parts_but_not_without_end() {
        let mut line = Vec::new();
        assert!(read_line(&mut &b"a"[..], &mut line).unwrap());
        assert!(read_line(&mut &b"b\nc"[..], &mut line).unwrap());
        assert!(!read_line(&mut io::empty(), &mut line).unwrap());
        assert_eq!(line, b"ab\n");
        let error = read_line(&mut io::BufReader::new(io::repeat(0)), &mut line).unwrap_err();
        assert_eq!(error.to_string(), "a line is past the limit of 1 MiB");
    }

    #[test]
    fn a_mark_is_dropped_utf_16_is_converted_and_a_bad_byte_is_placed() {
        let marked = "\u{feff}a = é\n";
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!([text(marked.into()).unwrap(), text(wide.clone()).unwrap()], ["a = é\n"; 2]);
        let big_endian: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        assert_eq!(text(big_endian).unwrap(), "a = é\n");
        assert_eq!(plain(b"caf\xe9".into()).unwrap(), b"caf\xe9");
        assert_eq!(text(b"a\rb\r".into()).unwrap(), "a\nb\n");
        assert!(text(wide[..5].into()).unwrap_err().to_string().contains("damaged UTF-16"));
        assert_eq!(text(b"a\n\xe9".into()).unwrap_err().to_string(), "line 2 is not UTF-8");
    }
}
