//! The name under which equal scripts and environments are stored once.

/// A SHA-256 digest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct BlobId(#[prost(bytes = "vec", tag = "1")] pub Vec<u8>);

impl crate::Payload {
    pub fn blobs(&self) -> impl Iterator<Item = &BlobId> {
        self.script.iter().chain([&self.environment, &self.invocation])
    }
}
