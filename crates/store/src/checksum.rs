//! The checksum of stored bytes. It is in the tables, so it can never change.

use ring::digest::{Context, SHA256};

/// The start of a SHA-256. It covers the row's `key` too, so that a whole row under the wrong key does not pass.
pub fn checksum(key: &[i64], bytes: &[u8]) -> i64 {
    let mut context = Context::new(&SHA256);
    for number in key {
        context.update(&number.to_be_bytes());
    }
    context.update(bytes);
    context.finish().as_ref().first_chunk().map_or(0, |start| i64::from_be_bytes(*start))
}

#[cfg(test)]
mod tests {
    use super::checksum;

    #[test]
    fn it_is_the_start_of_the_sha_256_of_the_key_and_the_bytes() {
        assert_eq!(checksum(&[], b"abc").cast_unsigned(), 0xba78_16bf_8f01_cfea);
        assert_eq!(checksum(&[1], b"abc"), checksum(&[], b"\0\0\0\0\0\0\0\x01abc"));
    }
}
