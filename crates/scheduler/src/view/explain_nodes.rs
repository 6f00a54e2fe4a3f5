//! Why a job waits, where that is a reservation, sleeping nodes or a preemption.

use model::grammar::{duration, hostlist};
use model::{Job, JobIdentity, PowerState, ReservationFlag, Time};

use super::Viewer;
use crate::nodes::Host;
use crate::placement::{Search, Supply};
use crate::state::IndexedReservation;

impl<'a> Viewer<'a> {
    pub(super) fn explain_own_reservation(&self, job: &Job) -> String {
        let name = job.label();
        let reservation = job.spec.resources().reservation.as_deref().unwrap_or_default();
        match self.state.reservations.get(reservation) {
            Some(own) => format!(
                "Job {name} waits for its reservation {reservation}, which starts {}.",
                self.within(own.record.start)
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
            named.is_empty() || search.shape.min_nodes as usize > named.len() || named.contains(&host.node.name)
        };
        self.state
            .hosts
            .all()
            .filter(is_wanted)
            .filter(|host| search.partitions().any(|partition| search.suits(host, partition)))
    }

    /// If others' reservations keep it from nodes that it could otherwise have now, or at all.
    pub(super) fn explain_reserved(&self, job: &'a Job) -> Option<String> {
        let search = Search::new(self.state, &job.spec);
        let now = self.now;
        let name = job.label();
        let reserved_nodes = search.reserved_nodes(now)?;
        let is_met = |reservation: &&IndexedReservation| {
            self.suitable(&search).any(|host| reservation.nodes.contains(&host.node.name))
        };
        let windows = reserved_nodes
            .reservations
            .iter()
            .copied()
            .filter(is_met)
            .filter_map(|reservation| Some((reservation.window(now)?, reservation)));
        let mut windows: Vec<((Time, Time), &IndexedReservation)> = windows.collect();
        windows.sort_by_key(|(window, _)| *window);
        let fits_until = |end: Time| {
            let Some(reserved_nodes) = search.reserved_nodes_until(now, end) else { return false };
            let supply = Supply {
                hosts: &|| Box::new(self.state.hosts.all()),
                inventory: &|host| {
                    (host.node.will_take_work() && reserved_nodes.admits(host)).then_some(&host.inventory)
                },
                licenses: &|_| u64::MAX,
            };
            search.place(supply, None).is_ok()
        };
        if fits_until(job.time_limit().after(now)) {
            return None;
        }
        let told = |reservation: &IndexedReservation| {
            let kind =
                if reservation.has(ReservationFlag::Maintenance) { "maintenance reservation" } else { "reservation" };
            format!(
                "the {kind} {} of {}",
                reservation.record.name,
                hostlist::compress(reservation.record.nodes.iter().take(1000))
            )
        };
        let limit = job
            .time_limit()
            .seconds()
            .map_or("With no time limit it".into(), |_| format!("Its time limit of {}", job.time_limit()));
        let minutes = |start: Time| start.since(now).as_secs() / 60;
        if let Some(((start, _), reservation)) =
            windows.iter().rev().find(|((start, _), _)| minutes(*start) > 0 && fits_until(*start))
        {
            return Some(format!(
                "Job {name} waits for {}, which starts {}. {limit} would reach into that; the longest that would start now is {}: \
                 `scontrol update JobId={} TimeLimit={}`.",
                told(reservation),
                self.within(*start),
                duration::brief(minutes(*start) * 60),
                job.family(),
                minutes(*start)
            ));
        }
        let ((start, end), reservation) =
            windows.first().filter(|_| !search.is_possible_outside(&reserved_nodes) || fits_until(now))?;
        let end = if *end == Time::NEVER { "has no end".into() } else { format!("ends {}", self.within(*end)) };
        Some(if *start > now {
            format!(
                "Job {name} waits for {}, which starts {} and {end}. {limit} would reach into that.",
                told(reservation),
                self.within(*start)
            )
        } else {
            format!("Job {name} waits for {}, which {end}.", told(reservation))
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
            if !names.is_empty() {
                sentences.push(format!("Job {} waits for {names} {doing}.", job.label()));
            }
        }
        let is_trying = !sentences.is_empty();
        let failed = self.suitable(&search).map(|host| &host.node).filter(|node| node.power.failed_wakes > 0);
        sentences.extend(failed.take(5).map(|node| {
            let next = match node.power.retry_at {
                Some(_) if is_trying => "another is being tried".into(),
                Some(time) => format!("it will be tried again {}", self.within(time)),
                None => "it is being tried again".into(),
            };
            format!("Node {} did not wake ({}); {next}.", node.name, node.power.failure.as_deref().unwrap_or_default())
        }));
        sentences
    }

    pub(super) fn explain_preemption(&self, job: &Job) -> Option<String> {
        let ordered = |victim: &'a Job| Some((victim, victim.run()?.preemption.filter(|order| order.by == job.id)?));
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
