//! The jobs that are not over, by owner and name, for `singleton`.

use std::collections::BTreeSet;

use model::{Job, JobId, JobIdentity, Uid};

use crate::index::toggle;

/// Two names may have one key, so whoever finds a job by it compares the name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameKey(Uid, [u32; 2]);

/// With the job's family, and its own id.
pub type NameEntry = (NameKey, JobId, JobId);

impl NameKey {
    /// By FNV-1a, which is the same in every process.
    pub fn new(owner: Uid, name: &[u8]) -> Self {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
        let hash = name.iter().fold(0xcbf2_9ce4_8422_2325, step);
        Self(owner, [(hash >> 32) as u32, hash as u32])
    }

    pub fn of(job: &Job) -> Self {
        Self::new(job.uid, job.spec.options.name.as_bytes())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    all: BTreeSet<NameEntry>,
    started: BTreeSet<NameEntry>,
}

const LAST: JobId = JobId(u64::MAX);

impl Names {
    pub fn index(&mut self, job: &Job, present: bool) {
        let entry = (NameKey::of(job), job.family(), job.id);
        toggle(&mut self.all, entry, present);
        if !job.is_pending() {
            toggle(&mut self.started, entry, present);
        }
    }

    /// Of jobs that wait.
    pub fn extend(&mut self, mut entries: Vec<NameEntry>) {
        entries.sort_unstable();
        self.all.append(&mut BTreeSet::from_iter(entries));
    }

    pub fn oldest(&self, name: NameKey) -> Option<JobId> {
        self.all.range((name, JobId(0), JobId(0))..=(name, LAST, LAST)).next().map(|(.., id)| *id)
    }

    /// Those of the job's name that are older than its family, and then the later ones that have started.
    pub fn ahead_of(&self, job: &Job) -> impl Iterator<Item = JobId> {
        let name = NameKey::of(job);
        let older = self.all.range((name, JobId(0), JobId(0))..(name, job.family(), JobId(0)));
        let started = self.started.range((name, job.family().next(), JobId(0))..=(name, LAST, LAST));
        older.chain(started).map(|(.., id)| *id)
    }
}
