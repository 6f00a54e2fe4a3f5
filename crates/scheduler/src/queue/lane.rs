//! One owner's jobs in a group that rank alike but for their age. New priorities never change their order.

use std::ops::Bound;

use model::{Job, JobId, JobIdentity, Size, Time, TimeLimit};

use super::size::TooLarge;
use super::sized_set::{HasSize, SizedSet};
use crate::accounting::Payer;
use crate::priority::{Adjustment, Ageing, Grade};

/// A job's place within its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// When it became eligible, where age counts.
    pub(super) since: Time,
    pub(super) family: JobId,
    pub(super) task: u32,
    pub(super) id: JobId,
}

impl Entry {
    const FIRST: Self = Self { since: Time(i64::MIN), family: JobId(0), task: 0, id: JobId(0) };

    pub fn of(job: &Job, ageing: &Ageing) -> Self {
        let task = job.array.as_ref().and_then(|array| array.tasks.first()).unwrap_or(0);
        Self { family: job.family(), task, ..Self::of_single(job.id, job.accrue_time(), ageing) }
    }

    /// Of a job that is no array.
    pub fn of_single(id: JobId, eligible: Option<Time>, ageing: &Ageing) -> Self {
        let since = if ageing.weight == 0 { Time(0) } else { eligible.unwrap_or(Time::NEVER) };
        Self { since, family: id, task: 0, id }
    }
}

impl HasSize for (Size, Entry) {
    fn size(&self) -> Size {
        self.0
    }
}

impl HasSize for (Entry, Size) {
    fn size(&self) -> Size {
        self.1
    }
}

/// Jobs with the same of these meet the same limits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub payer: Payer,
    /// Such jobs wait while their owner's outputs find no room in the spool.
    transfers_files: bool,
}

impl Owner {
    pub fn of(job: &Job) -> Self {
        Self { payer: Payer::of(job), transfers_files: job.spec.options.transfer.is_some() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneKey {
    pub owner: Owner,
    pub(super) adjustment: Adjustment,
    /// One that gives the same priority as that of each of its jobs.
    pub(super) ranked_as: Size,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lane {
    pub key: LaneKey,
    pub(super) grade: Grade,
    /// Line by line.
    jobs: SizedSet<(Size, Entry)>,
    /// The first job of each line.
    heads: SizedSet<(Entry, Size)>,
}

impl Lane {
    pub(super) fn new(key: LaneKey, grade: Grade) -> Self {
        Self { key, grade, jobs: SizedSet::default(), heads: SizedSet::default() }
    }

    pub(super) fn first(&self) -> Option<(Entry, Size)> {
        self.heads.first()
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = (Size, Entry)> {
        self.jobs.iter()
    }

    /// No job is smaller in either respect.
    pub fn smallest(&self) -> Option<Size> {
        self.heads.least()
    }

    fn in_line(&self, size: Size, start: Bound<Entry>) -> Option<Entry> {
        let (found, entry) = self.jobs.first_from(start.map(|entry| (size, entry)))?;
        (found == size).then_some(entry)
    }

    pub(super) fn next_in_line(&self, entry: Entry, size: Size) -> Option<Entry> {
        self.in_line(size, Bound::Excluded(entry))
    }

    /// The first jobs of the lines that come after `after` and are wanted. If one size is, every smaller one must be.
    pub(super) fn heads_after(
        &self,
        after: Option<(Entry, Size)>,
        is_wanted: impl Fn(Size) -> bool + Copy,
    ) -> impl Iterator<Item = (Entry, Size)> {
        self.heads.wanted_from(after.map_or(Bound::Unbounded, Bound::Excluded), is_wanted)
    }

    /// The least time limit above `after`, among the jobs that are not too large.
    pub fn next_time_limit(&self, after: Option<TimeLimit>, too_large: &TooLarge) -> Option<TimeLimit> {
        let past = |time_limit| (Size { time_limit, memory: model::Megabytes(u64::MAX) }, Entry::FIRST);
        let start = after.map_or(Bound::Unbounded, |after| Bound::Excluded(past(after)));
        let mut sizes = self.jobs.wanted_from(start, |size| !too_large.contains(size)).map(|(size, _)| size.time_limit);
        sizes.find(|time_limit| Some(*time_limit) > after)
    }

    /// Enters the job, or takes it out. Says whether that has begun or ended a line.
    pub(super) fn toggle(&mut self, size: Size, entry: Entry, present: bool) -> bool {
        let old = self.in_line(size, Bound::Included(Entry::FIRST));
        if present {
            self.jobs.insert((size, entry))
        } else {
            self.jobs.remove((size, entry))
        }
        let new = self.in_line(size, Bound::Included(Entry::FIRST));
        if old != new {
            if let Some(old) = old {
                self.heads.remove((old, size));
            }
            if let Some(new) = new {
                self.heads.insert((new, size));
            }
        }
        old.is_some() != new.is_some()
    }

    /// Enters many jobs at once. Returns the sizes of the lines that it has begun.
    pub(super) fn extend(&mut self, mut jobs: Vec<(Size, Entry)>) -> Vec<Size> {
        if self.first().is_some() {
            jobs.retain(|(size, entry)| self.toggle(*size, *entry, true));
            return jobs.into_iter().map(|(size, _)| size).collect();
        }
        jobs.sort_unstable();
        self.jobs = SizedSet::of_sorted(&jobs);
        jobs.dedup_by_key(|(size, _)| *size);
        let mut heads = Vec::from_iter(jobs.iter().map(|(size, entry)| (*entry, *size)));
        heads.sort_unstable();
        self.heads = SizedSet::of_sorted(&heads);
        jobs.into_iter().map(|(size, _)| size).collect()
    }
}
