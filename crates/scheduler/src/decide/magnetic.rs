//! `Flags=MAGNETIC`: a reservation takes in the waiting jobs that could have asked for it, where they can start at once.

use model::{IndexSet, Job, JobSpec, ReservationFlag, Size, Time};

use super::{Draft, access};
use crate::cycle::{Cycle, Start};
use crate::placement::Placement;
use crate::queue::Skip;
use crate::state::{IndexedReservation, Queued, State};

/// The description as it was before a reservation took the job in.
pub(super) fn let_go(spec: &mut JobSpec) {
    if spec.resources.selection.is_attracted {
        spec.resources.selection.is_attracted = false;
        spec.resources.reservation = None;
    }
}

impl Draft<'_> {
    /// One job in each decision, as the next must see the room that this one has taken.
    pub(super) fn attract_job(&mut self) {
        let state = self.state;
        let now = self.now;
        let mut open = state.reservations.values().filter(|reservation| is_open(state, now, reservation));
        let Some((job, spec, placement)) = open.find_map(|reservation| first_to_fit(state, now, reservation)) else {
            return;
        };
        let mut transition = self.transition(job);
        if let Some(task) = job.array.as_ref().and_then(|part| part.tasks.first()) {
            transition.narrow(IndexSet::single(task));
        }
        transition.amend(|amendment| amendment.spec = Some(spec.into()));
        let job = transition.job;
        self.start(Start { job: &job, placement, is_backfilled: false });
    }
}

fn is_open(state: &State, now: Time, reservation: &IndexedReservation) -> bool {
    let mut hosts = reservation.nodes.iter().filter_map(|name| state.hosts.get(name));
    reservation.has(ReservationFlag::Magnetic)
        && reservation.is_active(now)
        && hosts.any(|host| host.node.takes_work() && !host.inventory.free.cpus.is_empty())
}

fn first_to_fit<'a>(
    state: &'a State,
    now: Time,
    reservation: &IndexedReservation,
) -> Option<(&'a Job, JobSpec, Placement)> {
    let mut walk = state.queue.walk();
    loop {
        let queued = state.current(&walk)?;
        let job = queued.job;
        if let Some(skip) = left_outside(state, now, reservation, &queued) {
            walk.advance(skip);
            continue;
        }
        let mut spec = job.spec.to_spec();
        spec.resources.reservation = Some(reservation.record.name.clone());
        spec.resources.selection.is_attracted = true;
        if let Some(placement) = Cycle::place_at_once(state, now, &Job { spec: spec.clone().into(), ..job.clone() }) {
            return Some((job, spec, placement));
        }
        let may_be_its_owner = state.accounting.summary.has_limits
            || state.minding_neighbours > 0
            || state.stalled_ahead_of(job).is_some();
        walk.advance(if may_be_its_owner { Skip::Line } else { Skip::From(queued.branch.size) });
    }
}

/// If the reservation may not take the job in: which others that holds for too.
fn left_outside(state: &State, now: Time, reservation: &IndexedReservation, queued: &Queued<'_>) -> Option<Skip> {
    let record = &reservation.record;
    let job = queued.job;
    if job.spec.resources.reservation.is_some() {
        Some(Skip::Group)
    } else if job.time_limit().after(now) > record.end && !record.has(ReservationFlag::Flexible) {
        // A job that did not ask for the reservation must not be cut short by its end.
        Some(Skip::From(Size { time_limit: queued.branch.size.time_limit, ..Size::LEAST }))
    } else if !access::is_for(state, record, job.uid, &job.spec.account, record.groups.contains(&job.gid)) {
        Some(if record.groups.is_empty() { Skip::Owner } else { Skip::Line })
    } else {
        (job.spec.component.is_some() || state.throttle_left(job) == 0).then_some(Skip::Line)
    }
}
