//! The nodes, with what is free on each, in the order in which they are offered to jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use model::{JobId, Node, PowerPolicy, PowerState, Share, Time};

use super::Records;
use super::apply::toggle;
use crate::room::Room;
use crate::tres::shifted;

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub node: Node,
    pub room: Room,
    /// The room as it would be with nothing running.
    pub empty: Room,
    pub jobs: BTreeSet<JobId>,
    /// Summed over the jobs.
    cpus_given: u64,
}

/// By weight, then `node2` before `node10`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Rank(u32, String);

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0).then_with(|| model::grammar::hostlist::compare(&self.1, &other.1))
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosts {
    by_name: BTreeMap<String, Host>,
    ranked: BTreeSet<Rank>,
    /// Those that take work and have a free CPU, so that a full cluster costs nothing to search. Within a weight the
    /// idle ones (`true`) come last, which keeps them whole for jobs that need all of one.
    open: BTreeSet<(u32, bool, Rank)>,
    /// Those that are lost but not yet down, by how long.
    silent: BTreeSet<(Time, String)>,
    /// How many are awake and not down.
    expected: u64,
    power: Power,
    /// When each is next to change its power state, unless something comes first.
    power_timers: BTreeSet<(Time, String)>,
    /// Those that are not awake.
    dormant: u64,
    cpus: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Power {
    policy: PowerPolicy,
    keep_awake: BTreeSet<String>,
}

impl Power {
    fn due(&self, host: &Host) -> Option<Time> {
        let (node, power) = (&host.node, &host.node.power);
        match power.state {
            PowerState::Awake => {
                let idle_after = self.policy.idle_after_seconds?;
                // Somebody may be at work on a node that is out of service.
                let is_idle = host.jobs.is_empty() && node.takes_work() && node.findings.vetoes_sleep.is_none();
                (is_idle
                    && self.policy.can_sleep(node)
                    && !self.keep_awake.contains(&node.name)
                    && !node.overrides.keep_awake())
                .then(|| node.last_busy.max(power.since).plus_seconds(idle_after.max(1).into()))
            }
            PowerState::PoweringDown => {
                power.is_done.then(|| power.since.plus_seconds(self.policy.suspend_seconds.into()))
            }
            PowerState::Asleep => power.retry_at,
            PowerState::PoweringUp => Some(power.since.plus_seconds(self.policy.resume_seconds.max(1).into())),
        }
    }
}

/// What decides a host's place in the indexes.
#[derive(PartialEq)]
struct Standing {
    weight: u32,
    open: bool,
    idle: bool,
    silent: Option<Time>,
    expected: bool,
    due: Option<Time>,
    dormant: bool,
    cpus: u32,
}

impl Host {
    fn standing(&self, power: &Power) -> Standing {
        let node = &self.node;
        let open = node.takes_work() && !self.room.free.cpus.is_empty();
        let idle = self.room.free.cpus.len() == self.room.whole.cpus.len();
        let dormant = node.power.state != PowerState::Awake;
        let expected = !node.is_down() && !dormant;
        let silent = node.lost.filter(|_| expected);
        Standing {
            weight: node.weight(),
            open,
            idle,
            silent,
            expected,
            due: power.due(self),
            dormant,
            cpus: node.spec.cpus,
        }
    }

    pub fn take(&mut self, share: &Share) {
        self.room.take(share);
        self.cpus_given += share.cpus.len();
    }

    pub fn give_back(&mut self, share: &Share) {
        self.room.give_back(share);
        self.cpus_given = self.cpus_given.saturating_sub(share.cpus.len());
    }

    /// Whether a CPU may have two jobs, as after one was resumed, so that one job's end does not free it.
    pub fn is_crowded(&self) -> bool {
        self.cpus_given != self.room.whole.cpus.len() - self.room.free.cpus.len()
    }

    /// Works the room out afresh.
    pub(super) fn refit(&mut self, jobs: &Records) {
        (self.room, self.cpus_given) = (self.empty.clone(), 0);
        for job in self.jobs.clone().iter().filter_map(|id| jobs.get(*id)) {
            if let Some(share) = job.shares().iter().find(|share| share.node == self.node.name) {
                self.take(&super::held(job, share));
            }
        }
    }
}

impl Hosts {
    pub fn get(&self, name: &str) -> Option<&Host> {
        self.by_name.get(name)
    }

    pub fn after(&self, name: &str) -> impl Iterator<Item = &Host> + use<'_> {
        self.by_name.range::<str, _>((Bound::Excluded(name), Bound::Unbounded)).map(|(_, host)| host)
    }

    pub fn all(&self) -> impl Iterator<Item = &Host> {
        self.ranked.iter().filter_map(|rank| self.get(&rank.1))
    }

    pub fn open(&self) -> impl Iterator<Item = &Host> {
        self.open.iter().filter_map(|(.., rank)| self.get(&rank.1))
    }

    /// Those that take work or could be woken to, the soonest to be ready first.
    pub fn at_hand(&self) -> Vec<&Host> {
        let mut hosts: Vec<&Host> = self.all().filter(|host| host.node.will_take_work()).collect();
        if self.has_dormant() {
            let order = [PowerState::Awake, PowerState::PoweringUp, PowerState::Asleep, PowerState::PoweringDown];
            hosts.sort_by_key(|host| {
                (order.iter().position(|state| *state == host.node.power.state), host.node.power.failed_wakes)
            });
        }
        hosts
    }

    pub fn silent(&self) -> &BTreeSet<(Time, String)> {
        &self.silent
    }

    pub fn expected(&self) -> u64 {
        self.expected
    }

    pub fn power_timers(&self) -> impl Iterator<Item = (Time, &Node)> {
        self.power_timers.iter().filter_map(|(time, name)| Some((*time, &self.get(name)?.node)))
    }

    pub fn has_dormant(&self) -> bool {
        self.dormant > 0
    }

    pub fn can_sleep(&self, node: &Node) -> bool {
        self.power.policy.can_sleep(node)
    }

    /// Of nodes, and of CPUs.
    pub fn totals(&self) -> (u64, u64) {
        (self.by_name.len() as u64, self.cpus)
    }

    pub fn follow(&mut self, policy: &PowerPolicy) {
        self.power = Power { policy: policy.clone(), keep_awake: policy.keep_awake.iter().cloned().collect() };
        let timers = self.by_name.iter().filter_map(|(name, host)| Some((self.power.due(host)?, name.clone())));
        self.power_timers = timers.collect();
    }

    pub fn add(&mut self, node: Node) {
        let empty = Room::of_node(&node.name, &node.spec);
        let host = Host { room: empty.clone(), empty, node, jobs: BTreeSet::new(), cpus_given: 0 };
        self.enter(&host.node.name, &host.standing(&self.power), true);
        self.by_name.insert(host.node.name.clone(), host);
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(host) = self.by_name.remove(name) {
            self.enter(name, &host.standing(&self.power), false);
        }
    }

    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Host)) {
        let Some(host) = self.by_name.get_mut(name) else { return };
        let before = host.standing(&self.power);
        change(host);
        let after = host.standing(&self.power);
        if before != after {
            self.enter(name, &before, false);
            self.enter(name, &after, true);
        }
    }

    fn enter(&mut self, name: &str, standing: &Standing, present: bool) {
        let rank = Rank(standing.weight, name.to_owned());
        if standing.open {
            toggle(&mut self.open, (standing.weight, standing.idle, rank.clone()), present);
        }
        for (index, time) in [(&mut self.silent, standing.silent), (&mut self.power_timers, standing.due)] {
            time.into_iter().for_each(|time| toggle(index, (time, name.to_owned()), present));
        }
        toggle(&mut self.ranked, rank, present);
        self.expected = shifted(self.expected, standing.expected.into(), present);
        self.dormant = shifted(self.dormant, standing.dormant.into(), present);
        self.cpus = shifted(self.cpus, standing.cpus.into(), present);
    }
}
