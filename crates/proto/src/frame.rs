//! A frame is a message's length in four bytes, most significant first, and then the message.

use std::io::{self, Read, Write};

use model::limits::FRAME_BYTES;
use prost::Message as _;

use crate::Message;

pub const HEADER: usize = 4;

fn too_long(length: usize, limit: usize) -> io::Error {
    let message = format!("a message of {length} bytes is past the limit of {limit} bytes for a frame");
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// Appends one frame.
pub fn encode(message: &impl Message, buffer: &mut Vec<u8>) -> io::Result<()> {
    let message = message.to_encoded();
    let length = message.encoded_len();
    if length > FRAME_BYTES {
        return Err(too_long(length, FRAME_BYTES));
    }
    buffer.reserve(HEADER + length);
    buffer.extend((length as u32).to_be_bytes());
    Ok(message.encode(buffer)?)
}

/// The length that a header announces, unless it is past `limit`.
pub fn length(header: [u8; HEADER], limit: usize) -> io::Result<usize> {
    let length = u32::from_be_bytes(header) as usize;
    if length > limit { Err(too_long(length, limit)) } else { Ok(length) }
}

/// The body of the first frame in `buffer`, if all of it has arrived.
pub fn first(buffer: &[u8]) -> io::Result<Option<&[u8]>> {
    let Some((header, rest)) = buffer.split_first_chunk() else { return Ok(None) };
    Ok(rest.get(..length(*header, FRAME_BYTES)?))
}

pub fn write(mut writer: impl Write, message: &impl Message) -> io::Result<()> {
    let mut buffer = Vec::new();
    encode(message, &mut buffer)?;
    writer.write_all(&buffer)
}

/// Reads one frame and not a byte more. The end of the stream is `UnexpectedEof`.
pub fn read<M: Message>(mut reader: impl Read) -> io::Result<M> {
    let mut header = [0; HEADER];
    reader.read_exact(&mut header)?;
    let mut body = vec![0; length(header, FRAME_BYTES)?];
    reader.read_exact(&mut body)?;
    Ok(M::decode(&body)?)
}
