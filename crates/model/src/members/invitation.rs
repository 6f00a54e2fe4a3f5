//! A token as one word that needs no quoting, in a shell or in YAML.

use std::str::FromStr;

use prost::Message;

use crate::{Invitation, ParseError};

const PREFIX: &str = "stokehold1-";
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const LONGEST: usize = 16 << 10;

/// FNV-1a. It is there to catch a token that was not copied whole.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    bytes.iter().fold(0x811c_9dc5_u32, |sum, byte| (sum ^ u32::from(*byte)).wrapping_mul(0x0100_0193)).to_be_bytes()
}

impl Invitation {
    /// Not `Display`, so that it is never logged by accident.
    pub fn spelled(&self) -> String {
        let mut bytes = self.encode_to_vec();
        bytes.extend(checksum(&bytes));
        let mut word = PREFIX.to_owned();
        for chunk in bytes.chunks(3) {
            let bits = chunk.iter().zip([16, 8, 0]).fold(0, |bits, (byte, shift)| bits | usize::from(*byte) << shift);
            word.extend((0..=chunk.len()).map(|at| char::from(DIGITS[bits >> (18 - 6 * at) & 63])));
        }
        word
    }
}

impl FromStr for Invitation {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let read = || {
            let mut bytes = Vec::new();
            for chunk in text.strip_prefix(PREFIX).filter(|digits| digits.len() <= LONGEST)?.as_bytes().chunks(4) {
                let mut bits = 0;
                for (at, digit) in chunk.iter().enumerate() {
                    bits |= DIGITS.iter().position(|known| known == digit)? << (18 - 6 * at);
                }
                bytes.extend((0..chunk.len() - 1).map(|at| (bits >> (16 - 8 * at)) as u8));
            }
            let (body, sum) = bytes.split_last_chunk::<4>()?;
            Self::decode(body).ok().filter(|read| checksum(body) == *sum && read.authority.len() == 32)
        };
        read().ok_or_else(|| ParseError::malformed("(hidden)", "a whole token, as `stokehold token` prints it"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_reads_back_whole_and_not_when_cut_short_or_changed() {
        for cluster in ["a", "ab", "abc"] {
            let token = Invitation { authority: vec![0xfb; 32], cluster: cluster.into(), ..Invitation::default() };
            let word = token.spelled();
            assert_eq!(word.parse(), Ok(token));
            assert!((0..word.len()).all(|length| word[..length].parse::<Invitation>().is_err()));
            assert!(word.replacen('_', "A", 1).parse::<Invitation>().is_err());
        }
    }
}
