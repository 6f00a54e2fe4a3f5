//! The control connection to one `step`, which may be slow, stopped or hostile: neither direction ever blocks.

use launch::{FromStep, ToStep};
use proto::{DecodeError, Message, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

/// The most that `step` may say in one frame.
const INCOMING_BYTES: usize = 64 << 10;
/// The most that may wait for it to read: its launch, and a little more.
const OUTGOING_BYTES: usize = model::limits::FRAME_BYTES + (1 << 20);

pub struct Control {
    stream: UnixStream,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    written: usize,
}

impl Control {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, incoming: Vec::new(), outgoing: Vec::new(), written: 0 }
    }

    /// Queues the order, for [`Control::next`] to write. False if there is no room.
    pub fn send(&mut self, order: ToStep) -> bool {
        frame::encode(&order, &mut self.outgoing).is_ok() && self.outgoing.len() <= OUTGOING_BYTES
    }

    /// What `step` says next, or nothing once the connection has ended. With no connection, it waits for ever.
    /// Safe to cancel.
    pub async fn next(control: &mut Option<Self>) -> Option<FromStep> {
        let Some(Self { stream, incoming, outgoing, written }) = control else { return std::future::pending().await };
        let (mut reader, mut writer) = stream.split();
        loop {
            while let Some(body) = frame::first(incoming).ok()? {
                let message = FromStep::decode(body);
                incoming.drain(..frame::HEADER + body.len());
                // A `step` of a later release may say more than this one knows.
                if !matches!(message, Err(DecodeError::UnknownKind(_))) {
                    return message.ok();
                }
            }
            incoming.reserve(512);
            tokio::select! {
                biased;
                count = writer.write(&outgoing[*written..]), if *written < outgoing.len() => {
                    // It may have sent its result before it went, so reading goes on.
                    *written = count.map_or(outgoing.len(), |count| *written + count);
                    if *written == outgoing.len() {
                        *outgoing = Vec::new();
                        *written = 0;
                    }
                }
                count = reader.read_buf(incoming) => {
                    if !matches!(count, Ok(1..)) || incoming.len() > INCOMING_BYTES {
                        return None;
                    }
                }
            }
        }
    }
}
