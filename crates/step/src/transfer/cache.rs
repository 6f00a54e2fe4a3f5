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
const PATIENCE: Duration = Duration::from_secs(40);
/// How long the cache is left alone after it has failed.
const RESPITE: Duration = Duration::from_millis(250);

pub struct Cached {
    spool: Spool,
    invitation: StepCredentials,
    stream: Option<UnixStream>,
    retry_at: Instant,
}

impl Cached {
    pub fn new(spool: Spool, invitation: StepCredentials) -> Self {
        Self { spool, invitation, stream: None, retry_at: Instant::now() }
    }

    fn connect(&self) -> io::Result<UnixStream> {
        let StepCredentials { socket, key, secret } = self.invitation.clone();
        let stream = ipc::socket::connect(socket.as_path())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        frame::write(&stream, &StepHello { key, secret, started: true, stream: None, for_cache: true })?;
        Ok(stream)
    }

    /// The connection, and the chunk unless it is this step's turn to fetch it.
    fn want(&mut self, id: &BlobId) -> io::Result<(UnixStream, Option<File>)> {
        let stream = self.stream.take().map_or_else(|| self.connect(), Ok)?;
        frame::write(&stream, &CacheRequest::Want(id.clone()))?;
        let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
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

impl Source for Cached {
    fn get(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        self.spool.get(id)
    }

    fn copy(&mut self, id: &BlobId, file: &mut File, path: &Path) -> Result<u64, Error> {
        if Instant::now() < self.retry_at {
            return self.spool.copy(id, file, path);
        }
        let Ok((stream, cached)) = self.want(id) else {
            self.retry_at = Instant::now() + RESPITE;
            return self.spool.copy(id, file, path);
        };
        // Compute checked it against its name when it took it in.
        if let Some(mut cached) = cached {
            self.stream = Some(stream);
            return io::copy(&mut cached, file).map_err(failed_to("write", path));
        }
        let chunk = self.spool.get(id)?;
        let given = frame::write(&stream, &CacheRequest::Give(chunk.clone()));
        self.stream = given.ok().map(|()| stream);
        file.write_all(&chunk).map(|()| chunk.len() as u64).map_err(failed_to("write", path))
    }
}
