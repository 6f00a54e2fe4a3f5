//! Frames over async streams. Between daemons, a quiet end sends heartbeats and a silent one is given up.

use std::io;
use std::time::Duration;

use model::limits::FRAME_BYTES;
use proto::{DecodeError, Message, frame};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;

pub const HEARTBEAT: Duration = Duration::from_secs(2);
pub const SILENCE: Duration = Duration::from_secs(8);
/// On a link for notices, which every daemon has and no job waits for.
pub const SLOW_HEARTBEAT: Duration = Duration::from_secs(15);
/// Frames that are ready together go out in one write, up to about this many bytes.
const BURST_BYTES: usize = 64 << 10;

/// Reads one frame of at most `limit` bytes, and not a byte more. Not safe to cancel and call again.
pub async fn read<M: Message>(reader: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<M> {
    let mut header = [0; frame::HEADER];
    reader.read_exact(&mut header).await?;
    let length = frame::length(header, limit)?;
    // Memory is taken as bytes arrive, not on the header's word.
    let mut body = Vec::with_capacity(length.min(BURST_BYTES));
    if reader.take(length as u64).read_to_end(&mut body).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(M::decode(&body[..])?)
}

pub async fn write(writer: &mut (impl AsyncWrite + Unpin), message: &impl Message) -> io::Result<()> {
    let mut buffer = Vec::new();
    frame::encode(message, &mut buffer)?;
    writer.write_all(&buffer).await?;
    writer.flush().await
}

/// The receiving half of a link.
pub struct Receiver<R> {
    reader: BufReader<R>,
    silence_limit: Duration,
}

impl<R: AsyncRead + Unpin> Receiver<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::with_capacity(16 << 10, reader), silence_limit: SILENCE }
    }

    /// For a link whose heartbeats are further apart.
    pub fn with_silence_limit(self, silence_limit: Duration) -> Self {
        Self { silence_limit, ..self }
    }

    /// The next message. Heartbeats are passed over, and so are the kinds that only a later release knows, or a newer
    /// daemon could never keep a link. Fails after [`SILENCE`]. Not safe to cancel and call again.
    pub async fn next<M: Message>(&mut self) -> io::Result<M> {
        loop {
            let mut header = Vec::with_capacity(frame::HEADER);
            self.fill(&mut header, frame::HEADER).await?;
            let length = frame::length(header.try_into().unwrap_or_default(), FRAME_BYTES)?;
            if length > 0 {
                let mut body = Vec::with_capacity(length.min(BURST_BYTES));
                self.fill(&mut body, length).await?;
                match M::decode(&body) {
                    Err(DecodeError::UnknownKind(_)) => {}
                    message => return Ok(message?),
                }
            }
        }
    }

    /// Any byte counts as a sign of life, so a long frame may take as long as it needs.
    async fn fill(&mut self, buffer: &mut Vec<u8>, length: usize) -> io::Result<()> {
        let silence = self.silence_limit;
        while buffer.len() < length {
            let mut rest = (&mut self.reader).take((length - buffer.len()) as u64);
            let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("silent for {} s", silence.as_secs()));
            match timeout(silence, rest.read_buf(buffer)).await.map_err(silent)? {
                Ok(1..) => {}
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
                // With or without TLS's close_notify, which a daemon that was killed does not send.
                _ => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other end hung up")),
            }
        }
        Ok(())
    }
}

/// The sending half of a link: writes what arrives on `outbox`, or else heartbeats, until its senders are gone.
pub async fn send_all<M: Message>(
    mut writer: impl AsyncWrite + Unpin,
    mut outbox: mpsc::Receiver<M>,
) -> io::Result<()> {
    let mut buffer = Vec::new();
    loop {
        match timeout(HEARTBEAT, outbox.recv()).await {
            Ok(Some(message)) => frame::encode(&message, &mut buffer)?,
            Ok(None) => return writer.shutdown().await,
            Err(_) => buffer.extend([0; frame::HEADER]),
        }
        while buffer.len() < BURST_BYTES
            && let Ok(message) = outbox.try_recv()
        {
            frame::encode(&message, &mut buffer)?;
        }
        writer.write_all(&buffer).await?;
        writer.flush().await?;
        buffer.clear();
        buffer.shrink_to(BURST_BYTES);
    }
}
