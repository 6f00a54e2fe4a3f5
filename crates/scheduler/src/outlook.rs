//! Where a request fits: now, on an empty cluster, or once running jobs have reached their time limits.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::grammar::constraint::Constraint;
use model::{Job, Partition, PartitionState, Resources, Share, Time, TimeLimit};

use crate::fit::Demand;
use crate::room::Room;
use crate::state::{Host, State};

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
    resources: &'a Resources,
    pub demand: Demand<'a>,
    constraint: Option<Constraint>,
    excluded: BTreeSet<&'a str>,
}

/// The start that is kept for a waiting job.
pub struct Reservation<'a> {
    /// `Time::NEVER` if it waits for a job with no time limit.
    pub at: Time,
    pub placement: Placement,
    /// What may be used now, on its nodes, by jobs that will still be running then.
    pub spare: Overlay<'a>,
}

impl<'a> Search<'a> {
    pub fn new(state: &'a State, resources: &'a Resources) -> Self {
        Self {
            state,
            resources,
            demand: Demand::of_job(resources),
            constraint: resources.constraint.as_ref().and_then(|text| text.parse().ok()),
            excluded: resources.excluded_nodes.iter().map(String::as_str).collect(),
        }
    }

    pub fn partitions(&self) -> impl Iterator<Item = &'a Partition> + use<'a> {
        let policy = &self.state.policy;
        self.resources.partitions.iter().filter_map(|name| policy.partition(name))
    }

    pub fn is_short_enough(&self, partition: &Partition) -> bool {
        self.resources.time_limit.unwrap_or(TimeLimit::UNLIMITED) <= partition.max_time
    }

    /// Those that would start it.
    pub fn open_partitions(&self) -> impl Iterator<Item = &'a Partition> + use<'a, '_> {
        let starts = |partition: &Partition| matches!(partition.state, PartitionState::Up | PartitionState::Drain);
        self.partitions().filter(move |partition| starts(partition) && self.is_short_enough(partition))
    }

    pub fn suits(&self, host: &Host, partition: &Partition) -> bool {
        let node = &host.node;
        partition.has(&node.name)
            && !self.excluded.contains(node.name.as_str())
            && self.constraint.as_ref().is_none_or(|constraint| constraint.holds(node.features()))
    }

    /// The first license of which too few are free.
    pub fn missing_license(&self) -> Option<&'a model::License> {
        self.resources.licenses.iter().find(|wanted| {
            let total = self.state.policy.licenses.iter().find(|known| known.name == wanted.name);
            self.state.licenses_used(&wanted.name) + u64::from(wanted.count)
                > total.map_or(0, |known| known.count.into())
        })
    }

    /// `room` gives a host's room, or nothing for one that is not to be used.
    fn among<'r>(
        &self,
        partition: &Partition,
        hosts: impl Iterator<Item = &'a Host>,
        room: impl Fn(&'a Host) -> Option<&'r Room>,
    ) -> Option<Placement> {
        let usable = |host: &'a Host| room(host).filter(|_| self.suits(host, partition));
        let names: BTreeSet<&str> = self.resources.required_nodes.iter().map(String::as_str).collect();
        let required = names.iter().map(|name| usable(self.state.hosts.get(name)?)).collect::<Option<Vec<_>>>()?;
        let others = hosts.filter(|host| !names.contains(host.node.name.as_str())).filter_map(usable);
        Some(Placement { shares: self.demand.lay_out(&required, others)?, partition: partition.name.clone() })
    }

    pub fn now(&self, overlay: &Overlay<'_>) -> Option<Placement> {
        self.open_partitions().find_map(|partition| {
            let first = self.among(partition, self.state.hosts.open(), |host| in_service(host, overlay))?;
            Some(self.tighter(&first, partition, overlay).unwrap_or(first))
        })
    }

    /// A layout on fewer nodes than `first`, none of them heavier: tasks talk faster within a node than between two.
    fn tighter(&self, first: &Placement, partition: &Partition, overlay: &Overlay<'_>) -> Option<Placement> {
        let (hosts, used) = (&self.state.hosts, first.shares.len());
        if self.demand.wide || used <= self.demand.min_nodes as usize {
            return None;
        }
        let heaviest = first.shares.iter().filter_map(|share| Some(hosts.get(&share.node)?.node.weight())).max()?;
        let light = hosts.open().take_while(|host| host.node.weight() <= heaviest);
        let mut near: Vec<&Host> = light.filter(|host| self.suits(host, partition)).take(used + LOOK_AHEAD).collect();
        near.sort_by_cached_key(|host| {
            (host.node.weight(), Reverse(in_service(host, overlay).map(|room| room.free.cpus.len())))
        });
        self.among(partition, near.into_iter(), |host| in_service(host, overlay))
            .filter(|other| other.shares.len() < used)
    }

    /// With nothing running, on the nodes that pass `test`.
    pub fn on_empty(&self, partition: &Partition, test: impl Fn(&Host) -> bool) -> Option<Placement> {
        self.among(partition, self.state.hosts.all(), |host| test(host).then_some(&host.empty))
    }

    /// Whether it could start without any node coming back into service.
    pub fn is_possible(&self) -> bool {
        self.open_partitions().any(|partition| self.on_empty(partition, |host| host.node.takes_work()).is_some())
    }

    /// The earliest start that running jobs' time limits allow, leaving other waiting jobs aside.
    pub fn reserve(&self, now: Time) -> Option<Reservation<'a>> {
        let state = self.state;
        let mut ends: Vec<(Time, &Job)> =
            state.active.iter().filter_map(|id| state.job(*id)).map(|job| (gone_by(job, now), job)).collect();
        ends.sort_by_key(|(end, job)| (*end, job.started()));
        let after = |count: usize| {
            let mut overlay = Overlay::new();
            for (_, job) in &ends[..count] {
                for share in job.shares() {
                    let Some(host) = state.hosts.get(&share.node).filter(|host| host.jobs.contains(&job.id)) else {
                        continue;
                    };
                    overlay.entry(host.node.name.as_str()).or_insert_with(|| host.room.clone()).give_back(share);
                }
            }
            let fits = |partition| self.among(partition, state.hosts.all(), |host| in_service(host, &overlay));
            let placement = self.open_partitions().find_map(fits);
            placement.map(|placement| (placement, overlay))
        };
        // More ended jobs only ever make more room, so the moment can be found by halving.
        let counts: Vec<usize> = (0..=ends.len()).collect();
        let needed = counts.partition_point(|&count| after(count).is_none());
        let at = if needed == 0 { now } else { ends.get(needed - 1)?.0 };
        // Whatever else has ended by then leaves room as well; but jobs with no limit do not end together.
        let ended = if at == Time::NEVER { needed } else { ends.partition_point(|(end, _)| *end <= at) };
        let (placement, mut later) = after(ended)?;
        let mut spare = Overlay::new();
        for share in &placement.shares {
            let host = state.hosts.get(&share.node)?;
            let (name, mut room) = (host.node.name.as_str(), host.room.clone());
            let mut then = later.remove(name).unwrap_or_else(|| room.clone());
            then.take(share);
            room.cap(&then);
            spare.insert(name, room);
        }
        Some(Reservation { at, placement, spare })
    }
}

fn in_service<'r>(host: &'r Host, overlay: &'r Overlay<'_>) -> Option<&'r Room> {
    host.node.takes_work().then(|| overlay.get(host.node.name.as_str()).unwrap_or(&host.room))
}

/// When an active job's nodes are expected to be free.
fn gone_by(job: &Job, now: Time) -> Time {
    if job.ending.is_some() { now } else { job.time_limit().after(job.started().unwrap_or(now)).max(now) }
}

/// Whether `behind` waits for nodes that `ahead` wants too, as far as their requests alone can tell.
pub fn stands_in_the_way(ahead: &Job, behind: &Job) -> bool {
    let (theirs, own) = (&ahead.spec.resources, &behind.spec.resources);
    let meet = |theirs: &[String], own: &[String]| theirs.iter().any(|name| own.contains(name));
    meet(&theirs.partitions, &own.partitions)
        && (theirs.required_nodes.is_empty() || meet(&theirs.required_nodes, &own.required_nodes))
        && (theirs.constraint.is_none() || theirs.constraint == own.constraint)
        && (theirs.gres.is_empty() || !own.gres.is_empty())
}
