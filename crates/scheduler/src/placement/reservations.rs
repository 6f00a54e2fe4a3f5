//! The nodes that reservations keep from a job, which depends on when it would start and end.

use model::{ReservationFlag, Time};

use super::Search;
use crate::nodes::Host;
use crate::state::IndexedReservation;

#[derive(Default, PartialEq)]
pub struct ReservedNodes<'a> {
    pub reservations: Vec<&'a IndexedReservation>,
}

impl ReservedNodes<'_> {
    pub fn admits(&self, host: &Host) -> bool {
        !self.reservations.iter().any(|reservation| reservation.nodes.contains(&host.node.name))
    }
}

impl<'a> Search<'a> {
    /// For a start at that time. None if its own reservation does not hold then.
    pub fn reserved_nodes(&self, start: Time) -> Option<ReservedNodes<'a>> {
        self.reserved_nodes_until(start, self.time_limit().after(start))
    }

    pub fn reserved_nodes_until(&self, start: Time, end: Time) -> Option<ReservedNodes<'a>> {
        let all = self.state.reservations.values();
        if self.resources.reservation.is_none() {
            return Some(ReservedNodes {
                reservations: all.filter(|reservation| reservation.meets(start, end)).collect(),
            });
        }
        let own = self.reservation.filter(|own| own.is_active(start))?;
        let end = end.min(own.window(start)?.1);
        let comes_first = |other: &IndexedReservation| {
            other.has(ReservationFlag::Maintenance) && !own.has(ReservationFlag::Maintenance)
        };
        Some(ReservedNodes {
            reservations: all.filter(|other| comes_first(other) && other.meets(start, end)).collect(),
        })
    }

    /// The first moment after `time` at which reservations keep less from the job.
    pub fn next_opening(&self, time: Time) -> Option<Time> {
        let own =
            self.reservation.and_then(|own| own.window(time)).map(|(start, _)| start).filter(|start| *start > time);
        let ends = self.state.reservations.values().filter_map(|reservation| Some(reservation.window(time)?.1));
        ends.chain(own).min().filter(|time| *time != Time::NEVER)
    }
}
