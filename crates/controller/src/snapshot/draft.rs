//! A snapshot that is being written. It has the state as it was when it began, although commits go on: a chunk that it
//! has yet to encode is encoded just before a fact changes it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use model::{BlobId, JobFilter, SharedSpec, SnapshotHead};
use proto::{Message, PieceWriter};
use scheduler::{Kept, State};

use super::index::{Chunk, SnapshotIndex, UnusedBlobs};
use crate::replica::{Replica, ids_of};

/// About how much is written in one go. A piece is closed once it has this many bytes.
const PIECE_BYTES: usize = 256 << 10;
const BLOBS_IN_A_PIECE: usize = 4096;

/// Gives out the numbers of pieces, and knows which are stored.
#[derive(Default)]
pub struct Pieces {
    /// Or about to be.
    pub stored: BTreeSet<u64>,
    pub last: u64,
    /// By address, each with its piece. They are held so that no other gets the address.
    pub descriptions: HashMap<usize, (SharedSpec, u64)>,
}

pub struct Draft {
    pub position: u64,
    pub head: Vec<u8>,
    pub unused_blobs: Vec<BlobId>,
    chunks: BTreeMap<u64, Chunk>,
    unused_blob_pieces: Vec<u64>,
    unencoded: BTreeSet<u64>,
    unwritten: VecDeque<(u64, Vec<u8>)>,
}

impl Draft {
    pub fn begin(replica: &Replica, head: &SnapshotHead, last: &SnapshotIndex, pieces: &mut Pieces) -> Self {
        let changed = &replica.changes.chunks;
        let unchanged = last.chunks.iter().filter(|chunk| !changed.contains_key(&chunk.number));
        let mut draft = Self {
            position: replica.position,
            head: head.encode_to_vec(),
            unused_blobs: replica.changes.released.keys().cloned().collect(),
            chunks: unchanged.map(|chunk| (chunk.number, chunk.clone())).collect(),
            unused_blob_pieces: Vec::new(),
            unencoded: changed.keys().copied().collect(),
            unwritten: VecDeque::new(),
        };
        for ids in draft.unused_blobs.chunks(BLOBS_IN_A_PIECE) {
            let piece = add_piece(UnusedBlobs { ids: ids.to_vec() }.encode_to_vec(), pieces, &mut draft.unwritten);
            draft.unused_blob_pieces.push(piece);
        }
        draft
    }

    /// Does nothing if it has the chunk already.
    pub fn encode(&mut self, number: u64, state: &State, pieces: &mut Pieces) {
        if !self.unencoded.remove(&number) {
            return;
        }
        let mut chunk = Chunk { number, ..Chunk::default() };
        let mut descriptions = BTreeSet::new();
        let everybody = JobFilter::default();
        let mut jobs = state.kept(ids_of(number), &everybody).peekable();
        while jobs.peek().is_some() {
            let mut writer = PieceWriter::default();
            let mut size = 0;
            while size < PIECE_BYTES
                && let Some(job) = jobs.next()
            {
                size += match job {
                    Kept::Plain(job) => writer.add_plain(&job),
                    Kept::Whole(job) => writer.add(&job, |spec| {
                        let piece = self.description_piece(spec, pieces);
                        descriptions.insert(piece);
                        piece
                    }),
                };
            }
            chunk.bytes += size as u64;
            chunk.jobs.push(add_piece(writer.finish(), pieces, &mut self.unwritten));
        }
        if !chunk.jobs.is_empty() {
            self.chunks.insert(number, Chunk { descriptions: descriptions.into_iter().collect(), ..chunk });
        }
    }

    fn description_piece(&mut self, spec: &SharedSpec, pieces: &mut Pieces) -> u64 {
        if let Some((_, known)) = pieces.descriptions.get(&spec.address()) {
            return *known;
        }
        let number = add_piece(spec.encode_to_vec(), pieces, &mut self.unwritten);
        pieces.descriptions.insert(spec.address(), (spec.clone(), number));
        number
    }

    /// The next few to write. There are none once all are.
    pub fn next_pieces(&mut self, state: &State, pieces: &mut Pieces) -> Vec<(u64, Vec<u8>)> {
        let mut next = Vec::new();
        let mut bytes = 0;
        while bytes < PIECE_BYTES / 2 {
            if let Some(piece) = self.unwritten.pop_front() {
                bytes += piece.1.len();
                next.push(piece);
            } else if let Some(&chunk) = self.unencoded.first() {
                self.encode(chunk, state, pieces);
            } else {
                break;
            }
        }
        next
    }

    pub fn index(&self) -> SnapshotIndex {
        SnapshotIndex { chunks: self.chunks.values().cloned().collect(), unused_blobs: self.unused_blob_pieces.clone() }
    }
}

fn add_piece(bytes: Vec<u8>, pieces: &mut Pieces, unwritten: &mut VecDeque<(u64, Vec<u8>)>) -> u64 {
    pieces.last += 1;
    pieces.stored.insert(pieces.last);
    unwritten.push_back((pieces.last, bytes));
    pieces.last
}
