//! Text files as users have them: with a byte-order mark, in a wide encoding, or with a line that never ends.

use std::io::{self, BufRead, Read};

const LINE_BYTES: usize = 1 << 20;

/// Adds the rest of a line to `line`, with its line end if it has one. Returns whether there was anything to add.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    let room = (LINE_BYTES + 1).saturating_sub(line.len());
    let added = input.take(room as u64).read_until(b'\n', line)?;
    if line.len() > LINE_BYTES {
        return Err(io::Error::other(format!("a line is past the limit of {} MiB", LINE_BYTES >> 20)));
    }
    Ok(added > 0)
}

/// In UTF-8 if it was wide, and without the mark. Any other bytes stay as they are.
pub fn plain(bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut bytes = match widened(&bytes) {
        Some((_, Some(text))) => text.into_bytes(),
        Some((encoding, None)) => return Err(io::Error::other(format!("it is damaged {encoding}; save it as UTF-8"))),
        None => bytes,
    };
    let mark = "\u{feff}".as_bytes();
    bytes.drain(..if bytes.starts_with(mark) { mark.len() } else { 0 });
    Ok(bytes)
}

/// As [`plain`], for what must then be UTF-8. Lines that all end in a bare CR are lines too.
pub fn text(bytes: Vec<u8>) -> io::Result<String> {
    let text = String::from_utf8(plain(bytes)?).map_err(|error| {
        let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8"))
    })?;
    Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
}

/// For UTF-16, which PowerShell's `>` writes, and UTF-32: the encoding's name, and the text if it is sound.
pub fn widened(bytes: &[u8]) -> Option<(&'static str, Option<String>)> {
    let (width, big_endian) = match bytes {
        [0xff, 0xfe, 0, 0, ..] => (4, false),
        [0, 0, 0xfe, 0xff, ..] => (4, true),
        [0xff, 0xfe, ..] | [b'#', 0, b'!', 0, ..] => (2, false),
        [0xfe, 0xff, ..] | [0, b'#', 0, b'!', ..] => (2, true),
        _ => return None,
    };
    let join = |number: u32, byte: &u8| number << 8 | u32::from(*byte);
    let units = bytes.chunks_exact(width);
    let units = units.map(|unit| if big_endian { unit.iter().fold(0, join) } else { unit.iter().rfold(0, join) });
    let (name, text): (_, Option<String>) = match width {
        2 => ("UTF-16", char::decode_utf16(units.map(|unit| unit as u16)).map(Result::ok).collect()),
        _ => ("UTF-32", units.map(char::from_u32).collect()),
    };
    Some((name, text.filter(|_| bytes.len().is_multiple_of(width))))
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn a_mark_is_dropped_a_wide_encoding_is_converted_and_a_bad_byte_is_placed() {
        let marked = "\u{feff}a = é\n";
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!([text(marked.into()).unwrap(), text(wide.clone()).unwrap()], ["a = é\n"; 2]);
        assert_eq!(text(b"a\rb\r".into()).unwrap(), "a\nb\n");
        assert!(text(wide[..5].into()).unwrap_err().to_string().contains("damaged UTF-16"));
        assert_eq!(text(b"a\n\xe9".into()).unwrap_err().to_string(), "line 2 is not UTF-8");
    }
}
