//! Errands for jobs' submit hosts, each run there by a `step` of the job's owner: outputs to write, and logs to add to.
//!
//! An errand's number follows from what it is for, so compute runs it once however often it is sent, and by whichever
//! controller.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use model::shipment::Stage;
use model::{Text, Token, Uid, limits};
use scheduler::Progress;
use wire::consignment::Occasion;
use wire::{Attempt, Consignment, ErrandDone, SiteErrand, SiteProgram, to_node};

use super::Asker;
use crate::engine::Engine;
use crate::links::LinkId;
use crate::links::node::Outgoing;

/// For one user on one host, so that a hung file system holds up nobody else.
const AT_ONCE: usize = 8;
/// The errands that may wait for one user on one host before a log's records are dropped.
const WAITING: usize = 200_000;

struct Trip {
    id: u64,
    consignment: Consignment,
    made: Instant,
    sent_on: Option<LinkId>,
}

#[derive(Default)]
struct Route {
    waiting: VecDeque<Trip>,
    under_way: Vec<Trip>,
}

#[derive(Default)]
pub struct Couriers {
    routes: BTreeMap<(String, Uid), Route>,
    /// How many trips need each bundle's plan, which must outlast its job until they are done.
    plans: BTreeMap<(Uid, Token), usize>,
}

impl Trip {
    fn attempt(&self) -> Attempt {
        Attempt { job: self.consignment.job.id, attempt: self.consignment.job.attempt }
    }

    fn plan(&self) -> (Uid, Token) {
        let job = &self.consignment.job;
        (job.uid, job.spec.transfer.as_ref().map(|transfer| transfer.bundle).unwrap_or_default())
    }
}

impl Couriers {
    pub fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    pub fn needs(&self, uid: Uid, bundle: Token) -> bool {
        self.plans.contains_key(&(uid, bundle))
    }

    /// For the log of a job that has left memory.
    pub fn plan_for(&self, asker: &Asker, of: Attempt) -> Option<Token> {
        let routes = self.routes.iter().filter(|((_, uid), _)| *uid == asker.uid);
        let trip = routes.flat_map(|(_, route)| &route.under_way).find(|trip| trip.attempt() == of)?;
        asker.is_at_origin(&trip.consignment.job).then(|| trip.plan().1)
    }

    fn add(&mut self, consignment: Consignment) {
        let job = &consignment.job;
        let Some(transfer) = &job.spec.transfer else { return };
        let name = format!("{:?} {} {} {}", transfer.bundle, job.id, job.attempt, consignment.occasion);
        let digest = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
        let id = digest.as_ref().first_chunk().map_or(0, |first| u64::from_be_bytes(*first));
        let route = self.routes.entry((transfer.origin.clone(), job.uid)).or_default();
        if route.waiting.len() >= WAITING && consignment.occasion() != Occasion::Delivery {
            return tracing::warn!(job = %job.id, "too much waits for {}, so a log misses a record", transfer.origin);
        }
        let trip = Trip { id, consignment, made: Instant::now(), sent_on: None };
        *self.plans.entry(trip.plan()).or_default() += 1;
        route.waiting.push_back(trip);
    }

    fn close(&mut self, trip: &Trip) {
        let count = self.plans.remove(&trip.plan()).unwrap_or(1);
        self.plans.extend((count > 1).then(|| (trip.plan(), count - 1)));
    }
}

impl Engine {
    /// After a commit.
    pub(in crate::engine) fn send_couriers(&mut self, consignments: Vec<Consignment>) {
        consignments.into_iter().for_each(|consignment| self.transfers.couriers.add(consignment));
        let (mut routes, mut dropped) = (std::mem::take(&mut self.transfers.couriers.routes), Vec::new());
        for ((host, _), route) in &mut routes {
            dropped.extend(route.under_way.extract_if(.., |trip| !self.is_due(trip)));
            while let Some(trip) = route.waiting.pop_front() {
                // A job's errands keep their order.
                let is_behind = route.under_way.iter().any(|ahead| ahead.attempt().job == trip.attempt().job);
                if !self.is_due(&trip) {
                    dropped.push(trip);
                } else if is_behind || route.under_way.len() >= AT_ONCE {
                    route.waiting.push_front(trip);
                    break;
                } else {
                    route.under_way.push(trip);
                }
            }
            let Some((link, outbox)) = self.link_to(host) else { continue };
            for trip in route.under_way.iter_mut().filter(|trip| trip.sent_on != Some(link)) {
                let (consignment, timeout_seconds) =
                    (trip.consignment.clone(), self.policy.transfer.time_limit_seconds);
                let program =
                    SiteProgram { consignment: Some(consignment.into()), timeout_seconds, ..SiteProgram::default() };
                let order = to_node::Kind::Site(SiteErrand { id: trip.id, program: Some(program) });
                trip.sent_on = outbox.try_send(Outgoing::Plain(order.into())).ok().map(|()| link);
            }
        }
        routes.retain(|_, route| !route.under_way.is_empty());
        self.transfers.couriers.routes = routes;
        dropped.iter().for_each(|trip| self.transfers.couriers.close(trip));
    }

    fn is_due(&self, trip: &Trip) -> bool {
        match trip.consignment.occasion() {
            Occasion::Delivery => self
                .attempt(trip.consignment.job.uid, trip.attempt())
                .is_some_and(|job| job.shipment_stage() == Some(Stage::Delivering)),
            _ => trip.made.elapsed() < Duration::from_secs(self.policy.transfer.keep_seconds.into()),
        }
    }

    pub(in crate::engine) fn courier_done(&mut self, host: &str, done: &ErrandDone) {
        let from_host = (host.to_owned(), Uid(0))..=(host.to_owned(), Uid(u32::MAX));
        let mut routes = self.transfers.couriers.routes.range_mut(from_host);
        let found = routes.find_map(|(_, route)| route.under_way.extract_if(.., |trip| trip.id == done.id).next());
        let Some(trip) = found else { return };
        self.transfers.couriers.close(&trip);
        let failure = done.failure.as_deref().map(|cause| Text::from(cause).clipped(4 * limits::NAME_BYTES));
        if trip.consignment.occasion() != Occasion::Delivery {
            let job = trip.attempt().job;
            return failure.iter().for_each(|cause| tracing::info!(%job, host, "its log was not written: {cause}"));
        }
        let on_host = |cause: Text| Progress::Failed(format!("on {host}, {cause}").into());
        // If the journal turns it away, the errand is made again once that can be written.
        let _ = self.ship(trip.attempt(), failure.map_or(Progress::Delivered, on_host));
    }
}
