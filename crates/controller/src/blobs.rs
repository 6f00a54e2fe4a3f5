//! Scripts, environments and invocations, named by their digests so that equal ones are stored once.

use std::collections::HashMap;
use std::sync::Arc;

use model::{BlobId, Payload, PayloadIds};

/// How many bytes of them are kept in memory for launches.
const CACHE_BYTES: usize = 64 << 20;

pub type Blob = (BlobId, Arc<[u8]>);

/// A step's script, environment and invocation, whose bytes many launches can share.
#[derive(Clone, Debug, Default)]
pub struct PayloadBytes {
    pub script: Option<Arc<[u8]>>,
    pub environment: Arc<[u8]>,
    pub invocation: Arc<[u8]>,
    /// Why the rest is empty, if it is.
    pub damage: Option<String>,
}

impl From<&PayloadBytes> for Payload {
    fn from(bytes: &PayloadBytes) -> Self {
        let PayloadBytes { script, environment, invocation, .. } = bytes;
        Self {
            script: script.as_deref().map(Vec::from),
            environment: environment.to_vec(),
            invocation: invocation.to_vec(),
        }
    }
}

pub fn digest(bytes: &[u8]) -> BlobId {
    BlobId(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().to_vec())
}

/// Into the digests that the job's record has, and the blobs that they name.
pub fn split(submitted: Payload) -> (PayloadIds, Vec<Blob>) {
    let script = submitted.script.map(blob);
    let environment = blob(submitted.environment);
    let invocation = blob(submitted.invocation);
    let payload = PayloadIds {
        script: script.as_ref().map(|(id, _)| id.clone()),
        environment: environment.0.clone(),
        invocation: invocation.0.clone(),
    };
    (payload, script.into_iter().chain([environment, invocation]).collect())
}

fn blob(bytes: Vec<u8>) -> Blob {
    (digest(&bytes), bytes.into())
}

/// Which blobs the journal has, and the bytes of those that were used lately.
#[derive(Default)]
pub struct Blobs {
    /// With their sizes.
    pub stored: HashMap<BlobId, u64>,
    /// Those of the submission that is being decided.
    pub expected: Vec<(BlobId, u64)>,
    cache: HashMap<BlobId, Arc<[u8]>>,
    cached_bytes: usize,
}

impl Blobs {
    pub fn size(&self, id: &BlobId) -> u64 {
        let expected = || self.expected.iter().find(|(expected, _)| expected == id).map(|(_, size)| size);
        self.stored.get(id).or_else(expected).copied().unwrap_or(0)
    }

    pub fn cached(&self, id: &BlobId) -> Option<Arc<[u8]>> {
        self.cache.get(id).cloned()
    }

    pub fn cache(&mut self, (id, bytes): Blob) {
        // Starting afresh now and then costs a few reads, and needs no account of what was used when.
        if self.cached_bytes + bytes.len() > CACHE_BYTES {
            self.cache = HashMap::new();
            self.cached_bytes = 0;
        }
        self.cached_bytes += bytes.len() + id.0.len();
        self.cache.insert(id, bytes);
    }
}
