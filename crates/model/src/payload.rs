//! A step's script, environment and command line. The daemons store and carry them, and only `step` reads them.

use crate::{Refusal, RefusalKind, limits};

/// What only `step` reads. The daemons store and carry these bytes, and never look inside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload {
    pub script: Option<Vec<u8>>,
    /// NAME=value entries, each ended by a NUL.
    pub environment: Vec<u8>,
    /// An encoded Invocation.
    pub invocation: Vec<u8>,
}

/// Where the journal keeps what only `step` reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PayloadIds {
    pub script: Option<BlobId>,
    pub environment: BlobId,
    pub invocation: BlobId,
    /// The length of each of those. Empty in the records of release 0.1.0.
    pub lengths: Vec<u32>,
}

/// The SHA-256 digest under which equal scripts, environments or chunks of files are stored once.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlobId(pub Vec<u8>);

impl Payload {
    /// Refuses one that is past a limit, and names the limit.
    pub fn check(&self) -> Result<(), Refusal> {
        let parts = [
            ("script", self.script.as_ref().map_or(0, Vec::len), limits::SCRIPT_BYTES),
            ("environment", self.environment.len(), limits::ENVIRONMENT_BYTES),
            ("command line", self.invocation.len(), limits::INVOCATION_BYTES),
        ];
        for (what, size, limit) in parts {
            if size > limit {
                let detail = format!("the {what} has {size} bytes, and the limit is {} MiB", limit >> 20);
                return Err(RefusalKind::Limit.because(detail));
            }
        }
        Ok(())
    }
}

impl PayloadIds {
    pub fn blobs(&self) -> impl Iterator<Item = &BlobId> {
        self.script.iter().chain([&self.environment, &self.invocation])
    }

    /// Zero where a length is not known.
    pub fn blobs_with_lengths(&self) -> impl Iterator<Item = (&BlobId, u32)> {
        self.blobs().zip(self.lengths.iter().copied().chain(std::iter::repeat(0)))
    }
}
