//! The controller's spool, through this host's gateway. The client waits out a restart of either.

use api::{Attempt, Bundle, Client, FileReply, FileRequest, GetChunk, PutChunk};
use model::{BlobId, JobContext};

use crate::content::{Sink, Source};
use crate::{Error, digest};

/// A larger chunk is offered by name first, in case the spool has it.
const SENT_UNASKED: usize = 32 << 10;

pub struct Spool {
    client: Client,
    bundle: Bundle,
}

pub fn attempt(job: &JobContext) -> Attempt {
    Attempt { job: job.id, attempt: job.attempt }
}

pub fn ask(client: &mut Client, request: FileRequest) -> Result<FileReply, Error> {
    Ok(client.files(request)?)
}

impl Spool {
    pub fn new(client: Client, bundle: Bundle) -> Self {
        Self { client, bundle }
    }

    pub fn inputs(client: Client, job: &JobContext) -> Self {
        Self::new(client, Bundle::Inputs(attempt(job)))
    }

    pub fn outputs(client: Client, job: &JobContext) -> Self {
        Self::new(client, Bundle::Outputs(attempt(job)))
    }

    pub fn ask(&mut self, request: FileRequest) -> Result<FileReply, Error> {
        ask(&mut self.client, request)
    }

    pub fn discard(&mut self) -> Result<(), Error> {
        self.ask(FileRequest::Discard(self.bundle)).map(drop)
    }

    fn offer(&mut self, id: &BlobId, content: Option<&[u8]>) -> Result<bool, Error> {
        let put = PutChunk { bundle: self.bundle, id: id.clone(), content: content.map(Vec::from) };
        Ok(self.ask(FileRequest::Put(put))? == FileReply::Stored(true))
    }
}

impl Sink for Spool {
    fn put(&mut self, chunk: &[u8]) -> Result<BlobId, Error> {
        let id = digest(chunk);
        let is_stored = (chunk.len() > SENT_UNASKED && self.offer(&id, None)?) || self.offer(&id, Some(chunk))?;
        if is_stored { Ok(id) } else { Err(api::Error::Unexpected.into()) }
    }
}

impl Source for Spool {
    fn get(&mut self, id: &BlobId) -> Result<Vec<u8>, Error> {
        match self.ask(FileRequest::Get(GetChunk { bundle: self.bundle, id: id.clone() }))? {
            FileReply::Chunk(chunk) if digest(&chunk) == *id => Ok(chunk),
            FileReply::Chunk(_) => Err(Error::Damaged("a chunk does not match its SHA-256")),
            _ => Err(api::Error::Unexpected.into()),
        }
    }
}
