//! Users' text: bytes, escaped wherever they are shown.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// A name, path or argument. `Display` writes control characters and bytes that are not UTF-8 as escapes, so that the
/// text can neither start a row nor steer a terminal; [`Text::as_bytes`] is for handing it to the system.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(pub Vec<u8>);

impl Text {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_os_str(&self) -> &OsStr {
        OsStr::from_bytes(&self.0)
    }

    pub fn as_path(&self) -> &Path {
        Path::new(self.as_os_str())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// At most `limit` bytes of it, ending in `...` if some are left out.
    pub fn clipped(mut self, limit: usize) -> Self {
        if self.0.len() > limit {
            let most = limit.saturating_sub(3);
            // Back to the start of a character, or its remains would be shown as escapes.
            let end = (most.saturating_sub(3)..=most).rfind(|&at| self.0[at] & 0xc0 != 0x80);
            self.0.truncate(end.unwrap_or(most));
            self.0.extend(&b"..."[..limit.min(3)]);
        }
        self
    }

    fn escape(&self, out: &mut impl Write) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '\n' => out.write_str("\\n")?,
                    '\r' => out.write_str("\\r")?,
                    '\t' => out.write_str("\\t")?,
                    _ if character.is_ascii_control() => write!(out, "\\x{:02x}", character as u32)?,
                    _ if steers(character) => write!(out, "\\u{:04x}", character as u32)?,
                    _ => out.write_char(character)?,
                }
            }
            for byte in chunk.invalid() {
                write!(out, "\\x{byte:02x}")?;
            }
        }
        Ok(())
    }
}

/// Controls, line separators, and the marks that reverse the direction of what follows them.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match std::str::from_utf8(&self.0) {
            Ok(plain) if !plain.chars().any(steers) => f.pad(plain),
            _ => {
                let mut escaped = String::new();
                self.escape(&mut escaped)?;
                f.pad(&escaped)
            }
        }
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

macro_rules! text_from {
    ($($source:ty => |$value:ident| $bytes:expr),* $(,)?) => {
        $(impl From<$source> for Text {
            fn from($value: $source) -> Self {
                Self($bytes)
            }
        })*
    };
}

text_from! {
    Vec<u8> => |value| value,
    &[u8] => |value| value.to_vec(),
    String => |value| value.into_bytes(),
    &str => |value| value.as_bytes().to_vec(),
    OsString => |value| value.into_vec(),
    &OsStr => |value| value.as_bytes().to_vec(),
    PathBuf => |value| value.into_os_string().into_vec(),
    &Path => |value| value.as_os_str().as_bytes().to_vec(),
}
