//! Why a job waits, where that is a reservation, sleeping nodes or a preemption.

use model::grammar::{duration, hostlist};
use model::{Job, PowerState, ReservationFlag, Time};

use super::Viewer;
use crate::outlook::Search;
use crate::state::{Booking, Host};

impl<'a> Viewer<'a> {
    pub(super) fn explain_own_reservation(&self, job: &Job) -> String {
        let (name, reservation) = (job.label(), job.spec.resources.reservation());
        match self.state.bookings.get(reservation) {
            Some(booking) => format!(
                "Job {name} waits for its reservation {reservation}, which starts {}.",
                self.within(booking.record.start)
            ),
            None => format!(
                "Job {name} asks for the reservation {reservation}, which is over. Cancel it, or let it run outside with \
                 `scontrol update JobId={} Reservation=`.",
                job.family()
            ),
        }
    }

    fn suitable<'s>(&self, search: &'s Search<'a>) -> impl Iterator<Item = &'a Host> + use<'a, 's> {
        let named = &search.resources.required_nodes;
        let is_wanted = |host: &&Host| {
            named.is_empty() || search.demand.min_nodes as usize > named.len() || named.contains(&host.node.name)
        };
        self.state
            .hosts
            .all()
            .filter(is_wanted)
            .filter(|host| search.partitions().any(|partition| search.suits(host, partition)))
    }

    /// If others' reservations keep it from nodes that it could otherwise have now, or at all.
    pub(super) fn explain_reserved(&self, job: &'a Job) -> Option<String> {
        let (search, now, name) = (Search::new(self.state, &job.spec), self.now, job.label());
        let fence = search.fence(now)?;
        let is_met = |booking: &&Booking| self.suitable(&search).any(|host| booking.nodes.contains(&host.node.name));
        let windows =
            fence.bookings.iter().copied().filter(is_met).filter_map(|booking| Some((booking.window(now)?, booking)));
        let mut windows: Vec<((Time, Time), &Booking)> = windows.collect();
        windows.sort_by_key(|(window, _)| *window);
        let fits_until = |end: Time| {
            let Some(fence) = search.fence_until(now, end) else { return false };
            let room = |host: &'a Host| (host.node.will_take_work() && fence.admits(host)).then_some(&host.room);
            search.open_partitions().any(|partition| search.among(partition, self.state.hosts.all(), room).is_some())
        };
        if fits_until(job.time_limit().after(now)) {
            return None;
        }
        let told = |booking: &Booking| {
            let kind =
                if booking.has(ReservationFlag::Maintenance) { "maintenance reservation" } else { "reservation" };
            format!(
                "the {kind} {} of {}",
                booking.record.name,
                hostlist::compress(booking.record.nodes.iter().take(1000))
            )
        };
        let limit = job
            .time_limit()
            .seconds()
            .map_or("With no time limit it".into(), |_| format!("Its time limit of {}", job.time_limit()));
        let minutes = |start: Time| start.since(now).as_secs() / 60;
        if let Some(((start, _), booking)) =
            windows.iter().rev().find(|((start, _), _)| minutes(*start) > 0 && fits_until(*start))
        {
            return Some(format!(
                "Job {name} waits for {}, which starts {}. {limit} would reach into that; the longest that would start now is {}: \
                 `scontrol update JobId={} TimeLimit={}`.",
                told(booking),
                self.within(*start),
                duration::brief(minutes(*start) * 60),
                job.family(),
                minutes(*start)
            ));
        }
        let ((start, end), booking) =
            windows.first().filter(|_| !search.is_possible_behind(&fence) || fits_until(now))?;
        let end = if *end == Time::NEVER { "has no end".into() } else { format!("ends {}", self.within(*end)) };
        Some(match *start > now {
            true => format!(
                "Job {name} waits for {}, which starts {} and {end}. {limit} would reach into that.",
                told(booking),
                self.within(*start)
            ),
            false => format!("Job {name} waits for {}, which {end}.", told(booking)),
        })
    }

    /// The sleeping nodes that it waits for, and those that did not wake.
    pub(super) fn explain_power(&self, job: &'a Job, nodes: &[String]) -> Vec<String> {
        let search = Search::new(self.state, &job.spec);
        let nodes = || nodes.iter().filter_map(|name| self.state.node(name));
        let mut sentences = Vec::new();
        for (state, doing) in [
            (PowerState::PoweringUp, "to power up"),
            (PowerState::PoweringDown, "to finish powering down, and be woken"),
        ] {
            let names = hostlist::compress(nodes().filter(|node| node.power.state == state).map(|node| &node.name));
            sentences.extend((!names.is_empty()).then(|| format!("Job {} waits for {names} {doing}.", job.label())));
        }
        let is_trying = !sentences.is_empty();
        let failed = self.suitable(&search).map(|host| &host.node).filter(|node| node.power.failed_wakes > 0);
        sentences.extend(failed.take(5).map(|node| {
            let next = match node.power.retry_at {
                Some(_) if is_trying => "another is being tried".into(),
                Some(time) => format!("it will be tried again {}", self.within(time)),
                None => "it is being tried again".into(),
            };
            format!("Node {} did not wake ({}); {next}.", node.name, node.power.failure())
        }));
        sentences
    }

    pub(super) fn explain_preemption(&self, job: &Job) -> Option<String> {
        let ordered =
            |victim: &'a Job| Some((victim, victim.run.as_ref()?.preemption.filter(|order| order.by == job.id)?));
        let victims: Vec<_> = self.state.active_jobs().filter_map(ordered).collect();
        let deadline = victims.iter().map(|(_, order)| order.deadline).max()?;
        Some(format!(
            "Job {} waits for the jobs that it has preempted{} to end. Their grace is over {}.",
            job.label(),
            self.named(victims.iter().map(|(victim, _)| *victim)),
            self.within(deadline)
        ))
    }
}
