//! Finds a job its nodes. [`Search::place`] is the one function that does so: starting, backfill, waking, preemption,
//! admission, `--test-only` and `why` differ only in the [`Supply`] that they give it.

mod apart;
mod classes;
mod constraint;
mod contiguous;
mod exhaustive;
mod free;
mod limited;
mod neighbours;
mod network;
mod oversubscription;
mod quality;
mod reservations;
mod search;

use std::cell::OnceCell;
use std::collections::BTreeSet;

use model::{Allocation, NodeAllocation, Partition, Time, TimeLimit};

pub use apart::{Misfit, place_apart, place_apart_on_idle};
pub use free::{Free, Holder, Holding, Overlay};
pub use limited::{held_by_limits, lasting_limit, limit_in_the_way, longest_time_limit};
pub use neighbours::{Asker, Neighbour, mcs_label};
pub use reservations::{ReservedNodes, unused_licenses};
pub use search::Search;

use self::network::Ways;
use crate::layout::{FreeInventory, Shape};
use crate::limits::{Allowance, Breach, Limits};
use crate::nodes::{Host, Wanted};

#[derive(Clone)]
pub struct Placement {
    pub partition: String,
    pub allocation: Allocation,
    /// The time limit that the job gets, where that is less than it asks for.
    pub shortened_limit: Option<TimeLimit>,
}

/// Why a job has no placement.
#[derive(Clone, Copy)]
pub enum Blocked<'a> {
    /// Its own reservation has not begun, or is over.
    Reservation,
    Licenses,
    Nodes,
    /// There is room, but not in as few blocks or switches as it waits for. A larger request might wait for less.
    Apart,
    /// There is room, but none that is within its limits.
    Limit(Breach<'a>),
    /// There is room, but it is promised to a job ahead.
    Promised,
}

pub type Placed<'a> = Result<Placement, Blocked<'a>>;

/// What a job may choose from.
#[derive(Clone, Copy)]
pub struct Supply<'f, 's> {
    /// In order of preference. A node that the job names is used even if it is not among them.
    pub hosts: &'f dyn Fn(Wanted) -> Box<dyn Iterator<Item = &'s Host> + 'f>,
    /// None for a node that is not to be used.
    pub inventory: &'f dyn Fn(&'s Host) -> Option<&'s FreeInventory>,
    /// How many of a license are free.
    pub licenses: &'f dyn Fn(&str) -> u64,
    /// The jobs that a node would have beside it.
    pub neighbours: &'f dyn Fn(&Host) -> Vec<Neighbour<'s>>,
}

/// A node that the job may use, with what it may use there.
type Candidate<'h, 'i> = (&'h Host, &'i FreeInventory);

/// The candidates that the job does not name, in order of preference.
type Others<'f, 's> = &'f dyn Fn(Wanted) -> Box<dyn Iterator<Item = Candidate<'s, 's>> + 'f>;

impl<'s> Search<'s> {
    /// In the first partition that would start the job and has room for it within its limits.
    pub fn place<'a>(&self, supply: Supply<'_, 's>, limits: Option<&Limits<'a, '_>>) -> Placed<'a> {
        let mut blocked = Blocked::Nodes;
        for partition in self.open_partitions() {
            match self.place_in(partition, supply, limits) {
                Ok(placement) => return Ok(placement),
                Err(reason) if matches!(blocked, Blocked::Nodes) => blocked = reason,
                Err(_) => {}
            }
        }
        Err(blocked)
    }

    /// In that partition, whatever its state.
    pub fn place_in<'a>(
        &self,
        partition: &Partition,
        supply: Supply<'_, 's>,
        limits: Option<&Limits<'a, '_>>,
    ) -> Placed<'a> {
        self.place_as(partition, supply, limits, true)
    }

    /// A job that `is_patient` takes no more switches than it has asked for.
    fn place_as<'a>(
        &self,
        partition: &Partition,
        supply: Supply<'_, 's>,
        limits: Option<&Limits<'a, '_>>,
        is_patient: bool,
    ) -> Placed<'a> {
        if self.missing_license(supply.licenses).is_some() {
            return Err(Blocked::Licenses);
        }
        if let Some(preferring) = self.preferring()
            && let Ok(placement) = preferring.place_as(partition, supply, limits, is_patient)
        {
            return Ok(placement);
        }
        let minds_neighbours = self.minds_neighbours();
        let joinable = Supply {
            hosts: &|wanted| (supply.hosts)(wanted),
            inventory: &|host| {
                (supply.inventory)(host).filter(|_| !minds_neighbours || self.may_join(host, supply.neighbours))
            },
            licenses: &|name| (supply.licenses)(name),
            neighbours: &|host| (supply.neighbours)(host),
        };
        self.place_on_offered(partition, joinable, limits, is_patient)
            .or_else(|blocked| self.oversubscribe(partition, joinable, limits, is_patient, blocked))
    }

    /// On the CPUs that the supply has free.
    fn place_on_offered<'a>(
        &self,
        partition: &Partition,
        supply: Supply<'_, 's>,
        limits: Option<&Limits<'a, '_>>,
        is_patient: bool,
    ) -> Placed<'a> {
        let required = self.required_candidates(partition, supply).ok_or(Blocked::Nodes)?;
        let allowance = OnceCell::new();
        let lay_out = |shape: &Shape<'_>, others: Others<'_, 's>| {
            let layout = self.lay_out_well(shape, &required, supply, others).ok_or(Blocked::Nodes)?;
            let Some(limits) = limits else { return Ok(layout) };
            let allowance = allowance.get_or_init(|| limits.allowance(self.resources, &partition.name));
            self.keep_within(allowance, layout, shape, &required, others)
        };
        let first =
            lay_out(&self.shape_in(partition), &|wanted| Box::new(self.other_candidates(partition, supply, wanted)))?;
        let ways = Ways {
            now: &|shape, others| lay_out(shape, &|_| Box::new(others.iter().copied())).ok(),
            on_empty: &|shape, others| self.lay_out_alone(partition, limits, shape, &required, others),
        };
        let layout = self.close_together(first, partition, supply, ways, is_patient).ok_or(Blocked::Apart)?;
        Ok(Placement { partition: partition.name.clone(), allocation: layout.into(), shortened_limit: None })
    }

    /// `layout`, or another if that passes a limit.
    fn keep_within<'a>(
        &self,
        allowance: &Allowance<'a, '_>,
        layout: Vec<NodeAllocation>,
        shape: &Shape<'_>,
        required: &[Candidate<'s, 's>],
        others: Others<'_, 's>,
    ) -> Result<Vec<NodeAllocation>, Blocked<'a>> {
        let Some((breach, number)) = allowance.breach(&layout) else { return Ok(layout) };
        let other = self.lay_out_within(allowance, number, shape, required, others(self.wanted(shape)));
        other.ok_or(Blocked::Limit(breach))
    }

    /// As if no other job ran, on the nodes that it names or against its limits.
    fn lay_out_alone(
        &self,
        partition: &Partition,
        limits: Option<&Limits<'_, '_>>,
        shape: &Shape<'_>,
        required: &[Candidate<'s, 's>],
        others: &[Candidate<'s, 's>],
    ) -> Option<Vec<NodeAllocation>> {
        let required = Vec::from_iter(required.iter().map(|(host, _)| (*host, &host.empty)));
        let layout = self.lay_out(shape, &required, others.iter().copied())?;
        let Some(limits) = limits else { return Some(layout) };
        let allowance = limits.alone().allowance(self.resources, &partition.name);
        self.keep_within(&allowance, layout, shape, &required, &|_| Box::new(others.iter().copied())).ok()
    }

    fn wanted(&self, shape: &Shape<'_>) -> Wanted {
        let least_gpus = shape.least_gpus(self.state.hosts.most_gpus());
        Wanted { least_gpus, only_idle: self.resources.exclusive, avoids_tight: false }
    }

    /// On the first nodes that will do, or for a job that is about to start on better ones that come soon after.
    fn lay_out_well(
        &self,
        shape: &Shape<'_>,
        required: &[Candidate<'s, 's>],
        supply: Supply<'_, 's>,
        others: Others<'_, 's>,
    ) -> Option<Vec<NodeAllocation>> {
        let wanted = self.wanted(shape);
        let mut layout = self.lay_out(shape, required, others(wanted))?;
        if !self.is_compact {
            return Some(layout);
        }
        // The supply is asked again only by a step that has found something to improve.
        let lazily = |wanted| std::iter::once(wanted).flat_map(others);
        if let Some(fewer) = self.on_fewer_nodes(shape, &layout, required, lazily(wanted)) {
            layout = fewer;
        }
        let own = |name: &str| self.state.hosts.get(name).and_then(|host| Some((host, (supply.inventory)(host)?)));
        let roomy = Wanted { avoids_tight: self.resources.gres.is_empty(), ..wanted };
        Some(self.with_fewer_flaws(shape, &layout, own, lazily(roomy)).unwrap_or(layout))
    }

    /// None if the job cannot have every node that it names.
    fn required_candidates(&self, partition: &Partition, supply: Supply<'_, 's>) -> Option<Vec<Candidate<'s, 's>>> {
        let candidate = |name: &&str| {
            let host = self.state.hosts.get(name).filter(|host| self.suits(host, partition))?;
            Some((host, (supply.inventory)(host)?))
        };
        self.required.iter().map(candidate).collect()
    }

    fn other_candidates(
        &self,
        partition: &Partition,
        supply: Supply<'_, 's>,
        wanted: Wanted,
    ) -> impl Iterator<Item = Candidate<'s, 's>> {
        let hosts = (!self.is_confined_in(partition)).then(|| (supply.hosts)(wanted)).into_iter().flatten();
        let unnamed = hosts.filter(|host| !self.required.contains(host.node.name.as_str()));
        let usable = unnamed.filter_map(move |host| Some((host, (supply.inventory)(host)?)));
        usable.filter(|(host, _)| self.suits(host, partition))
    }

    fn lay_out<'h, 'i>(
        &self,
        shape: &Shape<'_>,
        required: &[Candidate<'h, 'i>],
        others: impl Iterator<Item = Candidate<'h, 'i>>,
    ) -> Option<Vec<NodeAllocation>> {
        if self.resources.selection.contiguous && shape.most_nodes() > 1 {
            self.lay_out_contiguously(shape, required, others)
        } else {
            self.lay_out_by_features(shape, required, others)
        }
    }

    fn lay_out_by_features<'h, 'i>(
        &self,
        shape: &Shape<'_>,
        required: &[Candidate<'h, 'i>],
        others: impl Iterator<Item = Candidate<'h, 'i>>,
    ) -> Option<Vec<NodeAllocation>> {
        if let Some(constraint) = self.joint_constraint() {
            let others = Vec::from_iter(others);
            return constraint.choices.iter().find_map(|choice| constraint::lay_out(shape, choice, required, &others));
        }
        let required = Vec::from_iter(required.iter().map(|(_, inventory)| *inventory));
        shape.lay_out(&required, others.map(|(_, inventory)| inventory))
    }

    /// On the nodes that pass `test`, with nothing running.
    fn place_on_idle<'a>(
        &self,
        partition: &Partition,
        test: impl Fn(&Host) -> bool,
        limits: Option<&Limits<'a, '_>>,
    ) -> Placed<'a> {
        self.place_on_idle_as(partition, test, limits, false)
    }

    fn place_on_idle_as<'a>(
        &self,
        partition: &Partition,
        test: impl Fn(&Host) -> bool,
        limits: Option<&Limits<'a, '_>>,
        is_patient: bool,
    ) -> Placed<'a> {
        let supply = Supply {
            hosts: &|_| Box::new(self.state.hosts.all()),
            inventory: &|host| test(host).then_some(&host.empty),
            licenses: &|_| u64::MAX,
            neighbours: &|_| Vec::new(),
        };
        self.place_as(partition, supply, limits, is_patient)
    }

    /// With nothing running and every node in service, whatever the limits.
    pub fn on_empty(&self, partition: &Partition) -> Option<Placement> {
        self.place_on_idle(partition, |_| true, None).ok()
    }

    /// Whether it could start with nothing running, and every node in service.
    pub fn fits_at_all(&self) -> bool {
        self.open_partitions().any(|partition| self.on_empty(partition).is_some())
    }

    /// Whether it could start without any node coming back into service, leaving others' reservations aside.
    pub fn is_possible(&self) -> bool {
        self.is_possible_outside(&ReservedNodes::default())
    }

    /// Whether it could start now, but for the jobs that run.
    pub fn is_possible_at(&self, now: Time) -> bool {
        self.reserved_nodes(now).is_some_and(|reserved| self.is_possible_outside(&reserved))
    }

    pub fn is_possible_outside(&self, reserved: &ReservedNodes<'_>) -> bool {
        let test = |host: &Host| host.node.will_take_work() && reserved.admits(host);
        self.open_partitions().any(|partition| self.place_on_idle_as(partition, test, None, true).is_ok())
    }
}

impl Placement {
    pub fn nodes(&self) -> BTreeSet<&str> {
        self.allocation.node_names().collect()
    }
}
