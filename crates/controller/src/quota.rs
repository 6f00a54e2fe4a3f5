//! What each user has in the queue, so that nobody can fill the controller's memory or the journal's disk.
//!
//! A job counts from its submission until it leaves memory. A user's equal scripts and environments count once,
//! and so does the description that an array's tasks share.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use model::{BlobId, Job, JobIdentity, Megabytes, PayloadIds, Refusal, RefusalKind, Summary, Uid};
use proto::Message;

/// What a job takes up beside its description.
const RECORD_BYTES: u64 = 512;
/// A user may have queued one part in so many of the disk's free space, so some is always left for the next user.
const PART_OF_DISK: u64 = 4;
/// No job is taken with less than this free, and this much more for each job, so that all can still be cancelled.
const RESERVE_BYTES: u64 = 16 << 20;
const RESERVE_BYTES_PER_JOB: u64 = 256;

#[derive(Default)]
pub struct Queued {
    users: HashMap<Uid, Total>,
    parts: BTreeMap<Part, PartUse>,
}

/// What several jobs of one user may have in common: a blob by the start of its digest, or a description by its address.
/// Should two have one key, they count as one and are kept as long as either is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part(u32, u32, Uid);

impl Part {
    fn new(key: u64, owner: Uid) -> Self {
        Self((key >> 32) as u32, key as u32, owner)
    }

    fn of_blob(digest: &[u8], owner: Uid) -> Self {
        Self::new(u64::from_be_bytes(digest.first_chunk().copied().unwrap_or_default()), owner)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Total {
    pub jobs: u64,
    pub bytes: u64,
}

struct PartUse {
    jobs: u32,
    bytes: u32,
}

/// With their sizes, and their ids if they are blobs.
fn parts(job: &Job) -> impl Iterator<Item = (Part, u32, Option<&BlobId>)> {
    let blobs = job.payload_ids.iter().flat_map(PayloadIds::blobs_with_lengths);
    let spec = || (Part::new(job.spec.address() as u64, job.uid), job.spec.encoded_len() as u32, None);
    blobs.map(|(id, bytes)| (Part::of_blob(&id.0, job.uid), bytes, Some(id))).chain(job.has_siblings().then(spec))
}

fn own_bytes(job: &Job) -> u64 {
    record_bytes(if job.has_siblings() { 0 } else { job.spec.encoded_len() })
}

pub fn record_bytes(description_bytes: usize) -> u64 {
    RECORD_BYTES + description_bytes as u64
}

impl Queued {
    pub fn of(&self, uid: Uid) -> Total {
        self.users.get(&uid).copied().unwrap_or_default()
    }

    pub fn counts(&self, uid: Uid, blob: &BlobId) -> bool {
        self.parts.contains_key(&Part::of_blob(&blob.0, uid))
    }

    /// Whether anybody's job has it.
    pub fn has_blob(&self, blob: &BlobId) -> bool {
        self.parts.range(Part::of_blob(&blob.0, Uid(0))..=Part::of_blob(&blob.0, Uid(u32::MAX))).next().is_some()
    }

    pub fn add(&mut self, job: &Job) {
        let total = self.users.entry(job.uid).or_default();
        total.jobs += 1;
        total.bytes += own_bytes(job);
        for (part, bytes, _) in parts(job) {
            let used = self.parts.entry(part).or_insert(PartUse { jobs: 0, bytes });
            if used.jobs == 0 {
                total.bytes += u64::from(bytes);
            }
            used.jobs += 1;
        }
    }

    /// Returns the blobs that no other job of its owner has.
    pub fn remove(&mut self, job: &Job) -> Vec<BlobId> {
        let mut unused = Vec::new();
        let Some(total) = self.users.get_mut(&job.uid) else { return unused };
        let mut freed = own_bytes(job);
        for (part, _, blob) in parts(job) {
            let Entry::Occupied(mut used) = self.parts.entry(part) else { continue };
            used.get_mut().jobs -= 1;
            if used.get().jobs == 0 {
                freed += u64::from(used.remove().bytes);
                unused.extend(blob.cloned());
            }
        }
        total.jobs -= 1;
        total.bytes = total.bytes.saturating_sub(freed);
        if total.jobs == 0 {
            self.users.remove(&job.uid);
        }
        unused
    }
}

/// Counts a whole snapshot's jobs at once.
#[derive(Default)]
pub struct QueuedBuilder {
    users: HashMap<Uid, Total>,
    uses: Vec<(Part, PartUse)>,
}

impl QueuedBuilder {
    pub fn add(&mut self, job: &Job) {
        self.add_record(job.uid, own_bytes(job), parts(job).map(|(part, bytes, _)| (part, bytes)));
    }

    pub fn add_plain(&mut self, job: &Summary<'_>) {
        let parts = job.payload.into_iter().map(|(digest, bytes)| (Part::of_blob(digest, job.uid), bytes));
        self.add_record(job.uid, record_bytes(job.spec_bytes as usize), parts);
    }

    fn add_record(&mut self, owner: Uid, bytes: u64, parts: impl Iterator<Item = (Part, u32)>) {
        let total = self.users.entry(owner).or_default();
        total.jobs += 1;
        total.bytes += bytes;
        self.uses.extend(parts.map(|(part, bytes)| (part, PartUse { jobs: 1, bytes })));
    }

    pub fn finish(self) -> Queued {
        let Self { mut users, mut uses } = self;
        uses.sort_unstable_by_key(|(part, _)| *part);
        uses.dedup_by(|(part, _), (first, used)| {
            used.jobs += u32::from(part == first);
            part == first
        });
        uses.shrink_to_fit();
        for (Part(.., owner), used) in &uses {
            users.entry(*owner).or_default().bytes += u64::from(used.bytes);
        }
        Queued { users, parts: uses.into_iter().collect() }
    }
}

/// The journal's disk, where the controller can see it.
#[derive(Clone, Copy)]
pub struct Disk {
    pub free_bytes: u64,
    pub jobs: usize,
}

impl Disk {
    /// What can be spent on new jobs.
    fn available(self) -> u64 {
        self.free_bytes.saturating_sub(RESERVE_BYTES + RESERVE_BYTES_PER_JOB * self.jobs as u64)
    }

    /// Why no job is taken, if none is.
    pub fn fault(self) -> Option<String> {
        let free = Megabytes(self.free_bytes >> 20);
        (self.available() == 0)
            .then(|| format!("the disk is full but for {free}, which is kept for ending and cancelling jobs"))
    }
}

/// Whether a user may have `wanted` bytes in the queue.
pub fn check(wanted: u64, quota: Megabytes, disk: Option<Disk>) -> Result<(), Refusal> {
    if let Some(fault) = disk.and_then(Disk::fault) {
        return Err(RefusalKind::Storage.because(fault));
    }
    let limit = match disk.map(|disk| disk.available() / PART_OF_DISK) {
        _ if wanted > quota.bytes() => format!("controller.queue-quota, which is {quota}"),
        Some(part) if wanted > part => {
            format!("{}, a quarter of the room that is left on the controller's disk", Megabytes(part >> 20))
        }
        _ => return Ok(()),
    };
    Err(RefusalKind::Limit.because(format!(
        "your jobs, with their scripts and environments, would take up more than {limit}. A job counts until \
         controller.min-job-age after its end. An array counts as one job while it waits"
    )))
}

/// On the disk that has this file. Nothing for a file system that has no fixed size.
pub fn free_bytes(file: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(file).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(uid: u32, script: u8) -> Job {
        let blob = |byte| BlobId(vec![byte; 32]);
        let payload = PayloadIds {
            script: Some(blob(script)),
            environment: blob(0),
            invocation: blob(0),
            lengths: vec![1000; 3],
        };
        Job { uid: Uid(uid), payload_ids: Some(payload), ..Job::default() }
    }

    #[test]
    fn a_blob_counts_once_for_each_user_until_the_last_job_with_it_has_gone() {
        let mut queued = Queued::default();
        let record = record_bytes(Job::default().spec.encoded_len());
        for job in [job(1, 1), job(1, 1), job(1, 2), job(2, 1)] {
            queued.add(&job);
        }
        assert_eq!(queued.of(Uid(1)), Total { jobs: 3, bytes: 3 * record + 3000 });
        assert_eq!(queued.of(Uid(2)), Total { jobs: 1, bytes: record + 2000 });
        queued.remove(&job(1, 1));
        queued.remove(&job(1, 2));
        assert_eq!(queued.of(Uid(1)), Total { jobs: 1, bytes: record + 2000 });
        queued.remove(&job(1, 1));
        assert_eq!((queued.of(Uid(1)), queued.parts.len()), (Total::default(), 2));
    }

    #[test]
    fn an_arrays_description_counts_once() {
        let mut task = Job { array: Some(model::ArrayPart { count: 9, ..Default::default() }), ..Job::default() };
        task.spec.options.comment = Some(vec![b'x'; 100_000].into());
        let mut queued = Queued::default();
        for _ in 0..9 {
            queued.add(&task.clone());
        }
        assert_eq!(queued.of(task.uid).bytes, 9 * RECORD_BYTES + task.spec.encoded_len() as u64);
    }

    #[test]
    fn a_refusal_names_the_limit_that_was_passed() {
        let refusal = |wanted: u64, free: u64| {
            let disk = Disk { free_bytes: free << 20, jobs: 0 };
            check(wanted << 20, Megabytes(100), Some(disk)).err().map(|refusal| refusal.detail).unwrap_or_default()
        };
        assert_eq!(refusal(100, 416), "");
        assert!(refusal(101, 1000).contains("controller.queue-quota, which is 100M"));
        assert!(refusal(11, 56).contains("more than 10M, a quarter"));
        assert!(refusal(0, 16).contains("the disk is full"));
    }
}
