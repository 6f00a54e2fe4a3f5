//! Picks a job's cores on one node: beside its devices, and in as few NUMA domains as will do.

use model::IndexSet;
use model::grammar::gres::GPU;

use super::FreeInventory;

/// Some CPUs, and how many of a job's devices they are the nearest to.
pub struct Neighbourhood<'a> {
    pub cpus: &'a IndexSet,
    pub devices: u32,
}

/// Of the devices that have any.
pub fn neighbourhoods<'a>(inventory: &'a FreeInventory, name: &str, devices: &[u32]) -> Vec<Neighbourhood<'a>> {
    let mut all: Vec<Neighbourhood<'a>> = Vec::new();
    for place in devices.iter().filter_map(|index| inventory.topology.near(name, *index)) {
        match all.iter_mut().find(|known| *known.cpus == place.cpus) {
            Some(known) => known.devices += 1,
            None => all.push(Neighbourhood { cpus: &place.cpus, devices: 1 }),
        }
    }
    all
}

/// Shares the cores out by the number of devices. Where they do not divide, the first get more.
pub fn shares<'n>(cores: u32, among: &'n [&Neighbourhood<'n>]) -> impl Iterator<Item = (&'n IndexSet, u32)> {
    let all: u64 = among.iter().map(|each| u64::from(each.devices)).sum();
    let for_first = move |devices: u64| (u64::from(cores) * devices).div_ceil(all) as u32;
    let mut before = 0;
    among.iter().map(move |each| {
        let share = for_first(before + u64::from(each.devices)) - for_first(before);
        before += u64::from(each.devices);
        (each.cpus, share)
    })
}

/// Every count here is one of cores.
pub struct Picker<'a> {
    inventory: &'a FreeInventory,
    left: IndexSet,
    pub taken: IndexSet,
}

impl<'a> Picker<'a> {
    pub fn new(inventory: &'a FreeInventory) -> Self {
        Self { inventory, left: inventory.free.cpus.clone(), taken: IndexSet::default() }
    }

    fn cores(&self, cpus: &IndexSet) -> u32 {
        cpus.count() / self.inventory.unit
    }

    pub fn left_in(&self, cpus: &IndexSet) -> u32 {
        self.cores(&self.left.intersection(cpus))
    }

    fn taken_in(&self, cpus: &IndexSet) -> u32 {
        self.cores(&self.taken.intersection(cpus))
    }

    fn missing(&self, total: u32) -> u32 {
        total.saturating_sub(self.cores(&self.taken))
    }

    fn take_lowest(&mut self, within: &IndexSet, count: u32) {
        let cpus = self.left.intersection(within).lowest(count.saturating_mul(self.inventory.unit));
        self.left.subtract(&cpus);
        self.taken.add(&cpus);
    }

    /// Takes so many more. Each device gets its share among its nearest, or else on its socket, as far as that can be.
    pub fn take_beside(&mut self, near: &[Neighbourhood<'_>], within: &IndexSet, count: u32) {
        let total = self.cores(&self.taken) + count;
        let near = Vec::from_iter(near.iter().filter(|each| each.cpus.intersects(within)));
        for (cpus, share) in shares(self.taken_in(within) + count, &near) {
            let more = share.saturating_sub(self.taken_in(cpus)).min(self.missing(total));
            self.pack(&cpus.intersection(within), more);
        }
        for each in &near {
            self.pack(&each.cpus.intersection(within), self.missing(total));
        }
        let grid = self.inventory.topology.grid;
        for socket in near.iter().filter_map(|each| each.cpus.first()).map(|cpu| grid.socket_of(cpu)) {
            self.pack(&grid.cpus_of_socket(socket).intersection(within), self.missing(total));
        }
        self.pack(within, self.missing(total));
    }

    /// Takes so many more, from each socket in turn.
    pub fn take_in_turn(&mut self, count: u32) {
        let grid = self.inventory.topology.grid;
        let sockets = Vec::from_iter((0..grid.sockets).map(|socket| grid.cpus_of_socket(socket)));
        let room = Vec::from_iter(sockets.iter().map(|cpus| self.left_in(cpus)));
        for (cpus, portion) in sockets.iter().zip(super::portions::portions(count, 0, &room, true)) {
            self.pack(cpus, portion);
        }
    }

    /// Takes so many more, or as many as there are, from as few NUMA domains and sockets as will do.
    fn pack(&mut self, within: &IndexSet, count: u32) {
        if count == 0 {
            return;
        }
        let total = self.cores(&self.taken) + count;
        let topology = &self.inventory.topology;
        let sockets =
            (0..topology.grid.sockets).map(|socket| topology.grid.cpus_of_socket(socket).intersection(within));
        let mut domains = Vec::from_iter(topology.domains.iter().map(|cpus| cpus.intersection(within)));
        if self.best_fit(&domains, count).is_none()
            && let Some(socket) = self.best_fit(&Vec::from_iter(sockets), count)
        {
            domains = domains.iter().map(|cpus| cpus.intersection(&socket)).collect();
        }
        domains.sort_by_cached_key(|cpus| std::cmp::Reverse(self.left_in(cpus)));
        for largest in &domains {
            let missing = self.missing(total);
            if let Some(last) = self.best_fit(&domains, missing) {
                return self.take_lowest(&last, missing);
            }
            self.take_lowest(largest, missing);
        }
        // A node may name CPUs that are in no domain.
        self.take_lowest(within, self.missing(total));
    }

    /// Of those that have room: one that the job is in already, that no free GPU needs, and that has the least to spare.
    fn best_fit(&self, choices: &[IndexSet], count: u32) -> Option<IndexSet> {
        let free_gpus = self.inventory.free.devices(GPU);
        let ranked = choices.iter().filter_map(|cpus| {
            let spare = self.left_in(cpus).checked_sub(count)?;
            let near = free_gpus.iter().filter_map(|gpu| self.inventory.topology.near(GPU, gpu));
            let gpus = near.filter(|place| place.cpus.intersects(cpus)).count() as u32;
            Some(((!self.taken.intersects(cpus), gpus > spare, gpus > 0, spare, cpus.first()), cpus))
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, cpus)| cpus.clone())
    }
}
