//! Unguessable bytes from the kernel.

use std::io;

use rustix::rand::{GetRandomFlags, getrandom};

pub fn bytes<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    let mut filled = 0;
    while filled < N {
        filled += rustix::io::retry_on_intr(|| getrandom(&mut bytes[filled..], GetRandomFlags::empty()))?;
    }
    Ok(bytes)
}

pub fn token() -> io::Result<model::Token> {
    bytes().map(model::Token::from_bytes)
}
