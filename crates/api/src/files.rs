//! The controller's spool, in which the files that travel with a job wait as chunks, each named by its SHA-256.

use model::{BlobId, JobContext, JobId, Text, Token};

/// One run of a job, which a requeue follows with another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attempt {
    pub job: JobId,
    pub attempt: u32,
}

/// A set of the caller's own chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bundle {
    /// For a job that is yet to be submitted.
    Draft(Token),
    Inputs(Attempt),
    Outputs(Attempt),
}

/// Any of them may be repeated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileRequest {
    /// `Stored`, once it is durable. Refused with Limit where the quota or the disk has no room.
    Put(PutChunk),
    /// `Chunk`
    Get(GetChunk),
    /// `Done`. For a draft that no job has, and for outputs that were kept.
    Discard(Bundle),
    /// `Done`: the node has sent all that it will.
    Sent(OutputReport),
    /// `Waits`: whether the node should go on waiting for room.
    Stalled(OutputReport),
    /// `Kept`: the jobs after this one whose outputs could not be delivered.
    Kept(Attempt),
}

/// Adds a chunk to a bundle in the spool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PutChunk {
    pub bundle: Bundle,
    pub id: BlobId,
    /// Absent to ask whether the spool has the caller's chunk already, and if so to add it to the bundle.
    pub content: Option<Vec<u8>>,
}

/// Asks for a chunk of a bundle in the spool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GetChunk {
    pub bundle: Bundle,
    pub id: BlobId,
}

/// Says how the transfer of an attempt's outputs went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutputReport {
    pub of: Attempt,
    /// A last chunk, which no quota refuses: a Content that holds Outputs.
    pub root: Option<Vec<u8>>,
    /// What is missing, and why.
    pub fault: Option<Text>,
}

/// The answer to a [`FileRequest`].
#[derive(Clone, Debug, PartialEq)]
pub enum FileReply {
    Done,
    Stored(bool),
    Chunk(Vec<u8>),
    Waits(bool),
    Kept(KeptOutputs),
}

/// In order. The listing ends with a page that is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeptOutputs {
    pub jobs: Vec<JobContext>,
}
