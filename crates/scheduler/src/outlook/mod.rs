//! Where a request fits: now, on an empty cluster, or once running jobs have reached their time limits.

mod choice;
mod fence;
mod promise;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::grammar::classad::{Expression, Value};
use model::grammar::constraint::Constraint;
use model::{Job, JobSpec, Partition, PartitionState, QosFlag, Resources, Share, Time, TimeLimit};

pub use fence::Fence;
pub use promise::Promise;
pub use promise::gone_by;

use crate::fit::Demand;
use crate::room::Room;
use crate::state::{Booking, Host, State, includes, tier};

/// How many more nodes than it needs a job is shown, in search of a layout on fewer.
const LOOK_AHEAD: usize = 256;

pub struct Placement {
    pub partition: String,
    pub shares: Vec<Share>,
}

/// Rooms that stand in for those of the nodes that they name.
pub type Overlay<'a> = BTreeMap<&'a str, Room>;

/// A job's request, ready to be tried against nodes.
pub struct Search<'a> {
    state: &'a State,
    pub resources: &'a Resources,
    /// Of its QOS. Nothing else but the request decides where a job fits.
    pub flags: &'a [QosFlag],
    pub demand: Demand<'a>,
    constraint: Option<Constraint>,
    requirements: Option<Expression>,
    excluded: BTreeSet<&'a str>,
    /// The one that it asks for, unless that is gone.
    pub booking: Option<&'a Booking>,
}

impl<'a> Search<'a> {
    pub fn new(state: &'a State, spec: &'a JobSpec) -> Self {
        Self::instead(state, spec, &spec.resources)
    }

    /// For the job, if it asked for `resources`.
    pub fn instead(state: &'a State, spec: &JobSpec, resources: &'a Resources) -> Self {
        Self {
            state,
            resources,
            flags: state.roster().qos.get(spec.qos()).map_or(&[], |qos| &qos.flags),
            demand: Demand::of_job(resources),
            constraint: resources.constraint.as_ref().and_then(|text| text.parse().ok()),
            requirements: (resources.requirements.as_ref())
                .map(|text| text.parse().unwrap_or(Expression::Value(Value::Error))),
            excluded: resources.excluded_nodes.iter().map(String::as_str).collect(),
            booking: resources.reservation.as_ref().and_then(|name| state.bookings.get(name)),
        }
    }

    /// Nodes' attributes change, so requirements that none meets now are no reason to refuse a job.
    pub fn on_any_day(self) -> Self {
        Self { requirements: None, ..self }
    }

    /// Takes no more nodes than it needs, where it would take all that it may.
    pub fn narrow(mut self) -> Self {
        self.demand.wide = false;
        self
    }

    pub fn time_limit(&self) -> TimeLimit {
        self.resources.time_limit.unwrap_or(TimeLimit::UNLIMITED)
    }

    /// The highest tier first.
    pub fn partitions(&self) -> impl Iterator<Item = &'a Partition> + use<'a> {
        let policy = &self.state.policy;
        let mut all: Vec<&Partition> =
            self.resources.partitions.iter().filter_map(|name| policy.partition(name)).collect();
        all.sort_by_key(|partition| Reverse(tier(partition)));
        all.into_iter()
    }

    pub fn is_short_enough(&self, partition: &Partition) -> bool {
        self.time_limit() <= partition.max_time || self.flags.contains(&QosFlag::PartitionTimeLimit)
    }

    /// Kept to the numbers of nodes that the partition allows.
    fn demand_in(&self, partition: &Partition) -> Demand<'a> {
        let mut demand = self.demand;
        let binds = |flag| !self.flags.contains(&flag);
        let least = partition.min_nodes.filter(|_| binds(QosFlag::PartitionMinNodes));
        let most = partition.max_nodes.filter(|_| binds(QosFlag::PartitionMaxNodes));
        demand.min_nodes = demand.min_nodes.max(least.unwrap_or(0));
        demand.max_nodes = demand.max_nodes.min(most.unwrap_or(u32::MAX));
        demand
    }

    pub fn is_within_node_limits(&self, partition: &Partition) -> bool {
        let (own, within) = (&self.demand, self.demand_in(partition));
        within.min_nodes <= within.max_nodes || own.min_nodes > own.max_nodes
    }

    /// Those that would start it.
    pub fn open_partitions(&self) -> impl Iterator<Item = &'a Partition> + use<'a, '_> {
        let starts = |partition: &Partition| matches!(partition.state, PartitionState::Up | PartitionState::Drain);
        self.partitions().filter(move |partition| starts(partition) && self.is_short_enough(partition))
    }

    pub fn suits(&self, host: &Host, partition: &Partition) -> bool {
        let node = &host.node;
        includes(partition, &node.name)
            && !self.excluded.contains(node.name.as_str())
            && self.constraint.as_ref().is_none_or(|constraint| constraint.admits(&node.features()))
            && self.requirements.as_ref().is_none_or(|requirements| node.meets(requirements, self.resources))
            && (self.resources.reservation.is_none() || self.booking.is_some_and(|own| own.nodes.contains(&node.name)))
    }

    /// The first license of which too few are free.
    pub fn missing_license(&self) -> Option<&'a model::License> {
        self.resources.licenses.iter().find(|wanted| u64::from(wanted.count) > self.state.licenses_free(&wanted.name))
    }

    /// `room` gives a host's room, or nothing for one that is not to be used.
    pub fn among<'r>(
        &self,
        partition: &Partition,
        hosts: impl Iterator<Item = &'a Host>,
        room: impl Fn(&'a Host) -> Option<&'r Room>,
    ) -> Option<Placement> {
        let usable = |host: &'a Host| room(host).filter(|_| self.suits(host, partition));
        let names: BTreeSet<&str> = self.resources.required_nodes.iter().map(String::as_str).collect();
        let node = |host: &'a Host| Some((host, usable(host)?));
        let required = names.iter().map(|name| node(self.state.hosts.get(name)?)).collect::<Option<Vec<_>>>()?;
        let others = hosts.filter(|host| !names.contains(host.node.name.as_str())).filter_map(node);
        let demand = self.demand_in(partition);
        let shares = match self.constraint.as_ref().filter(|constraint| !constraint.is_per_node()) {
            Some(constraint) => {
                let others = Vec::from_iter(others);
                constraint.choices.iter().find_map(|choice| choice::lay_out(&demand, choice, &required, &others))
            }
            None => {
                let required = Vec::from_iter(required.iter().map(|(_, room)| *room));
                demand.lay_out(&required, others.map(|(_, room)| room))
            }
        };
        Some(Placement { shares: shares?, partition: partition.name.clone() })
    }

    /// Whether its constraint is about its nodes together, by counts or brackets.
    pub fn constrains_all_together(&self) -> bool {
        self.constraint.as_ref().is_some_and(|constraint| !constraint.is_per_node())
    }

    /// In the first partition where it fits in a way that `accept` takes.
    pub fn now(&self, now: Time, overlay: &Overlay<'_>, accept: impl Fn(&Placement) -> bool) -> Option<Placement> {
        let fence = self.fence(now)?;
        let room = |host: &'a Host| (host.node.takes_work() && fence.admits(host)).then(|| room_of(host, overlay));
        self.open_partitions().find_map(|partition| {
            let first = self.among(partition, self.state.hosts.open(), room)?;
            Some(self.tighter(&first, partition, room).unwrap_or(first)).filter(&accept)
        })
    }

    /// A layout on fewer nodes than `first`, none of them heavier: tasks talk faster within a node than between two.
    fn tighter<'r>(
        &self,
        first: &Placement,
        partition: &Partition,
        room: impl Fn(&'a Host) -> Option<&'r Room>,
    ) -> Option<Placement> {
        let (hosts, used) = (&self.state.hosts, first.shares.len());
        if self.demand.wide || used <= self.demand.min_nodes as usize {
            return None;
        }
        let heaviest = first.shares.iter().filter_map(|share| Some(hosts.get(&share.node)?.node.weight())).max()?;
        let light = hosts.open().take_while(|host| host.node.weight() <= heaviest);
        let mut near: Vec<&Host> = light.filter(|host| self.suits(host, partition)).take(used + LOOK_AHEAD).collect();
        near.sort_by_cached_key(|host| (host.node.weight(), Reverse(room(host).map(|room| room.free.cpus.len()))));
        self.among(partition, near.into_iter(), room).filter(|other| other.shares.len() < used)
    }

    /// With nothing running, on the nodes that pass `test`.
    pub fn on_empty(&self, partition: &Partition, test: impl Fn(&Host) -> bool) -> Option<Placement> {
        self.among(partition, self.state.hosts.all(), |host| test(host).then_some(&host.empty))
    }

    /// Whether it could start with nothing running, and every node in service.
    pub fn fits_at_all(&self) -> bool {
        self.open_partitions().any(|partition| self.on_empty(partition, |_| true).is_some())
    }

    /// Whether it could start without any node coming back into service, leaving others' reservations aside.
    pub fn is_possible(&self) -> bool {
        self.is_possible_behind(&Fence::default())
    }

    /// Whether it could start now, but for the jobs that run.
    pub fn is_possible_at(&self, now: Time) -> bool {
        self.fence(now).is_some_and(|fence| self.is_possible_behind(&fence))
    }

    pub fn is_possible_behind(&self, fence: &Fence<'_>) -> bool {
        let test = |host: &Host| host.node.will_take_work() && fence.admits(host);
        self.open_partitions().any(|partition| self.on_empty(partition, test).is_some())
    }
}

pub fn room_of<'r>(host: &'r Host, overlay: &'r Overlay<'_>) -> &'r Room {
    overlay.get(host.node.name.as_str()).unwrap_or(&host.room)
}

/// Makes `overlay` show the room that the job's end would make, over what `beneath` shows.
pub fn vacate<'a>(state: &'a State, job: &Job, overlay: &mut Overlay<'a>, beneath: &Overlay<'_>) {
    for share in job.shares() {
        let Some(host) = state.hosts.get(&share.node).filter(|host| host.jobs.contains(&job.id)) else { continue };
        let room = overlay.entry(host.node.name.as_str()).or_insert_with(|| room_of(host, beneath).clone());
        room.give_back(&crate::state::held(job, share));
    }
}

/// Whether `behind` waits for nodes that `ahead` wants too, as far as their requests alone can tell.
pub fn stands_in_the_way(ahead: &Job, behind: &Job) -> bool {
    let (theirs, own) = (&ahead.spec.resources, &behind.spec.resources);
    let meet = |theirs: &[String], own: &[String]| theirs.iter().any(|name| own.contains(name));
    meet(&theirs.partitions, &own.partitions)
        && theirs.reservation == own.reservation
        && (theirs.required_nodes.is_empty() || meet(&theirs.required_nodes, &own.required_nodes))
        && (theirs.constraint.is_none() || theirs.constraint == own.constraint)
        && (theirs.requirements.is_none() || theirs.requirements == own.requirements)
        && (theirs.gres.is_empty() || !own.gres.is_empty())
}
