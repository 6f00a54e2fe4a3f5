//! The nodes that reservations keep from a job, which depends on when it would start and end.

use model::{ReservationFlag, Time};

use super::Search;
use crate::state::{Booking, Host};

#[derive(Default, PartialEq)]
pub struct Fence<'a> {
    pub bookings: Vec<&'a Booking>,
}

impl Fence<'_> {
    pub fn admits(&self, host: &Host) -> bool {
        !self.bookings.iter().any(|booking| booking.nodes.contains(&host.node.name))
    }
}

impl<'a> Search<'a> {
    /// For a start at that time. None if its own reservation does not hold then.
    pub fn fence(&self, start: Time) -> Option<Fence<'a>> {
        self.fence_until(start, self.time_limit().after(start))
    }

    pub fn fence_until(&self, start: Time, end: Time) -> Option<Fence<'a>> {
        let all = self.state.bookings.values();
        if self.resources.reservation.is_none() {
            return Some(Fence { bookings: all.filter(|booking| booking.meets(start, end)).collect() });
        }
        let own = self.booking.filter(|own| own.is_active(start))?;
        let end = end.min(own.window(start)?.1);
        let comes_first =
            |other: &Booking| other.has(ReservationFlag::Maintenance) && !own.has(ReservationFlag::Maintenance);
        Some(Fence { bookings: all.filter(|other| comes_first(other) && other.meets(start, end)).collect() })
    }

    /// The first moment after `time` at which reservations keep less from the job.
    pub(super) fn next_opening(&self, time: Time) -> Option<Time> {
        let own = self.booking.and_then(|own| own.window(time)).map(|(start, _)| start).filter(|start| *start > time);
        let ends = self.state.bookings.values().filter_map(|booking| Some(booking.window(time)?.1));
        ends.chain(own).min().filter(|time| *time != Time::NEVER)
    }
}
