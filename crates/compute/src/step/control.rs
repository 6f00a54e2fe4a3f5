//! The control connection to one `step`, which may be slow, stopped or hostile: neither direction ever blocks.

use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use wire::{FromStep, ToStep, frame, from_step, to_step};

/// The most that `step` may say in one frame.
const INCOMING_BYTES: usize = 64 << 10;
/// The most that may wait for it to read: its `go`, and a little more.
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
    pub fn send(&mut self, order: to_step::Kind) -> bool {
        frame::encode(&ToStep { kind: Some(order) }, &mut self.outgoing).is_ok()
            && self.outgoing.len() <= OUTGOING_BYTES
    }

    /// What `step` says next, or nothing once the connection has ended. With no connection, it waits for ever.
    /// Safe to cancel.
    pub async fn next(control: &mut Option<Self>) -> Option<from_step::Kind> {
        let Some(Self { stream, incoming, outgoing, written }) = control else { return std::future::pending().await };
        let (mut reader, mut writer) = stream.split();
        loop {
            while let Some((FromStep { kind }, length)) = frame::peel(incoming).ok()? {
                incoming.drain(..length);
                if kind.is_some() {
                    return kind;
                }
            }
            incoming.reserve(512);
            tokio::select! {
                biased;
                count = tokio::io::AsyncWriteExt::write(&mut writer, &outgoing[*written..]), if *written < outgoing.len() => {
                    // It may have said its last words before it went, so reading goes on.
                    *written = count.map_or(outgoing.len(), |count| *written + count);
                    if *written == outgoing.len() {
                        (*outgoing, *written) = (Vec::new(), 0);
                    }
                }
                count = reader.read_buf(incoming) => {
                    count.ok().filter(|count| *count > 0 && incoming.len() <= INCOMING_BYTES)?;
                }
            }
        }
    }
}
