//! The controller's spool, through this host's gateway. The client waits out a restart of either.

use model::{BlobId, Job};
use wire::client::{self, Client};
use wire::{Attempt, Bundle, FileRequest, GetChunk, PutChunk, bundle, file_reply, file_request, reply, request};

use crate::content::{Sink, Source};
use crate::{Error, digest};

/// A larger chunk is offered by name first, in case the spool has it.
const SENT_UNASKED: usize = 32 << 10;

pub struct Spool {
    client: Client,
    bundle: Bundle,
}

pub fn attempt(job: &Job) -> Attempt {
    Attempt { job: job.id, attempt: job.attempt }
}

pub fn ask(client: &mut Client, kind: file_request::Kind) -> Result<file_reply::Kind, Error> {
    match client.call(request::Kind::Files(FileRequest { kind: Some(kind) }))? {
        reply::Kind::Files(wire::FileReply { kind: Some(kind) }) => Ok(kind),
        _ => Err(client::Error::Unexpected.into()),
    }
}

impl Spool {
    pub fn new(client: Client, bundle: bundle::Kind) -> Self {
        Self { client, bundle: Bundle { kind: Some(bundle) } }
    }

    pub fn inputs(client: Client, job: &Job) -> Self {
        Self::new(client, bundle::Kind::Inputs(attempt(job)))
    }

    pub fn outputs(client: Client, job: &Job) -> Self {
        Self::new(client, bundle::Kind::Outputs(attempt(job)))
    }

    pub fn ask(&mut self, kind: file_request::Kind) -> Result<file_reply::Kind, Error> {
        ask(&mut self.client, kind)
    }

    pub fn discard(&mut self) -> Result<(), Error> {
        self.ask(file_request::Kind::Discard(self.bundle)).map(drop)
    }

    fn offer(&mut self, id: &BlobId, content: Option<&[u8]>) -> Result<bool, Error> {
        let put = PutChunk { bundle: self.bundle, id: id.clone(), content: content.map(Vec::from) };
        Ok(self.ask(file_request::Kind::Put(put))? == file_reply::Kind::Stored(true))
    }
}

impl Sink for Spool {
    fn put(&mut self, chunk: &[u8]) -> Result<BlobId, Error> {
        let id = digest(chunk);
        let is_stored = (chunk.len() > SENT_UNASKED && self.offer(&id, None)?) || self.offer(&id, Some(chunk))?;
        if is_stored { Ok(id) } else { Err(client::Error::Unexpected.into()) }
    }
}

impl Source for Spool {
    fn get(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        match self.ask(file_request::Kind::Get(GetChunk { bundle: self.bundle, id: id.clone() }))? {
            file_reply::Kind::Chunk(chunk) if digest(&chunk) == *id => Ok(chunk),
            file_reply::Kind::Chunk(_) => Err(Error::Damaged("a chunk does not match its SHA-256")),
            _ => Err(client::Error::Unexpected.into()),
        }
    }
}
