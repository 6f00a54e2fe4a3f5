//! A job's request, made ready to be tried against nodes: which partitions and which nodes it may use.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use model::grammar::classad::{Expression, Value};
use model::grammar::constraint::Constraint;
use model::{Job, JobSpec, License, Partition, PartitionState, QosFlag, Resources, Time, TimeLimit};

use super::neighbours::Asker;
use crate::layout::{Shape, Tariff};
use crate::nodes::Host;
use crate::priority::tier;
use crate::state::{IndexedReservation, State, includes};

#[derive(Clone)]
pub struct Search<'a> {
    pub state: &'a State,
    pub resources: &'a Resources,
    /// Nothing else but the request decides where a job fits on nodes that run nothing.
    pub qos: &'a str,
    pub flags: &'a [QosFlag],
    pub shape: Shape<'a>,
    /// The one that it asks for, unless that is gone.
    pub reservation: Option<&'a IndexedReservation>,
    /// By when it is expected to have ended, if it may pass a waiting job on the strength of that.
    pub gone_by: Option<Time>,
    pub(super) required: BTreeSet<&'a str>,
    pub(super) is_compact: bool,
    pub(super) asker: Asker<'a>,
    /// For `--contiguous`, all of the cluster's nodes in order.
    pub(super) row: Vec<&'a str>,
    constraint: Option<Constraint>,
    preferred: Option<Constraint>,
    requirements: Option<Expression>,
    excluded: BTreeSet<&'a str>,
}

impl<'a> Search<'a> {
    pub fn of_job(state: &'a State, job: &'a Job) -> Self {
        Self::new(state, &job.spec).asked_by(Asker::of(job))
    }

    /// It is not known whose job it is, so it shares no node on which that matters.
    pub fn new(state: &'a State, spec: &'a JobSpec) -> Self {
        Self::of_request(state, &spec.resources, spec.qos.as_str())
    }

    pub fn of_request(state: &'a State, resources: &'a Resources, qos: &'a str) -> Self {
        let parse_requirements = |text: &String| text.parse().unwrap_or(Expression::Value(Value::Error));
        Self {
            state,
            resources,
            qos,
            flags: state.associations().qos.get(qos).map_or(&[], |qos| &qos.flags),
            shape: Shape::of_job(resources),
            reservation: resources.reservation.as_ref().and_then(|name| state.reservations.get(name)),
            required: resources.required_nodes.iter().map(String::as_str).collect(),
            gone_by: None,
            is_compact: false,
            asker: Asker::Unknown,
            row: if resources.selection.contiguous { super::contiguous::row(&state.hosts) } else { Vec::new() },
            preferred: resources.selection.preferred.as_ref().and_then(|text| text.parse().ok()),
            constraint: resources.constraint.as_ref().and_then(|text| text.parse().ok()),
            requirements: resources.requirements.as_ref().map(parse_requirements),
            excluded: resources.excluded_nodes.iter().map(String::as_str).collect(),
        }
    }

    /// Nodes' attributes change, so requirements that none meets now are no reason to refuse a job.
    pub fn without_requirements(self) -> Self {
        Self { requirements: None, ..self }
    }

    pub fn asked_by(self, asker: Asker<'a>) -> Self {
        Self { asker, ..self }
    }

    pub fn gone_by(self, gone_by: Option<Time>) -> Self {
        Self { gone_by, ..self }
    }

    /// With its `--prefer` in place of its constraint, if it has one.
    pub(super) fn preferring(&self) -> Option<Self> {
        Some(Self { constraint: Some(self.preferred.clone()?), preferred: None, ..self.clone() })
    }

    /// Takes no more nodes than it needs, where it would take all that it may.
    pub fn narrow(mut self) -> Self {
        self.shape.wide = false;
        self
    }

    /// For a job that is about to start: looks beyond the first nodes that will do, for fewer, better or closer ones. The
    /// supply must come in order of weight, and have no more free than the state has.
    pub fn compact(self) -> Self {
        Self { is_compact: true, ..self }
    }

    /// The least that it would start with.
    pub fn time_limit(&self) -> TimeLimit {
        self.resources.least_time()
    }

    /// The highest tier first.
    pub fn partitions(&self) -> impl Iterator<Item = &'a Partition> + use<'a> {
        let policy = &self.state.policy;
        let mut all = Vec::from_iter(self.resources.partitions.iter().filter_map(|name| policy.partition(name)));
        all.sort_by_key(|partition| Reverse(tier(partition)));
        all.into_iter()
    }

    /// Those that would start it.
    pub fn open_partitions(&self) -> impl Iterator<Item = &'a Partition> + use<'a, '_> {
        let starts = |partition: &Partition| matches!(partition.state, PartitionState::Up | PartitionState::Drain);
        self.partitions().filter(move |partition| starts(partition) && self.is_short_enough(partition))
    }

    pub fn is_short_enough(&self, partition: &Partition) -> bool {
        self.time_limit() <= partition.max_time || self.flags.contains(&QosFlag::PartitionTimeLimit)
    }

    /// Kept to the numbers of nodes that the partition allows, and charged as it says.
    pub(super) fn shape_in<'p>(&'p self, partition: &'p Partition) -> Shape<'p> {
        let mut shape = self.shape;
        let takes_largest = self.state.policy.priority.bills_largest_tres;
        shape.tariff = Some(Tariff { weights: partition.billing_weights.as_ref(), takes_largest });
        let binds = |flag| !self.flags.contains(&flag);
        if let Some(least) = partition.min_nodes.filter(|_| binds(QosFlag::PartitionMinNodes)) {
            shape.min_nodes = shape.min_nodes.max(least);
        }
        if let Some(most) = partition.max_nodes.filter(|_| binds(QosFlag::PartitionMaxNodes)) {
            shape.max_nodes = shape.max_nodes.min(most);
        }
        shape
    }

    pub fn is_within_node_limits(&self, partition: &Partition) -> bool {
        let within = self.shape_in(partition);
        within.min_nodes <= within.max_nodes || self.shape.min_nodes > self.shape.max_nodes
    }

    /// By its constraint, or by the one that it prefers.
    pub fn may_use(&self, host: &Host, partition: &Partition) -> bool {
        self.suits(host, partition)
            || self.preferred.as_ref().is_some_and(|preferred| self.suits_under(Some(preferred), host, partition))
    }

    pub fn suits(&self, host: &Host, partition: &Partition) -> bool {
        self.suits_under(self.constraint.as_ref(), host, partition)
    }

    fn suits_under(&self, constraint: Option<&Constraint>, host: &Host, partition: &Partition) -> bool {
        let node = &host.node;
        includes(partition, &node.name)
            && !self.excluded.contains(node.name.as_str())
            && constraint.is_none_or(|constraint| constraint.admits(&node.features()))
            && self.requirements.as_ref().is_none_or(|requirements| node.meets(requirements, self.resources))
            && (self.resources.reservation.is_none()
                || self.reservation.is_some_and(|own| own.nodes.contains(&node.name) || own.reaches_outside()))
    }

    /// Whether the job can only ever run on the nodes that it names.
    pub(super) fn is_confined_in(&self, partition: &Partition) -> bool {
        !self.required.is_empty()
            && self.joint_constraint().is_none()
            && self.shape_in(partition).most_nodes() as usize <= self.required.len()
    }

    /// The nodes that it could use once they are free and awake, the soonest to be ready first.
    pub fn usable_hosts(&self) -> Vec<&'a Host> {
        let partitions = Vec::from_iter(self.open_partitions());
        let hosts = &self.state.hosts;
        let mut usable = if partitions.iter().all(|partition| self.is_confined_in(partition)) {
            self.required.iter().filter_map(|name| hosts.get(name)).collect()
        } else {
            hosts.in_service()
        };
        usable.retain(|host| partitions.iter().any(|partition| self.may_use(host, partition)));
        usable
    }

    /// Its constraint, if that is about its nodes together, by counts or brackets.
    pub fn joint_constraint(&self) -> Option<&Constraint> {
        self.constraint.as_ref().filter(|constraint| !constraint.is_per_node())
    }

    /// The first license of which too few are free.
    pub fn missing_license(&self, free: impl Fn(&str) -> u64) -> Option<&'a License> {
        self.resources.licenses.iter().find(|wanted| u64::from(wanted.count) > free(&wanted.name))
    }
}
