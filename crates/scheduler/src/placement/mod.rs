//! Finds a job its nodes. [`Search::place`] is the one function that does so: starting, backfill, waking, preemption,
//! admission, `--test-only` and `why` differ only in the [`Supply`] that they give it.

mod classes;
mod constraint;
mod exhaustive;
mod free;
mod limited;
mod reservations;
mod search;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use model::{Allocation, NodeAllocation, Partition, Time};

pub use free::{Free, Holding, Overlay};
pub use limited::{lasting_limit, limit_in_the_way, limits_hold_owner, longest_time_limit};
pub use reservations::ReservedNodes;
pub use search::Search;

use crate::layout::{FreeInventory, Shape};
use crate::limits::{Breach, Limits};
use crate::nodes::Host;

/// How many more nodes than it needs a job is shown, in search of a layout on fewer. Whether it starts does not depend
/// on this.
const LOOK_AHEAD: usize = 256;

#[derive(Clone)]
pub struct Placement {
    pub partition: String,
    pub allocation: Allocation,
}

/// Why a job has no placement.
#[derive(Clone, Copy)]
pub enum Blocked<'a> {
    /// Its own reservation has not begun, or is over.
    Reservation,
    Licenses,
    Nodes,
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
    pub hosts: &'f dyn Fn() -> Box<dyn Iterator<Item = &'s Host> + 'f>,
    /// None for a node that is not to be used.
    pub inventory: &'f dyn Fn(&'s Host) -> Option<&'s FreeInventory>,
    /// How many of a license are free.
    pub licenses: &'f dyn Fn(&str) -> u64,
}

/// A node that the job may use, with what it may use there.
type Candidate<'h, 'i> = (&'h Host, &'i FreeInventory);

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
        if self.missing_license(supply.licenses).is_some() {
            return Err(Blocked::Licenses);
        }
        let shape = self.shape_in(partition);
        let required = self.required_candidates(partition, supply).ok_or(Blocked::Nodes)?;
        let others = || self.other_candidates(partition, supply);
        let mut allocation = self.lay_out(&shape, &required, others()).ok_or(Blocked::Nodes)?;
        if let Some(fewer) = self.on_fewer_nodes(&shape, &allocation, &required, others()) {
            allocation = fewer;
        }
        if let Some(limits) = limits {
            let allowance = limits.allowance(self.resources, &partition.name);
            if let Some((breach, number)) = allowance.breach(&allocation) {
                let other = self.lay_out_within(&allowance, number, &shape, &required, others());
                allocation = other.ok_or(Blocked::Limit(breach))?;
            }
        }
        Ok(Placement { partition: partition.name.clone(), allocation: allocation.into() })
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
    ) -> impl Iterator<Item = Candidate<'s, 's>> {
        let hosts = (!self.is_confined_in(partition)).then(supply.hosts).into_iter().flatten();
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
        if let Some(constraint) = self.joint_constraint() {
            let others = Vec::from_iter(others);
            return constraint.choices.iter().find_map(|choice| constraint::lay_out(shape, choice, required, &others));
        }
        let required = Vec::from_iter(required.iter().map(|(_, inventory)| *inventory));
        shape.lay_out(&required, others.map(|(_, inventory)| inventory))
    }

    /// A layout on fewer nodes than `first`, none of them heavier: tasks talk faster within a node than between two.
    fn on_fewer_nodes(
        &self,
        shape: &Shape<'_>,
        first: &[NodeAllocation],
        required: &[Candidate<'s, 's>],
        others: impl Iterator<Item = Candidate<'s, 's>>,
    ) -> Option<Vec<NodeAllocation>> {
        if !self.is_compact || shape.wide || first.len() <= shape.min_nodes as usize {
            return None;
        }
        let hosts = first.iter().filter_map(|on_node| self.state.hosts.get(&on_node.node));
        let heaviest = hosts.map(|host| host.node.weight()).max()?;
        let light = others.take_while(|(host, _)| host.node.weight() <= heaviest);
        let mut near = Vec::from_iter(light.take(first.len() + LOOK_AHEAD));
        near.sort_by_cached_key(|(host, inventory)| (host.node.weight(), Reverse(inventory.free.cpus.len())));
        self.lay_out(shape, required, near.into_iter()).filter(|other| other.len() < first.len())
    }

    /// On the nodes that pass `test`, with nothing running.
    fn place_on_idle<'a>(
        &self,
        partition: &Partition,
        test: impl Fn(&Host) -> bool,
        limits: Option<&Limits<'a, '_>>,
    ) -> Placed<'a> {
        let supply = Supply {
            hosts: &|| Box::new(self.state.hosts.all()),
            inventory: &|host| test(host).then_some(&host.empty),
            licenses: &|_| u64::MAX,
        };
        self.place_in(partition, supply, limits)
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
        self.open_partitions().any(|partition| self.place_on_idle(partition, test, None).is_ok())
    }
}

impl Placement {
    pub fn nodes(&self) -> BTreeSet<&str> {
        self.allocation.node_names().collect()
    }
}
