//! EASY backfill: which waiting jobs are promised a start, and what that leaves for the jobs behind them.
//!
//! The first job that does not fit is promised the earliest start that the running jobs' time limits allow, and so is
//! the first that waits for other nodes, devices or licenses than those ahead. A later job starts only if, for each
//! promise, it ends by then or uses nothing that is promised. Where the site goes by estimates, a job may also
//! borrow promised nodes if it is likely to have ended before they are needed.

mod earliest;
mod together;

use std::collections::{BTreeMap, BTreeSet};

use model::{Job, JobIdentity, QosFlag, Resources, Time};

pub use earliest::{Promise, earliest_start};
pub use together::promise_together;

use crate::layout::{FreeInventory, Shape};
use crate::limits::Planned;
use crate::nodes::Host;
use crate::placement::{Free, Holding, Neighbour, Search, unused_licenses};

/// Whether `behind` waits for nodes that `ahead` wants too, as far as their requests alone can tell.
pub fn stands_in_the_way(ahead: &Resources, behind: &Resources) -> bool {
    let meet = |theirs: &[String], own: &[String]| theirs.iter().any(|name| own.contains(name));
    meet(&ahead.partitions, &behind.partitions)
        && ahead.reservation == behind.reservation
        && (ahead.required_nodes.is_empty() || meet(&ahead.required_nodes, &behind.required_nodes))
        && (ahead.constraint.is_none() || ahead.constraint == behind.constraint)
        && (ahead.requirements.is_none() || ahead.requirements == behind.requirements)
        && (ahead.gres.is_empty() || asks_for_the_same_device(ahead, behind))
}

pub fn share_a_license(one: &Resources, other: &Resources) -> bool {
    one.licenses.iter().any(|own| other.licenses.iter().any(|theirs| theirs.name == own.name))
}

fn asks_for_the_same_device(ahead: &Resources, behind: &Resources) -> bool {
    ahead.gres.iter().any(|theirs| {
        let theirs = &theirs.gres;
        let mut own = behind.gres.iter().map(|request| &request.gres);
        own.any(|own| own.name == theirs.name && (theirs.kind.is_none() || own.kind == theirs.kind))
    })
}

/// What a job that is promised a start waits for, which decides who is behind it.
#[derive(Clone, Copy, PartialEq)]
enum WaitsFor {
    Nodes,
    /// Only jobs that want one of its licenses are behind it.
    Licenses,
    /// A reservation to start or end. No job is behind it.
    Reservation,
}

#[derive(Clone, Copy)]
struct Waiter<'a> {
    resources: &'a Resources,
    waits_for: WaitsFor,
}

/// A promise's hold on one node.
struct NodeClaim<'a> {
    job: &'a Job,
    at: Time,
    lends_until: Time,
    /// What will be left beside the promised job.
    left: FreeInventory,
    /// The job needs the very cores and devices that it was promised, and not only as many.
    is_exact: bool,
    /// What may be used now by a job that runs past this promise, and so past all earlier ones.
    spare: FreeInventory,
}

/// A promise's hold on one license.
struct LicenseClaim<'a> {
    /// That of the promised job.
    reservation: Option<&'a String>,
    at: Time,
    left: u64,
}

fn runs_past(end: Time, promised: Time) -> bool {
    end > promised || end == Time::NEVER
}

/// The promises of one planning cycle.
#[derive(Default)]
pub struct Promises<'a> {
    /// By each node that they name, or under None.
    waiters: BTreeMap<Option<&'a str>, Vec<Waiter<'a>>>,
    count: usize,
    wanted_licenses: BTreeSet<&'a str>,
    /// What each job with a promise asks for, and until when it lends its nodes.
    loans: Vec<(&'a Resources, Time)>,
    /// Whose promise is not worked out yet. That is costly, and matters only once a later job fits.
    unsettled: Vec<&'a Job>,
    /// Each node's are in order of time.
    nodes: BTreeMap<&'a str, Vec<NodeClaim<'a>>>,
    licenses: BTreeMap<String, Vec<LicenseClaim<'a>>>,
}

impl<'a> Promises<'a> {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Until when all of the jobs that this request is behind lend their nodes, of those that have been settled.
    pub fn expected_wait_ends(&self, resources: &Resources) -> Option<Time> {
        self.loans.iter().filter(|(ahead, _)| stands_in_the_way(ahead, resources)).map(|(_, until)| *until).min()
    }

    /// Whether every job that is promised the node lends it until then.
    pub fn can_lend(&self, host: &Host, until: Time) -> bool {
        self.nodes.get(host.node.name.as_str()).into_iter().flatten().all(|claim| claim.lends_until >= until)
    }

    fn in_the_way_of<'s>(&'s self, resources: &'s Resources) -> impl Iterator<Item = &'s Waiter<'s>> {
        let keys = resources.required_nodes.iter().map(|name| Some(name.as_str())).chain([None]);
        let waiters: &BTreeMap<Option<&str>, Vec<Waiter<'_>>> = &self.waiters;
        keys.filter_map(|key| waiters.get(&key)).flatten().filter(|ahead| stands_in_the_way(ahead.resources, resources))
    }

    /// Whether a job that asks for this waits for what a job ahead has been promised.
    pub fn is_behind(&self, resources: &Resources) -> bool {
        self.in_the_way_of(resources).any(|ahead| match ahead.waits_for {
            WaitsFor::Nodes => true,
            WaitsFor::Licenses => share_a_license(ahead.resources, resources),
            WaitsFor::Reservation => false,
        })
    }

    /// Whether a job that does not fit is the first to wait for its nodes or for a license. If it is not, then neither
    /// is one that asks for more time or memory.
    pub fn is_first_in_line(&self, search: &Search<'_>, now: Time) -> bool {
        let resources = search.resources;
        let is_first_for_a_license = resources.licenses.iter().any(|each| !self.wanted_licenses.contains(&*each.name));
        if search.flags.contains(&QosFlag::NoReserve) || (self.is_behind(resources) && !is_first_for_a_license) {
            return false;
        }
        let is_second = self.in_the_way_of(resources).next().is_some();
        !(is_second && waits_for_a_reservation(search, now)) && search.is_possible()
    }

    pub fn add(&mut self, job: &'a Job, search: &Search<'_>, free: &Free<'_>) {
        let resources = &job.spec.resources;
        let waits_for = if waits_for_a_reservation(search, free.now) {
            WaitsFor::Reservation
        } else if search.license_in_the_way(free).is_some() {
            WaitsFor::Licenses
        } else {
            WaitsFor::Nodes
        };
        let waiter = Waiter { resources, waits_for };
        self.count += 1;
        if resources.required_nodes.is_empty() {
            self.waiters.entry(None).or_default().push(waiter);
        }
        for name in &resources.required_nodes {
            self.waiters.entry(Some(name)).or_default().push(waiter);
        }
        if waits_for != WaitsFor::Reservation {
            self.wanted_licenses.extend(resources.licenses.iter().map(|license| license.name.as_str()));
        }
        // The components of a heterogeneous job are worked out together.
        if self.unsettled.last().is_none_or(|last| last.leader() != job.leader() || job.component().is_none()) {
            self.unsettled.push(job);
        }
    }

    /// Works out the promises. This must come before anything is taken from `free`, or read from here.
    pub fn settle(&mut self, free: &Free<'a>, planned: &Planned) {
        let unsettled = std::mem::take(&mut self.unsettled);
        let promises = unsettled.into_iter().flat_map(|job| together::promises_with(free, job, planned));
        for (job, Promise { kept_from: at, lends_until, left, licenses_left, .. }) in promises {
            self.loans.push((&job.spec.resources, lends_until));
            let is_exact = Shape::of_job(&job.spec.resources).is_particular();
            for (name, left) in left {
                let claims = self.nodes.entry(name).or_default();
                let position = claims.partition_point(|claim| claim.at <= at);
                claims.insert(position, NodeClaim { job, at, lends_until, spare: left.clone(), left, is_exact });
                self.refresh(name, free);
            }
            for (name, left) in licenses_left {
                let reservation = job.spec.resources.reservation.as_ref();
                self.licenses.entry(name).or_default().push(LicenseClaim { reservation, at, left });
            }
        }
    }

    /// Works out again what is spare on a node, after what is free there has changed.
    pub fn refresh(&mut self, name: &str, free: &Free<'_>) {
        let Some(claims) = self.nodes.get_mut(name) else { return };
        let Some(host) = free.state.hosts.get(name) else { return };
        let mut spare = free.inventory(host).clone();
        for claim in claims {
            if claim.is_exact {
                spare.confine_to(&claim.left)
            } else {
                spare.cap(&claim.left)
            }
            claim.spare = spare.clone();
        }
    }

    /// Counts a job that has been placed against the promises that it runs past.
    pub fn charge(&mut self, holding: &Holding<'_>, free: &Free<'_>) {
        for (_, on_node) in &holding.nodes {
            let claims = self.nodes.get_mut(on_node.node.as_str()).into_iter().flatten();
            for claim in claims.filter(|claim| runs_past(holding.until, claim.at)) {
                claim.left.take_as_much_as(on_node);
            }
            self.refresh(&on_node.node, free);
        }
        for license in holding.licenses {
            let claims = self.licenses.get_mut(&license.name).into_iter().flatten();
            for claim in claims.filter(|claim| runs_past(holding.until, claim.at)) {
                claim.left = claim.left.saturating_sub(license.count.into());
            }
        }
    }

    /// What a job that would end then may use of the node, if that is promised to another by then.
    pub fn spare(&self, host: &Host, end: Time) -> Option<&FreeInventory> {
        let claims = self.nodes.get(host.node.name.as_str())?;
        claims.iter().rfind(|claim| runs_past(end, claim.at)).map(|claim| &claim.spare)
    }

    /// The promised jobs that one which would end then would have beside it on the node.
    pub fn neighbours(&self, host: &Host, end: Time) -> impl Iterator<Item = Neighbour<'_>> {
        let claims = self.nodes.get(host.node.name.as_str()).into_iter().flatten();
        let met = claims.filter(move |claim| runs_past(end, claim.at));
        met.map(|claim| Neighbour { job: claim.job, partition: "", cpus: None })
    }

    /// The most of a license that the promises leave for the job, if it started now.
    pub fn spare_licenses(&self, search: &Search<'_>, name: &str, free: &Free<'_>) -> u64 {
        let end = search.time_limit().after(free.now);
        // What its own reservation holds is promised to no job outside.
        let left = |claim: &LicenseClaim<'_>| {
            let own = search.reservation.filter(|own| Some(&own.record.name) != claim.reservation);
            claim.left + own.map_or(0, |own| unused_licenses(own, name, &free.holdings_of_license(name)))
        };
        let claims = self.licenses.get(name).into_iter().flatten();
        claims.filter(|claim| runs_past(end, claim.at)).map(left).min().unwrap_or(u64::MAX)
    }
}

fn waits_for_a_reservation(search: &Search<'_>, now: Time) -> bool {
    let has_reservations = !search.state.reservations.is_empty() || search.resources.reservation.is_some();
    has_reservations && !search.is_possible_at(now)
}
