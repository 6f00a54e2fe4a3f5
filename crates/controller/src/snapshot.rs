//! The state as a snapshot's parts: the head first, and then the jobs. Neither way is all of it in memory twice.

use std::collections::HashMap;

use model::{BlobId, Job, PayloadIds, SnapshotHead};
use proto::{DecodeError, Message};
use proto::{JOB_CODEC, JobList};
use scheduler::State;
use store::journal::SnapshotPiece;

/// A part of a snapshot, or a row of facts, is closed once it has this many bytes.
pub const PART_BYTES: usize = 1 << 20;

/// Leaves in `stored` only the blobs that a job uses. Should the others not be deleted after all, storing one of them
/// again does no harm.
pub fn pieces<'a>(
    head: &SnapshotHead,
    state: &'a State,
    stored: &'a mut HashMap<BlobId, u64>,
) -> impl Iterator<Item = SnapshotPiece> + use<'a> {
    let mut jobs = state.scan();
    // Taken for the last piece, which ends the iterator.
    let mut unused = Some(std::mem::take(stored));
    let mut list = JobList::default();
    let rest = std::iter::from_fn(move || {
        let unseen = unused.as_mut()?;
        let mut part = Vec::new();
        while part.len() < PART_BYTES
            && let Some(job) = jobs.next()
        {
            let payloads = job.payload_ids.iter().chain(job.steps().iter().flat_map(|step| &step.payload_ids));
            for id in payloads.flat_map(PayloadIds::blobs) {
                stored.extend(unseen.remove_entry(id));
            }
            list.write(&job, &mut part);
        }
        Some(if part.is_empty() {
            SnapshotPiece::Unused(unused.take()?.into_keys().collect())
        } else {
            SnapshotPiece::Part(part)
        })
    });
    std::iter::once(SnapshotPiece::Part(head.encode_to_vec())).chain(rest)
}

/// `each` is shown every job.
pub fn restore(parts: Vec<Vec<u8>>, each: impl FnMut(&Job)) -> Result<State, DecodeError> {
    let mut parts = parts.into_iter();
    let Some(head) = parts.next() else { return Ok(State::new(JOB_CODEC)) };
    let head = SnapshotHead::decode(&head[..])?;
    let mut list = JobList::default();
    let mut damage = None;
    let mut part = Vec::new();
    let mut offset = 0;
    // One job at a time, and none after a damaged one.
    let jobs = std::iter::from_fn(|| {
        while offset == part.len() {
            part = parts.next()?;
            offset = 0;
        }
        let mut rest = &part[offset..];
        let job = list.read(&mut rest).map_err(|error| damage = Some(error)).ok();
        offset = part.len() - rest.len();
        job
    });
    let state = State::restore(head, jobs.inspect(each), Some(JOB_CODEC));
    damage.map_or(Ok(state), Err)
}

#[cfg(test)]
mod tests {
    use model::JobId;

    use super::*;

    fn state() -> State {
        let job = |id: u64| {
            let payload = PayloadIds { environment: BlobId(vec![id as u8]), ..PayloadIds::default() };
            let mut job = Job { id: JobId(id), payload_ids: Some(payload), ..Job::default() };
            job.spec.options.name = vec![b'x'; PART_BYTES / 2].into();
            job
        };
        State::restore(SnapshotHead::default(), (1..=5).map(job), Some(JOB_CODEC))
    }

    fn saved(state: &State, stored: &mut HashMap<BlobId, u64>) -> (Vec<Vec<u8>>, Vec<BlobId>) {
        let mut parts = Vec::new();
        let mut unused = Vec::new();
        for piece in pieces(&state.head(), state, stored) {
            match piece {
                SnapshotPiece::Part(part) => parts.push(part),
                SnapshotPiece::Unused(ids) => unused.extend(ids),
            }
        }
        (parts, unused)
    }

    #[test]
    fn packed_jobs_come_back_whole_and_keep_their_blobs() {
        let mut state = state();
        let mut stored = [5, 6].map(|id| (BlobId(vec![id]), 1)).into();
        state.pack();
        let (parts, unused) = saved(&state, &mut stored);
        assert_eq!((parts.len(), unused, stored), (4, vec![BlobId(vec![6])], [(BlobId(vec![5]), 1)].into()));
        assert!(restore(parts, |_| ()).unwrap() == state);
    }

    #[test]
    fn an_arrays_description_is_saved_once_and_shared_again() {
        let mut task = Job { array: Some(model::ArrayPart { count: 9, ..Default::default() }), ..Job::default() };
        task.spec.options.comment = Some(vec![b'x'; 100_000].into());
        let state = State::restore(
            SnapshotHead::default(),
            (1..=9).map(|id| Job { id: JobId(id), ..task.clone() }),
            Some(JOB_CODEC),
        );
        let (parts, _) = saved(&state, &mut HashMap::new());
        assert!(parts.concat().len() < 110_000);
        let restored = restore(parts, |_| ()).unwrap();
        assert!(restored == state);
        assert_eq!(restored.job(JobId(1)).unwrap().spec.address(), restored.job(JobId(9)).unwrap().spec.address());
    }

    #[test]
    fn a_damaged_part_is_an_error_and_not_a_shorter_queue() {
        let (mut parts, _) = saved(&state(), &mut HashMap::new());
        parts[2].pop();
        assert!(restore(parts, |_| ()).is_err());
    }
}
