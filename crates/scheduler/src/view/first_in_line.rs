//! Which job ahead in the queue another one waits behind.

use model::{Job, JobIdentity, QosFlag, Reason};

use super::Viewer;
use crate::backfill::{share_a_license, stands_in_the_way};
use crate::limits::{Limits, Planned};
use crate::placement::held_by_limits;
use crate::queue::{Place, Skip};
use crate::state::Queued;

impl<'a> Viewer<'a> {
    /// The first job ahead that waits for the same nodes or licenses, and for nothing else.
    pub(super) fn job_ahead(&mut self, job: &Job) -> Option<&'a Job> {
        self.job_ahead_of(job, self.state.place_of(job))
    }

    /// For a job that is like this one, at that place.
    pub(super) fn job_ahead_of(&mut self, job: &Job, place: Place) -> Option<&'a Job> {
        let mut number = 0;
        loop {
            if number == self.contenders.len() {
                let queued = self.state.current(&self.walk).filter(|queued| queued.branch.place < place)?;
                self.visit(&queued);
                continue;
            }
            let (other_place, other) = self.contenders[number];
            if other_place >= place {
                return None;
            }
            let theirs = &other.spec.resources;
            if other.family() != job.family()
                && stands_in_the_way(theirs, &job.spec.resources)
                && (theirs.licenses.is_empty()
                    || share_a_license(theirs, &job.spec.resources)
                    || self.obstacle(other).is_none())
            {
                return Some(other);
            }
            number += 1;
        }
    }

    /// Takes one step down the queue in search of jobs that wait only for nodes or licenses.
    fn visit(&mut self, queued: &Queued<'a>) {
        let job = queued.job;
        let holds_nothing =
            self.state.associations().qos.get(job.spec.qos.as_str()).is_some_and(|qos| qos.has(QosFlag::NoReserve));
        let skip = if self.state.unready_component(job).is_some() {
            Skip::Nothing
        } else if holds_nothing {
            Skip::Group
        } else if self.obstacle(job).is_some_and(|reason| reason != Reason::Licenses) {
            Skip::From(queued.branch.size)
        } else if self.breach(job).is_none() {
            self.contenders.push((queued.branch.place, job));
            // Whatever the rest of the group stands in the way of, this job does too.
            Skip::Group
        } else {
            let planned = Planned::default();
            let limits = Limits::of(self.state, self.now, job, &planned);
            limits.and_then(|limits| held_by_limits(self.state, &queued.branch, &limits)).unwrap_or(Skip::Line)
        };
        self.walk.advance(skip);
    }
}
