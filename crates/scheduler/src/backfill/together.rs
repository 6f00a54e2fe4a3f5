//! The earliest start for all components of a heterogeneous job at once.

use model::{Job, JobIdentity};

use super::earliest::{Promise, promise};
use crate::limits::{Limits, Planned};
use crate::placement::{Blocked, Free, Placement, place_apart};

/// A promise for each, all for one time. What each leaves is what it would leave at its own earliest start, which is no
/// more than will be left at the common one.
pub fn promise_together<'a>(free: &Free<'a>, components: &[&Job], planned: &Planned) -> Option<Vec<Promise<'a>>> {
    let placed = place_apart(free.state, components, planned, |turn| {
        let limits = Limits::of(free.state, free.now, turn.job, turn.planned);
        promise(free, turn.job, limits.as_ref()).ok_or(Blocked::Nodes)
    });
    let mut promises = placed.ok()?;
    let at = promises.iter().map(|promise| promise.at).max()?;
    for promise in &mut promises {
        promise.at = at;
        promise.kept_from = at;
    }
    Some(promises)
}

/// The job's promise, or for a component those of its whole job.
pub(super) fn promises_with<'a>(free: &Free<'a>, job: &'a Job, planned: &Planned) -> Vec<(&'a Job, Promise<'a>)> {
    if job.component().is_none() {
        let limits = Limits::of(free.state, free.now, job, planned);
        return Vec::from_iter(promise(free, job, limits.as_ref()).map(|promise| (job, promise)));
    }
    let components: Vec<&Job> = free.state.components(job.leader()).collect();
    let promises = promise_together(free, &components, planned).unwrap_or_default();
    components.into_iter().zip(promises).collect()
}

impl AsRef<Placement> for Promise<'_> {
    fn as_ref(&self) -> &Placement {
        &self.placement
    }
}
