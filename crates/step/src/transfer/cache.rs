//! Inputs by way of the node's cache. Whatever goes wrong with that, the chunk is fetched from the controller instead.

use std::fs::File;
use std::io::{self, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use launch::{CacheRequest, StepCredentials, StepHello};
use model::BlobId;
use proto::frame;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use transfer::content::Source;
use transfer::spool::Spool;
use transfer::{Error, failed_to};

/// Longer than compute lets another step take over a chunk.
const TIMEOUT: Duration = Duration::from_secs(40);
/// How long the cache is left alone after it has failed.
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub struct CachedSpool {
    spool: Spool,
    credentials: StepCredentials,
    stream: Option<UnixStream>,
    retry_at: Instant,
}

impl CachedSpool {
    pub fn new(spool: Spool, credentials: StepCredentials) -> Self {
        Self { spool, credentials, stream: None, retry_at: Instant::now() }
    }

    fn connect(&self) -> io::Result<UnixStream> {
        let StepCredentials { socket, key, secret } = self.credentials.clone();
        let stream = ipc::socket::connect(socket.as_path())?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        frame::write(&stream, &StepHello { key, secret, started: true, stream: None, for_cache: true })?;
        Ok(stream)
    }

    /// The connection, and the chunk unless it is this step's turn to fetch it.
    fn want(&mut self, id: &BlobId) -> io::Result<(UnixStream, Option<File>)> {
        let stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.connect()?,
        };
        frame::write(&stream, &CacheRequest::Want(id.clone()))?;
        let mut byte = [0];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let count = recvmsg(&stream, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next().map(File::from),
            _ => None,
        });
        if count == 1 && file.is_some() == (byte == [1]) {
            Ok((stream, file))
        } else {
            Err(io::ErrorKind::InvalidData.into())
        }
    }
}

impl Source for CachedSpool {
    fn get(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        self.spool.get(id)
    }

    fn copy(&mut self, id: &BlobId, file: &mut File, path: &Path) -> Result<u64, Error> {
        if Instant::now() < self.retry_at {
            return self.spool.copy(id, file, path);
        }
        let Ok((stream, cached)) = self.want(id) else {
            self.retry_at = Instant::now() + RETRY_AFTER;
            return self.spool.copy(id, file, path);
        };
        // Compute checked it against its name when it took it in.
        if let Some(mut cached) = cached {
            self.stream = Some(stream);
            return io::copy(&mut cached, file).map_err(failed_to("write", path));
        }
        let chunk = self.spool.get(id)?;
        if frame::write(&stream, &CacheRequest::Give(chunk.clone())).is_ok() {
            self.stream = Some(stream);
        }
        file.write_all(&chunk).map_err(failed_to("write", path))?;
        Ok(chunk.len() as u64)
    }
}
