//! The earliest start that running jobs' time limits, and reservations, allow a waiting job.

use model::{Job, Time};

use super::{Fence, Overlay, Placement, Search, room_of, vacate};
use crate::state::{Host, State};

/// How many reservations' starts and ends are looked past.
const OPENINGS: usize = 32;

/// The start that is kept for a waiting job.
pub struct Promise<'a> {
    /// `Time::NEVER` if it waits for a job with no time limit.
    pub at: Time,
    pub placement: Placement,
    /// What may be used now, on its nodes, by jobs that will still be running then.
    pub spare: Overlay<'a>,
}

impl<'a> Search<'a> {
    /// Leaves other waiting jobs aside, and takes sleeping nodes to be there at once.
    pub fn promise(&self, now: Time) -> Option<Promise<'a>> {
        let mut ends: Vec<(Time, &Job)> =
            self.state.active_jobs().map(|job| (gone_by(self.state, job, now), job)).collect();
        ends.sort_by_key(|(end, job)| (*end, job.started()));
        let hosts = self.state.hosts.at_hand();
        let (mut from, mut distant) = (now, None);
        // Until the next opening, reservations only ever keep more from a job that starts later.
        for _ in 0..OPENINGS {
            let (fence, opening) = (self.fence(from), self.next_opening(from));
            let promise = fence.as_ref().and_then(|fence| self.earliest(from, &ends, &hosts, fence));
            from = match promise {
                Some(promise) if promise.at == Time::NEVER => {
                    distant = distant.or(Some(promise));
                    let Some(opening) = opening else { break };
                    opening
                }
                Some(promise) if opening.is_none_or(|opening| promise.at < opening) => {
                    if self.fence(promise.at) == fence {
                        return Some(promise);
                    }
                    promise.at
                }
                _ => {
                    let Some(opening) = opening else { break };
                    opening
                }
            };
        }
        distant
    }

    fn earliest(
        &self,
        from: Time,
        ends: &[(Time, &Job)],
        hosts: &[&'a Host],
        fence: &Fence<'_>,
    ) -> Option<Promise<'a>> {
        let state = self.state;
        let after = |count: usize| {
            let (mut overlay, none) = (Overlay::new(), Overlay::new());
            ends[..count].iter().for_each(|(_, job)| vacate(state, job, &mut overlay, &none));
            let room =
                |host: &'a Host| (host.node.will_take_work() && fence.admits(host)).then(|| room_of(host, &overlay));
            let placement =
                self.open_partitions().find_map(|partition| self.among(partition, hosts.iter().copied(), room));
            placement.map(|placement| (placement, overlay))
        };
        // More ended jobs only ever make more room, so the moment can be found by halving.
        let counts: Vec<usize> = (0..=ends.len()).collect();
        let needed = counts.partition_point(|&count| after(count).is_none());
        let at = if needed == 0 { from } else { ends.get(needed - 1)?.0.max(from) };
        // Whatever else has ended by then leaves room as well; but jobs with no limit do not end together.
        let ended = if at == Time::NEVER { needed } else { ends.partition_point(|(end, _)| *end <= at) };
        let (placement, mut later) = after(ended)?;
        let mut spare = Overlay::new();
        for share in &placement.shares {
            let host = state.hosts.get(&share.node)?;
            let (name, mut room) = (host.node.name.as_str(), host.room.clone());
            let mut then = later.remove(name).unwrap_or_else(|| room.clone());
            then.take(share);
            room.cap(&then);
            spare.insert(name, room);
        }
        Some(Promise { at, placement, spare })
    }
}

/// When an active job's nodes are expected to be free.
pub fn gone_by(state: &State, job: &Job, now: Time) -> Time {
    let grace = job.run.as_ref().and_then(|run| run.preemption).map(|preemption| preemption.deadline);
    let booking = job.spec.resources.reservation.as_ref().and_then(|name| state.bookings.get(name));
    let ends = [job.ending.as_ref().map(|_| now), grace, booking.map(|booking| booking.record.end)];
    ends.into_iter().flatten().fold(job.runs_out(), Time::min).max(now)
}
