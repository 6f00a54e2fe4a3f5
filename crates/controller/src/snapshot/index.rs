//! Where a snapshot's jobs are.

use model::BlobId;
use proto::message;

#[derive(Clone, Debug, Default)]
pub struct SnapshotIndex {
    /// In order.
    pub chunks: Vec<Chunk>,
    /// The pieces that list the blobs which may have been unused by then.
    pub unused_blobs: Vec<u64>,
}

/// The jobs of one range of ids. It passes from snapshot to snapshot until one of them changes.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    pub number: u64,
    /// The pieces that have them.
    pub jobs: Vec<u64>,
    /// The pieces that have the descriptions of their arrays.
    pub descriptions: Vec<u64>,
    pub bytes: u64,
}

pub struct UnusedBlobs {
    pub ids: Vec<BlobId>,
}

message!(SnapshotIndex { chunks, unused_blobs });
message!(Chunk { number, jobs, descriptions, bytes });
message!(UnusedBlobs { ids });

impl SnapshotIndex {
    pub fn chunk(&self, number: u64) -> Option<&Chunk> {
        self.chunks.get(self.chunks.binary_search_by_key(&number, |chunk| chunk.number).ok()?)
    }

    pub fn job_pieces(&self) -> Vec<u64> {
        in_order(self.chunks.iter().flat_map(|chunk| &chunk.jobs))
    }

    pub fn description_pieces(&self) -> Vec<u64> {
        in_order(self.chunks.iter().flat_map(|chunk| &chunk.descriptions))
    }

    pub fn pieces(&self) -> Vec<u64> {
        let of_chunks = self.chunks.iter().flat_map(|chunk| chunk.jobs.iter().chain(&chunk.descriptions));
        in_order(of_chunks.chain(&self.unused_blobs))
    }
}

fn in_order<'a>(numbers: impl Iterator<Item = &'a u64>) -> Vec<u64> {
    let mut numbers = Vec::from_iter(numbers.copied());
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}
