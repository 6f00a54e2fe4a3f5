//! What editors add to users' text: byte-order marks, UTF-16, and characters that do not show.

use encoding_rs::UTF_8;

/// Text that starts as UTF-16 and does not go on so.
#[derive(Debug, thiserror::Error)]
#[error("damaged UTF-16; save it as UTF-8")]
pub struct Damaged;

/// The text of a file that starts with UTF-16's byte-order mark, as PowerShell's `>` writes it. Nothing for any other.
pub fn from_utf16(bytes: &[u8]) -> Result<Option<String>, Damaged> {
    match UTF_8.decode(bytes) {
        (_, encoding, _) if encoding == UTF_8 => Ok(None),
        (_, _, true) => Err(Damaged),
        (text, _, false) => Ok(Some(text.into_owned())),
    }
}

/// Each character with its bytes. A byte that is not UTF-8 is part of a word, as a letter is.
pub fn characters(bytes: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        // Only the next few bytes are looked at, so that a long script costs nothing.
        let decoded = rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next();
        let (character, length) =
            decoded.map_or((char::REPLACEMENT_CHARACTER, 1), |character| (character, character.len_utf8()));
        let (own, after) = rest.split_at(length);
        rest = after;
        Some((character, own))
    })
}

/// Whether it has no width, as a byte-order mark has none.
pub fn is_invisible(character: char) -> bool {
    matches!(character, '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}')
}

/// Without leading blanks of any kind, or byte-order marks.
pub fn trim_start(bytes: &[u8]) -> &[u8] {
    let blanks = characters(bytes).take_while(|&(character, _)| character.is_whitespace() || is_invisible(character));
    &bytes[blanks.map(|(_, own)| own.len()).sum()..]
}
