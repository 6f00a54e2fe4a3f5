//! Scripts, environments and invocations, named by their digests so that equal ones are stored once.

use std::collections::HashMap;
use std::sync::Arc;

use model::{BlobId, Payload, PayloadIds};

/// How many bytes of them are kept in memory for launches.
const CACHE_BYTES: usize = 32 << 20;
/// What a cached blob takes up besides its bytes.
const ENTRY_BYTES: usize = 160;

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
        lengths: script.iter().chain([&environment, &invocation]).map(|(_, bytes)| bytes.len() as u32).collect(),
    };
    (payload, script.into_iter().chain([environment, invocation]).collect())
}

pub fn blob(bytes: Vec<u8>) -> Blob {
    (digest(&bytes), bytes.into())
}

/// The blobs that were used lately. The journal has each of them.
#[derive(Default)]
pub struct Blobs {
    cache: HashMap<BlobId, Arc<[u8]>>,
    cached_bytes: usize,
}

impl Blobs {
    pub fn forget(&mut self, id: &BlobId) {
        self.cache.remove(id);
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
        self.cached_bytes += bytes.len() + ENTRY_BYTES;
        self.cache.insert(id, bytes);
    }
}
