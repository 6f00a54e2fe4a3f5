//! Whether one node has room for its part of a job or step, and which cores and devices it gives.

use std::borrow::Cow;
use std::cmp::Reverse;

use model::grammar::gres::{GPU, SHARD};
use model::{CpuDistribution, GresAllocation, GresBinding, GresScope, IndexSet, Megabytes, NodeAllocation, Resources};

use super::cores::{Picker, neighbourhoods, shares};
use super::demand::Demand;
use super::devices::{self, Leading};
use super::portions::highest;

/// Whether a job can fail to fit on a node that has enough of everything, because of where that lies.
pub fn is_particular(resources: &Resources) -> bool {
    let hardware = &resources.hardware;
    hardware.sockets_per_node.or(hardware.cores_per_socket).or(hardware.tasks_per_socket).is_some()
        || (hardware.gres_binding == GresBinding::Enforced && !resources.gres.is_empty())
        || resources.gres.iter().any(|request| request.per == GresScope::Socket)
}

pub struct Fit<'a> {
    demand: Demand<'a>,
    /// A step's devices and sockets were matched when its job was placed, and it gets no memory that it does not ask for.
    is_job: bool,
    pools: Cow<'a, [GresAllocation]>,
}

/// One way to seat a request.
#[derive(Default)]
struct Seating {
    /// Its leading devices.
    devices: Vec<u32>,
    /// The fewest cores on each socket. Empty where it has no such need.
    minima: Vec<u32>,
    /// The only sockets that it may use.
    sockets: Option<IndexSet>,
    cores: u32,
}

impl<'a> Fit<'a> {
    pub fn new(demand: Demand<'a>, is_job: bool) -> Self {
        let inventory = demand.inventory;
        let has_devices = !demand.devices.is_empty() || demand.resources.exclusive;
        let pools = if has_devices { inventory.devices_on_offer() } else { Cow::default() };
        Self { demand, is_job, pools }
    }

    fn is_particular(&self) -> bool {
        let resources = self.demand.resources;
        if self.is_job { is_particular(resources) } else { resources.hardware.tasks_per_socket.is_some() }
    }

    /// Whole nodes come with all of their devices and cores, so there is nothing to enforce.
    fn enforces_binding(&self) -> bool {
        let resources = self.demand.resources;
        self.is_job && resources.hardware.gres_binding == GresBinding::Enforced && !resources.exclusive
    }

    pub fn holds(&self) -> bool {
        if !self.has_enough() {
            return false;
        }
        if !self.is_particular() && self.demand.count_of(SHARD) == 0 {
            return true;
        }
        let leading = Leading::of(&self.demand, &self.pools);
        self.seatings(leading.as_ref()).next().is_some()
    }

    /// Of everything, wherever it lies.
    fn has_enough(&self) -> bool {
        let inventory = self.demand.inventory;
        let resources = self.demand.resources;
        let grid = inventory.topology.grid;
        self.memory_for(self.demand.cores()).is_some()
            && resources.sockets() <= grid.sockets
            && resources.hardware.cores_per_socket.is_none_or(|cores| cores <= grid.cores_per_socket)
            && resources.hardware.disk.is_none_or(|disk| !self.is_job || disk <= inventory.free_disk())
            && devices::suffice(&self.pools, &self.demand, |pool| pool.indices.count())
    }

    /// The memory that goes with so many cores, if there is room for both.
    fn memory_for(&self, needed: u64) -> Option<Megabytes> {
        let Demand { resources, inventory, .. } = self.demand;
        let whole = &inventory.whole;
        let unit = u64::from(inventory.unit);
        let mut cores = needed;
        if resources.exclusive {
            cores = whole.cpus.len() / unit;
            let specialised = inventory.topology.specialised(resources, &whole.cpus).len().div_ceil(unit);
            if needed.saturating_add(specialised) > cores {
                return None;
            }
        }
        let cpus = cores.checked_mul(unit).filter(|cpus| *cpus <= inventory.cpus_on_offer())?;
        let by_default = || (whole.memory.0.saturating_mul(cpus) / whole.cpus.len().max(1)).max(1);
        let unnamed = || Megabytes(if self.is_job { by_default() } else { 0 });
        Some(self.demand.memory(cores, needed).unwrap_or_else(unnamed))
            .filter(|memory| *memory <= inventory.free.memory)
    }

    /// One for each set of leading devices with which the request fits.
    fn seatings<'s>(&'s self, leading: Option<&'s Leading<'_>>) -> impl Iterator<Item = Seating> {
        let sets = leading.map_or_else(|| vec![Vec::new()], |leading| leading.sets(&self.demand, &self.pools));
        let name = leading.map_or(GPU, |leading| leading.name);
        let free = if self.is_particular() { self.free_by_socket() } else { Vec::new() };
        sets.into_iter().filter_map(move |devices| {
            let seating = Seating { devices, cores: self.demand.cores().try_into().ok()?, ..Seating::default() };
            if self.is_particular() { self.seat_on_sockets(name, seating, &free) } else { Some(seating) }
        })
    }

    fn free_by_socket(&self) -> Vec<u32> {
        let grid = self.demand.inventory.topology.grid;
        let picker = Picker::new(self.demand.inventory);
        (0..grid.sockets).map(|socket| picker.left_in(&grid.cpus_of_socket(socket))).collect()
    }

    /// Holds the seating to all that the request says of sockets. `free` has the free cores of each.
    fn seat_on_sockets(&self, name: &str, mut seating: Seating, free: &[u32]) -> Option<Seating> {
        let resources = self.demand.resources;
        let large_enough = free.iter().filter(|cores| **cores >= resources.hardware.cores_per_socket.unwrap_or(1));
        let (devices, sockets) = self.devices_by_socket(name, &seating.devices);
        let is_uneven = |each| devices.iter().any(|count| ![0, each].contains(count));
        if self.is_job
            && (large_enough.count() < resources.sockets() as usize
                || resources.devices_per(GresScope::Socket, name).is_some_and(is_uneven))
        {
            return None;
        }
        let mut free = free.to_vec();
        let mut tasks = vec![0; free.len()];
        seating.minima = vec![0; free.len()];
        if self.enforces_binding() {
            for (socket, count) in devices.into_iter().enumerate().filter(|(_, count)| *count > 0) {
                (tasks[socket], seating.minima[socket]) = self.beside_devices(name, count);
            }
            for (_, cores) in
                (0..).zip(&mut free).filter(|(socket, _)| sockets.as_ref().is_some_and(|own| !own.contains(*socket)))
            {
                *cores = 0;
            }
            seating.sockets = sockets;
        }
        if let Some(most) = resources.hardware.tasks_per_socket {
            self.deal_to_sockets(most, name, &free, tasks, &mut seating)?;
        }
        seating.cores = seating.cores.max(seating.minima.iter().fold(0, |sum, cores| sum.saturating_add(*cores)));
        let has_room = seating.minima.iter().zip(&free).all(|(least, free)| least <= free)
            && seating.cores <= free.iter().sum()
            && self.memory_for(seating.cores.into()).is_some();
        has_room.then_some(seating)
    }

    /// How many of the devices lie on each socket alone, and the sockets that any is near, unless one is near all.
    fn devices_by_socket(&self, name: &str, devices: &[u32]) -> (Vec<u32>, Option<IndexSet>) {
        let topology = &self.demand.inventory.topology;
        let mut counts = vec![0; topology.grid.sockets as usize];
        let mut sockets = (!devices.is_empty()).then(IndexSet::default);
        for index in devices {
            let Some(place) = topology.near(name, *index) else {
                sockets = None;
                continue;
            };
            if let Some(sockets) = &mut sockets {
                sockets.add(&place.sockets);
            }
            if let Some(only) = place.sockets.first().filter(|_| place.sockets.len() == 1) {
                counts[only as usize] += 1;
            }
        }
        (counts, sockets)
    }

    /// The tasks, and the cores, that must be on a socket with so many of the request's devices.
    fn beside_devices(&self, name: &str, devices: u32) -> (u32, u32) {
        let demand = &self.demand;
        let resources = demand.resources;
        let tasks = match (resources.devices_per(GresScope::Task, name), resources.tasks_per_gpu) {
            _ if resources.overcommit => 0,
            (Some(each), _) => devices / each.max(1),
            // The last GPU may have fewer tasks than the others.
            (None, Some(each)) => {
                demand.load.tasks.saturating_sub(demand.count_of(name).saturating_sub(devices).saturating_mul(each))
            }
            (None, None) => 0,
        };
        let for_gpus = demand.cores_for_cpus(u64::from(devices) * u64::from(resources.cpus_per_gpu.unwrap_or(0)));
        (tasks, demand.cores_for_tasks(tasks).max(for_gpus).max(1).try_into().unwrap_or(u32::MAX))
    }

    /// Gives no socket more than `most` tasks, and raises the minima to match. `tasks` are those that each has already.
    fn deal_to_sockets(
        &self,
        most: u32,
        name: &str,
        free: &[u32],
        mut tasks: Vec<u32>,
        seating: &mut Seating,
    ) -> Option<()> {
        let demand = &self.demand;
        let inventory = demand.inventory;
        let grid = inventory.topology.grid;
        let all = demand.seated_tasks();
        if demand.cores_for_tasks(1) > (grid.cores_per_socket * grid.threads_per_core / inventory.unit).into() {
            // Each task has to span sockets.
            return (all <= most.saturating_mul(grid.sockets)).then_some(());
        }
        let held_by = |cores: u32| highest(0, most.min(all), |tasks| demand.cores_for_tasks(tasks) <= cores.into());
        let room = Vec::from_iter(free.iter().map(|cores| held_by(*cores)));
        if tasks.iter().zip(&room).any(|(tasks, room)| tasks > room) {
            return None;
        }
        let (devices, _) = self.devices_by_socket(name, &seating.devices);
        let mut order = Vec::from_iter(0..free.len());
        order.sort_by_key(|&socket| (devices[socket] == 0, Reverse(room[socket]), free[socket]));
        // First into the cores that it has anyway, then in numbers that leave no thread unused, and then the rest.
        let wastes_none = |tasks: &u32| demand.cores_for_tasks(tasks + 1) > demand.cores_for_tasks(*tasks);
        let packed = |room: u32| (room.saturating_sub(inventory.unit)..=room).rfind(wastes_none).unwrap_or(0);
        let rounds: [&dyn Fn(usize) -> u32; 3] =
            [&|socket| held_by(seating.minima[socket]), &|socket| packed(room[socket]), &|socket| room[socket]];
        let mut left = all.saturating_sub(tasks.iter().sum());
        for ceiling in rounds {
            for &socket in &order {
                let more = ceiling(socket).min(room[socket]).saturating_sub(tasks[socket]).min(left);
                tasks[socket] += more;
                left -= more;
            }
        }
        for (least, tasks) in seating.minima.iter_mut().zip(tasks) {
            *least = (*least).max(demand.cores_for_tasks(tasks) as u32);
        }
        (left == 0).then_some(())
    }

    /// The lowest is the best: devices that are linked, that have free cores beside them, and that break up no group.
    fn rank(&self, leading: &Leading<'_>, seating: &Seating) -> impl Ord + use<> {
        let inventory = self.demand.inventory;
        let topology = &inventory.topology;
        let name = leading.name;
        let (unlinked, links) = topology.linkage(name, &seating.devices);
        let near = neighbourhoods(inventory, name, &seating.devices);
        let picker = Picker::new(inventory);
        let is_bound = self.demand.resources.hardware.gres_binding != GresBinding::Disabled;
        let bound = Vec::from_iter(near.iter().filter(|_| is_bound));
        let far: u32 =
            shares(seating.cores, &bound).map(|(cpus, share)| share.saturating_sub(picker.left_in(cpus))).sum();
        let is_neighbour = |other: &u32| {
            let is_linked =
                topology.has_uneven_links && seating.devices.iter().any(|own| topology.links(name, *own, *other) > 0);
            is_linked || topology.near(name, *other).is_some_and(|place| near.iter().any(|own| *own.cpus == place.cpus))
        };
        let others = leading.candidates().filter(|other| !leading.is_shared() && !seating.devices.contains(other));
        (unlinked, far, Reverse(links), near.len(), seating.cores, others.filter(is_neighbour).count())
    }

    /// With no tasks and no bill yet.
    pub fn allocate(&self) -> Option<NodeAllocation> {
        let Demand { resources, inventory, .. } = self.demand;
        if !self.has_enough() {
            return None;
        }
        let leading = Leading::of(&self.demand, &self.pools);
        let leading = leading.as_ref();
        let seating =
            self.seatings(leading).min_by_key(|seating| leading.map(|leading| self.rank(leading, seating)))?;
        let cpus = if resources.exclusive { inventory.whole.cpus.clone() } else { self.pick_cores(leading, &seating) };
        Some(NodeAllocation {
            node: inventory.whole.node.clone(),
            memory: self.memory_for(seating.cores.into())?,
            disk: resources.hardware.disk.filter(|_| self.is_job),
            gres: self.pick_devices(leading, &seating, &cpus)?,
            cpus,
            ..NodeAllocation::default()
        })
    }

    fn pick_cores(&self, leading: Option<&Leading<'_>>, seating: &Seating) -> IndexSet {
        let Demand { resources, inventory, .. } = self.demand;
        let topology = &inventory.topology;
        if leading.is_none() && topology.domains.len() == 1 && topology.grid.sockets == 1 {
            return inventory.free.cpus.lowest(seating.cores * inventory.unit);
        }
        let bound = leading.filter(|_| resources.hardware.gres_binding != GresBinding::Disabled);
        let near = bound.map(|leading| neighbourhoods(inventory, leading.name, &seating.devices)).unwrap_or_default();
        let mut picker = Picker::new(inventory);
        for (socket, least) in (0..).zip(&seating.minima).filter(|(_, least)| **least > 0) {
            picker.take_beside(&near, &topology.grid.cpus_of_socket(socket), *least);
        }
        let rest = seating.cores - seating.minima.iter().sum::<u32>();
        let is_allowed =
            |cpu: &u32| seating.sockets.as_ref().is_none_or(|own| own.contains(topology.grid.socket_of(*cpu)));
        if near.is_empty() && seating.sockets.is_none() && goes_round_the_sockets(resources) {
            picker.take_in_turn(rest);
        } else {
            picker.take_beside(&near, &inventory.free.cpus.iter().filter(is_allowed).collect(), rest);
        }
        picker.taken
    }

    /// The leading devices of the seating, and the others as near to the CPUs as they can be.
    fn pick_devices(
        &self,
        leading: Option<&Leading<'_>>,
        seating: &Seating,
        cpus: &IndexSet,
    ) -> Option<Vec<GresAllocation>> {
        let demand = &self.demand;
        if demand.resources.exclusive {
            let other_form = if demand.count_of(SHARD) > 0 { GPU } else { SHARD };
            let has_both = !demand.inventory.topology.shards.is_empty();
            let is_given = |pool: &&GresAllocation| !(pool.indices.is_empty() || (has_both && pool.name == other_form));
            return Some(self.pools.iter().filter(is_given).cloned().collect());
        }
        let chosen = leading.map(|leading| leading.given(demand, &self.pools, &seating.devices));
        let is_preferred = |name: &str, index| match &chosen {
            Some((chosen_name, indices)) if *chosen_name == name => indices.contains(index),
            _ => demand.inventory.topology.near(name, index).is_none_or(|place| place.cpus.intersects(cpus)),
        };
        devices::take(&self.pools, demand.devices.iter(), is_preferred)
    }
}

/// Tasks of one CPU need cores on each socket if they are to be dealt out in turn, or the request counts sockets.
fn goes_round_the_sockets(resources: &Resources) -> bool {
    let named = resources.hardware.socket_distribution;
    let is_cyclic = named.map_or(resources.sockets() > 1, |how| how != CpuDistribution::Block);
    is_cyclic && resources.cpus_per_task.unwrap_or(1) == 1
}
