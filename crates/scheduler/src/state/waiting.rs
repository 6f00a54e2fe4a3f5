//! The queue, with the records of its jobs.

use model::{Job, JobIdentity};

use super::State;
use crate::queue::{Branch, Place, Skip, Walk};

/// A job in the queue.
#[derive(Clone, Copy)]
pub struct Queued<'a> {
    pub job: &'a Job,
    pub branch: Branch<'a>,
}

impl State {
    pub(crate) fn place_of(&self, job: &Job) -> Place {
        Place::of(job, &self.priorities())
    }

    pub(crate) fn queued<'a>(&'a self, branch: Branch<'a>) -> Option<Queued<'a>> {
        Some(Queued { job: self.job(branch.place.id)?, branch })
    }

    pub(crate) fn current<'a>(&'a self, walk: &Walk<'a>) -> Option<Queued<'a>> {
        self.queued(walk.current()?)
    }

    /// In order, leaving out after each job what `skip` says.
    pub(crate) fn queued_jobs(&self, skip: Skip) -> impl Iterator<Item = &Job> {
        let mut walk = self.queue.walk();
        std::iter::from_fn(move || {
            let queued = self.current(&walk)?;
            walk.advance(skip);
            Some(queued.job)
        })
    }

    /// The other records of the job's array that could start. The queue shows them only once this one has gone.
    pub(crate) fn ready_siblings(&self, job: &Job) -> impl Iterator<Item = &Job> {
        let ready = self.arrays.get(&job.family()).into_iter().flat_map(|array| &array.ready);
        ready.filter(|(.., id)| *id != job.id).filter_map(|(.., id)| self.job(*id))
    }

    /// How many more tasks the throttle of the job's array lets run.
    pub(crate) fn throttle_left(&self, job: &Job) -> u32 {
        let Some(throttle) = job.array.as_ref().and_then(|part| part.throttle) else { return u32::MAX };
        throttle.saturating_sub(self.arrays.get(&job.family()).map_or(0, |array| array.active))
    }

    pub(crate) fn is_throttled(&self, job: &Job) -> bool {
        self.throttle_left(job) == 0
    }
}
