//! A token for joining a cluster, as one word that needs no quoting, in a shell or in YAML.

use data_encoding::BASE64URL_NOPAD;
use model::{Invitation, ParseError};

use crate::Message;

const PREFIX: &str = "stokehold1-";
const LONGEST: usize = 16 << 10;
const KEY_BYTES: usize = 32;

pub fn to_word(invitation: &Invitation) -> String {
    let mut bytes = invitation.encode_to_vec();
    bytes.extend(checksum(&bytes));
    format!("{PREFIX}{}", BASE64URL_NOPAD.encode(&bytes))
}

pub fn from_word(word: &str) -> Result<Invitation, ParseError> {
    read(word).ok_or_else(|| ParseError::malformed("(hidden)", "a whole token, as `stokehold token` prints it"))
}

fn read(word: &str) -> Option<Invitation> {
    let digits = word.strip_prefix(PREFIX).filter(|digits| digits.len() <= LONGEST)?;
    let bytes = BASE64URL_NOPAD.decode(digits.as_bytes()).ok()?;
    let (body, sum) = bytes.split_last_chunk::<4>()?;
    let invitation = Invitation::decode(body).ok()?;
    let has_keys = invitation.authority.len() == KEY_BYTES && invitation.cluster_id().len() == KEY_BYTES;
    (checksum(body) == *sum && has_keys).then_some(invitation)
}

/// FNV-1a. It is there to catch a token that was not copied whole.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    bytes.iter().fold(0x811c_9dc5_u32, |sum, byte| (sum ^ u32::from(*byte)).wrapping_mul(0x0100_0193)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_reads_back_whole_and_not_when_cut_short_or_changed() {
        for cluster in ["a", "ab", "abc"] {
            let token = Invitation { authority: vec![0xfb; 32], cluster: cluster.into(), ..Invitation::default() };
            let word = to_word(&token);
            assert_eq!(from_word(&word), Ok(token));
            assert!((0..word.len()).all(|length| from_word(&word[..length]).is_err()));
            assert!(from_word(&word.replacen('_', "A", 1)).is_err());
        }
    }
}
