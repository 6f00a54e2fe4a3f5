//! Which node takes the place of one that a running job has lost.
//!
//! The job gets any node that has room for the same tasks. If there is none, the one that will have room soonest is kept
//! for it, or jobs from the queue could go on filling every gap.

use std::collections::BTreeSet;

use model::grammar::constraint::Constraint;
use model::{
    FormerNode, GresRequest, GresScope, Job, NetworkPlace, NodeAllocation, Partition, Resources, Time, TimeLimit,
};

use crate::layout::FreeInventory;
use crate::limits::{Limits, Planned};
use crate::nodes::Host;
use crate::placement::{Asker, Free, Search, Supply};
use crate::state::State;

pub struct Replacement<'a> {
    pub job: &'a Job,
    pub lost: &'a FormerNode,
    pub found: Found<'a>,
}

pub enum Found<'a> {
    Ready(NodeAllocation),
    /// It is busy or asleep.
    Awaited(&'a Host),
}

/// For each vacancy that some node could fill, the oldest job first. No node is named twice.
pub fn plan(state: &State, now: Time) -> Vec<Replacement<'_>> {
    let mut replacements = Vec::new();
    let mut taken = BTreeSet::new();
    for job in state.recovering_jobs().filter(|job| job.is_running() && !job.is_suspended()) {
        for lost in job.node_history().vacancies() {
            let Some(found) = find(state, now, job, lost, &taken) else { continue };
            taken.insert(match &found {
                Found::Ready(on_node) => on_node.node.clone(),
                Found::Awaited(host) => host.node.name.clone(),
            });
            replacements.push(Replacement { job, lost, found });
        }
    }
    replacements
}

fn find<'a>(state: &'a State, now: Time, job: &Job, lost: &FormerNode, taken: &BTreeSet<String>) -> Option<Found<'a>> {
    let partition = Partition { min_nodes: None, ..state.policy.partition(&job.run()?.partition)?.clone() };
    let request = request_like(state, now, job, lost);
    let search = Search::of_request(state, &request, &job.spec.qos).asked_by(Asker::of(job));
    let reserved = search.reserved_nodes(now)?;
    let place = state.node(lost.name()).map(|node| &node.spec.network);
    let is_near = |host: &Host| place.is_none_or(|place| are_together(place, &host.node.spec.network));

    let mut hosts = state.hosts.in_service();
    hosts.retain(|host| {
        search.suits(host, &partition)
            && reserved.admits(host)
            && !host.jobs.contains(&job.id)
            && !taken.contains(&host.node.name)
            && (job.spec.resources.hardware.segment.is_none() || is_near(host))
            && lay_out(&search, &host.empty).is_some_and(|on_node| is_within_limits(state, now, job, lost, on_node))
    });
    // A node that has failed the job before is the last resort.
    let has_failed = |host: &Host| {
        job.node_history().former.iter().any(|former| former.has_failed() && former.name() == host.node.name)
    };
    hosts.sort_by_key(|host| (has_failed(host), !is_near(host)));

    let free = Free::now(state, now);
    let placed = free.offer(&search, |all| {
        let supply = Supply { hosts: &|_| Box::new(hosts.iter().copied()), licenses: &|_| u64::MAX, ..all };
        search.place_in(&partition, supply, None)
    });
    if let Some(on_node) = placed.ok().and_then(|placement| placement.allocation.nodes.last().cloned()) {
        return Some(Found::Ready(NodeAllocation { tasks: lost.on_node.tasks.clone(), ..on_node }));
    }
    let awaited = hosts.iter().filter_map(|host| Some((has_room_at(&free, &search, host)?, *host)));
    awaited.min_by_key(|(time, host)| (*time, host.jobs.len())).map(|(_, host)| Found::Awaited(host))
}

fn are_together(one: &NetworkPlace, other: &NetworkPlace) -> bool {
    if one.block.is_some() { one.block == other.block } else { one.switches.last() == other.switches.last() }
}

fn lay_out(search: &Search<'_>, inventory: &FreeInventory) -> Option<NodeAllocation> {
    search.shape.lay_out(&[inventory], std::iter::empty())?.pop()
}

/// The limits have kept room for the lost node. One that gives the job more, as a larger whole node does, must fit too.
fn is_within_limits(state: &State, now: Time, job: &Job, lost: &FormerNode, on_node: NodeAllocation) -> bool {
    let planned = Planned::default();
    let Some(limits) = Limits::of(state, now, job, &planned) else { return true };
    let had = crate::tres::of(std::slice::from_ref(&lost.on_node), &[]);
    let gets = crate::tres::of(std::slice::from_ref(&on_node), &[]);
    if gets.iter().all(|(name, count)| name == crate::tres::BILLING || count <= had.get(name)) {
        return true;
    }
    let nodes = [job.allocated(), &[on_node]].concat();
    limits.alone().allowance(&job.spec.resources, &job.partition()).breach(&nodes).is_none()
}

/// By the time limits of the node's jobs. None for a node that has room now, and was passed over for another reason.
fn has_room_at(free: &Free<'_>, search: &Search<'_>, host: &Host) -> Option<Time> {
    let mut inventory = host.inventory.clone();
    if lay_out(search, &inventory).is_some() {
        return (!host.node.takes_work()).then_some(free.now);
    }
    for holding in free.holdings(&[host], &[]) {
        for (_, on_node) in holding.nodes.iter().filter(|(_, on_node)| on_node.node == host.node.name) {
            inventory.give_back(on_node);
        }
        if lay_out(search, &inventory).is_some() {
            return Some(holding.until);
        }
    }
    None
}

/// The job's request, cut down to what the lost node carried and to the time that is left.
fn request_like(state: &State, now: Time, job: &Job, lost: &FormerNode) -> Resources {
    let asked = &job.spec.resources;
    let left = job.time_limit().seconds().map(|limit| limit.saturating_sub(job.elapsed(now)).max(1));
    // Licenses are billed with the first node.
    let was_first = lost.on_node.tasks.first() == Some(0);
    let mut request = Resources {
        partitions: vec![job.partition()],
        min_nodes: Some(1),
        max_nodes: None,
        tasks: Some(lost.on_node.tasks.count().max(1)),
        tasks_per_node: None,
        tasks_per_gpu: None,
        required_nodes: Vec::new(),
        distribution: None,
        spread: false,
        constraint: constraint_like(state, asked, lost),
        gres: asked.gres.iter().filter_map(|request| on_one_node(asked, request, &lost.on_node)).collect(),
        licenses: if was_first { asked.licenses.clone() } else { Vec::new() },
        time_limit: Some(left.map_or(TimeLimit::UNLIMITED, TimeLimit::from_seconds)),
        ..asked.clone()
    };
    if !request.hardware.is_empty() {
        request.hardware.switches = None;
        request.hardware.segment = None;
    }
    if !request.selection.is_empty() {
        request.selection.time_min = None;
        request.selection.batch_features = None;
        request.selection.contiguous = false;
        request.selection.node_counts.clear();
    }
    request
}

/// A count of devices for the whole job becomes the share that the node had.
fn on_one_node(asked: &Resources, request: &GresRequest, had: &NodeAllocation) -> Option<GresRequest> {
    if request.per != GresScope::Job {
        return Some(request.clone());
    }
    let name = &request.gres.name;
    let is_divided = asked.gres.iter().any(|other| other.per != GresScope::Job && other.gres.name == *name);
    let count = had.devices(name).count().min(request.gres.count);
    let gres = model::Gres { count, ..request.gres.clone() };
    (!is_divided && count > 0).then_some(GresRequest { gres, per: GresScope::Node })
}

/// A constraint on the job's nodes together is met by a node with the same of its features as the lost one.
fn constraint_like(state: &State, asked: &Resources, lost: &FormerNode) -> Option<String> {
    let constraint: Constraint = asked.constraint.as_ref()?.parse().ok()?;
    let Some(node) = state.node(lost.name()).filter(|_| !constraint.is_per_node()) else {
        return asked.constraint.clone();
    };
    let mut features = constraint.features();
    features.retain(|name| node.features().iter().any(|own| own == name));
    (!features.is_empty()).then(|| features.join("&"))
}
