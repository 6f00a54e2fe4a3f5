//! The planning cycle: one pass down the queue, which places every job that fits and promises a start to those that are
//! first in line.
//!
//! Over what is free now, it gives the jobs to start. Over what will be free soon, sleeping nodes included, it gives
//! the nodes to wake and the jobs to preempt. However far down a job stands, it is passed over only where reasoning
//! shows that it would get nothing: see `prune`.

mod claims;
mod prune;
mod recovery;
mod shortest;
mod time_min;
mod together;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use model::{Backfill, Job, JobId, Time};

use self::claims::Claims;
use crate::backfill::Promises;
use crate::limits::{Limits, Planned};
use crate::nodes::Host;
use crate::placement::{Blocked, Free, Placed, Placement, Search, Supply};
use crate::power;
use crate::preemption::{self, Preemptor, Victim};
use crate::queue::{Place, Skip};
use crate::state::{Queued, State};

/// A cycle ends early after so many starts, or so many jobs that preempt, to keep one decision small. The next one
/// goes on from the state that it leaves.
const STARTS: usize = 1024;
const PREEMPTORS: usize = 16;

/// A job, or the first task that its record has left, that is to start.
pub struct Start<'a> {
    pub job: &'a Job,
    pub placement: Placement,
    /// Whether a job ahead of it waits.
    pub is_backfilled: bool,
}

pub struct Cycle<'a> {
    state: &'a State,
    now: Time,
    free: Free<'a>,
    planned: Planned,
    promises: Promises<'a>,
    /// How many tasks of each record have been placed. A job that is no array counts as one.
    placed: BTreeMap<JobId, u32>,
    /// A cycle over what will be free soon makes these, and one over what is free now honours them.
    claims: Claims<'a>,
    /// The nodes of the claims that have been passed, and those that are kept for jobs that have lost one.
    withheld: BTreeSet<&'a str>,
    /// The heterogeneous jobs that have found no room.
    misfits: BTreeSet<together::Request<'a>>,
    /// On all nodes together. It is worked out when it is first needed.
    free_cpus: OnceCell<u64>,
    /// Whether a partition lets jobs share CPUs, so that one may start although none is free.
    may_oversubscribe: bool,
    /// Set when the next cycle must see what this one has done before anything more is decided.
    is_cut_short: bool,
    /// In order. Only a cycle over what is free now has any.
    pub starts: Vec<Start<'a>>,
    /// Each job that preempts, with those that make way for it.
    pub preemptions: Vec<(&'a Job, Vec<Victim<'a>>)>,
    /// How many jobs were tried.
    pub depth: u64,
}

/// Whether a job is placed when its turn comes, or after those behind it that are likely to be shorter.
#[derive(Clone, Copy)]
enum Order {
    Priority,
    Shortest,
}

/// Where a job can go, and who must make way for it.
struct Found<'a> {
    placement: Placement,
    victims: Vec<Victim<'a>>,
}

/// Several tasks of one array on one node, with what they have between them.
struct Batch {
    tasks: u32,
    placement: Placement,
}

impl<'a> Cycle<'a> {
    /// Finds the jobs to start.
    pub fn for_now(state: &'a State, now: Time) -> Self {
        let cycle = Self::run(Free::now(state, now), None, Claims::new());
        if cycle.starts.is_empty() {
            return cycle;
        }
        let claims = Self::claims(state, now);
        if claims.is_empty() { cycle } else { Self::run(Free::now(state, now), None, claims) }
    }

    fn claims(state: &'a State, now: Time) -> Claims<'a> {
        if preemption::has_preemptor_waiting(state) { Self::for_soon(state, now).claims } else { Claims::new() }
    }

    /// Finds the nodes to wake and the jobs to preempt, once nothing more can start.
    pub fn for_soon(state: &'a State, now: Time) -> Self {
        Self::run(Free::soon(state, now), None, Claims::new())
    }

    /// Where a job that is not in the queue could start at once, after those that would be ahead of it.
    pub fn place_at_once(state: &State, now: Time, job: &Job) -> Option<Placement> {
        let place = state.place_of(job);
        let mut cycle = Cycle::run(Free::now(state, now), Some(place), Cycle::claims(state, now));
        cycle.honour_claims_before(place);
        if cycle.is_cut_short || cycle.out_of_turn(job).is_some() {
            return None;
        }
        let search = cycle.fitted(Search::of_job(state, job));
        let found = cycle.find(&search, Some(job)).ok()?;
        Some(cycle.with_longest_limit(job, found).placement)
    }

    /// The nodes on which jobs were placed.
    pub fn used_nodes(&self) -> impl Iterator<Item = &'a str> {
        self.free.used_nodes()
    }

    pub fn has_used(&self, node: &str) -> bool {
        self.free.is_used(node)
    }

    /// Whether a job that does not fit was promised a start.
    pub fn has_promised(&self) -> bool {
        !self.promises.is_empty()
    }

    fn run(free: Free<'a>, until: Option<Place>, claims: Claims<'a>) -> Self {
        let Free { state, now, .. } = free;
        let mut cycle = Self {
            state,
            now,
            free,
            planned: Planned::default(),
            promises: Promises::default(),
            placed: BTreeMap::new(),
            claims,
            withheld: BTreeSet::new(),
            misfits: BTreeSet::new(),
            free_cpus: OnceCell::new(),
            may_oversubscribe: state.policy.partitions.iter().any(|partition| partition.oversubscription.is_some()),
            is_cut_short: false,
            starts: Vec::new(),
            preemptions: Vec::new(),
            depth: 0,
        };
        cycle.put_recovering_jobs_first();
        // A look-ahead for shorter jobs would go past `until`.
        let looks_ahead = until.is_none() && cycle.goes_by_length();
        let mut walk = state.queue.walk();
        while !cycle.is_over() {
            walk.skip_groups_while(|group| cycle.is_too_wide(&group.key));
            let next = state.current(&walk).filter(|queued| until.is_none_or(|until| queued.branch.place < until));
            let Some(queued) = next else { break };
            cycle.honour_claims_before(queued.branch.place);
            let order =
                if looks_ahead && cycle.passes_by_length(queued.job) { Order::Shortest } else { Order::Priority };
            let promised = cycle.promises.count();
            walk.advance(cycle.take_turn(&queued, order));
            if looks_ahead && cycle.promises.count() > promised && cycle.only_passers_are_left(&walk) {
                break;
            }
        }
        if looks_ahead && cycle.has_promised() && !cycle.is_over() {
            cycle.honour_all_claims();
            cycle.backfill_shortest_first(None);
        }
        cycle
    }

    fn is_over(&self) -> bool {
        self.is_cut_short || (self.free.is_for_now() && !self.may_oversubscribe && self.free.hosts().next().is_none())
    }

    /// Places the job or promises it a start, and says which jobs behind it need not be tried.
    fn take_turn(&mut self, queued: &Queued<'a>, order: Order) -> Skip {
        let job = queued.job;
        if let Some(skip) = self.out_of_turn(job) {
            return skip;
        }
        if job.spec.component.is_some() {
            return self.take_turn_together(queued);
        }
        let search = self.fitted(Search::of_job(self.state, job));
        let placed = match order {
            Order::Priority => self.place_tasks(job, &search),
            Order::Shortest => self.place_after_shorter(queued, &search),
        };
        let Err(blocked) = placed else { return Skip::Nothing };
        if self.is_owed_a_promise(job, &search, blocked) {
            self.promises.add(job, &search, &self.free);
        }
        self.skip_after(queued, &search, blocked)
    }

    /// Which jobs must wait with this one whatever room there is: for its owner's outputs, or as the site has no
    /// backfill.
    fn out_of_turn(&self, job: &Job) -> Option<Skip> {
        if self.state.policy.backfill == Backfill::Off && self.promises.is_behind(&job.spec.resources) {
            return Some(Skip::Group);
        }
        self.state.stalled_ahead_of(job).map(|_| Skip::Owner)
    }

    /// A job that starts gets the nodes that it would like. One that wakes or preempts gets those that it needs.
    fn fitted<'s>(&self, search: Search<'s>) -> Search<'s> {
        if self.free.is_for_now() { search.compact() } else { search.narrow() }
    }

    /// A job that waits for a limit is promised nothing, so it holds no other back.
    fn is_owed_a_promise(&self, job: &Job, search: &Search<'_>, blocked: Blocked<'_>) -> bool {
        !matches!(blocked, Blocked::Promised)
            && self.promises.is_first_in_line(search, self.now)
            && self.limits(job).is_none_or(|limits| search.limit_in_the_way(&self.free, &limits).is_none())
    }

    fn limits(&self, job: &Job) -> Option<Limits<'a, '_>> {
        Limits::of(self.state, self.now, job, &self.planned)
    }

    /// How many more of the record's tasks this cycle may place.
    fn tasks_left(&self, job: &Job) -> u32 {
        let count = |job: &Job| job.array.as_ref().map_or(1, |part| part.tasks.count());
        let mut tasks = count(job);
        if job.array.is_some() && !self.free.is_for_now() {
            let alike = self.state.ready_siblings(job).filter(|other| other.spec.resources == job.spec.resources);
            tasks += alike.map(count).sum::<u32>();
        }
        tasks.min(self.state.throttle_left(job)).saturating_sub(self.placed.get(&job.id).copied().unwrap_or(0))
    }

    /// Places the record's tasks, until one does not fit.
    fn place_tasks(&mut self, job: &'a Job, search: &Search<'_>) -> Result<(), Blocked<'a>> {
        self.depth += 1;
        let placed = self.place_tasks_left(job, search);
        self.free.restore_set_aside();
        placed
    }

    fn place_tasks_left(&mut self, job: &'a Job, search: &Search<'_>) -> Result<(), Blocked<'a>> {
        let mut left = self.tasks_left(job);
        while left > 0 && !self.is_over() {
            let found = self.find(search, Some(job))?;
            let found = self.with_longest_limit(job, found);
            let batch = self.batch(job, search, &found, left);
            left -= batch.as_ref().map_or(1, |batch| batch.tasks);
            self.commit(job, search, found, batch);
        }
        Ok(())
    }

    /// The tasks that would follow the one that was found to its node, where none of them starts yet. With this a large
    /// array costs one search for each node that it wakes, rather than one for each task.
    fn batch(&self, job: &Job, search: &Search<'_>, found: &Found<'_>, most: u32) -> Option<Batch> {
        let Placement { partition, allocation, shortened_limit } = &found.placement;
        let [one] = &allocation.nodes[..] else { return None };
        let goes_singly = !search.resources.licenses.is_empty() || search.resources.selection.exclusive_topo;
        if most == 1 || self.free.is_for_now() || !found.victims.is_empty() || goes_singly {
            return None;
        }
        let allowance = self.limits(job).map(|limits| limits.allowance(search.resources, partition));
        let allowed = allowance.map_or(u64::MAX, |allowance| allowance.most_jobs_like(&allocation.nodes));
        let host = self.state.hosts.get(&one.node)?;
        let spare = self.promises.spare(host, search.time_limit().after(self.now));
        let (tasks, all) = spare.unwrap_or(self.free.inventory(host)).multiple_of(one, allowed.min(most.into()) as u32);
        let placement =
            Placement { partition: partition.clone(), allocation: vec![all].into(), shortened_limit: *shortened_limit };
        (tasks > 1).then_some(Batch { tasks, placement })
    }

    /// Within the limits of `job`, or without any.
    fn find(&mut self, search: &Search<'_>, job: Option<&Job>) -> Result<Found<'a>, Blocked<'a>> {
        let mut placed = self.place(search, job);
        if placed.is_ok() && !(self.promises.is_empty() && self.withheld.is_empty()) {
            self.promises.settle(&self.free, &self.planned);
            placed = self.place_on_spare(search, job, None);
            if placed.is_err() && search.gone_by.is_some() {
                placed = self.place_on_spare(search, job, search.gone_by);
            }
            placed = placed.map_err(|_| Blocked::Promised);
        }
        match placed {
            Ok(placement) => Ok(Found { placement, victims: Vec::new() }),
            Err(blocked) => self.preempt(search, job).ok_or(blocked),
        }
    }

    /// On all that is free.
    fn place(&self, search: &Search<'_>, job: Option<&Job>) -> Placed<'a> {
        self.free.offer(search, |all| self.place_on(search, job, all))
    }

    /// On what is free and is not kept for a job ahead, or is not expected to be needed before `gone_by`.
    fn place_on_spare(&self, search: &Search<'_>, job: Option<&Job>, gone_by: Option<Time>) -> Placed<'a> {
        let limit = search.time_limit().after(self.now);
        let end = |host: &Host| gone_by.filter(|time| self.promises.can_lend(host, *time)).unwrap_or(limit);
        self.free.offer(search, |all| {
            let spare = Supply {
                hosts: &|wanted| (all.hosts)(wanted),
                inventory: &|host| {
                    let free = (all.inventory)(host).filter(|_| !self.withheld.contains(host.node.name.as_str()))?;
                    Some(self.promises.spare(host, end(host)).unwrap_or(free))
                },
                licenses: &|name| (all.licenses)(name).min(self.promises.spare_licenses(search, name, &self.free)),
                neighbours: &|host| {
                    (all.neighbours)(host).into_iter().chain(self.promises.neighbours(host, end(host))).collect()
                },
            };
            self.place_on(search, job, spare)
        })
    }

    fn place_on<'s>(&'s self, search: &Search<'s>, job: Option<&Job>, supply: Supply<'_, 's>) -> Placed<'a> {
        let limits = job.and_then(|job| self.limits(job));
        if self.free.is_for_now() {
            search.place(supply, limits.as_ref())
        } else {
            power::place_waking_fewest(search, &self.free, supply, limits.as_ref())
        }
    }

    fn preempt(&mut self, search: &Search<'_>, job: Option<&Job>) -> Option<Found<'a>> {
        if self.free.is_for_now() || !preemption::may_preempt(self.state, search.resources, search.qos) {
            return None;
        }
        let reserved = search.reserved_nodes(self.now)?;
        self.promises.settle(&self.free, &self.planned);
        let limits = job.and_then(|job| self.limits(job));
        let end = search.time_limit().after(self.now);
        let preemptor = Preemptor {
            search,
            free: &self.free,
            limits: limits.as_ref(),
            may_use: &|host: &Host| reserved.admits(host) && self.promises.spare(host, end).is_none(),
            licenses: &|name| {
                let free = self.free.licenses_outside(&reserved, name);
                free.min(self.promises.spare_licenses(search, name, &self.free))
            },
        };
        let (placement, victims) = preemptor.place()?;
        Some(Found { placement, victims })
    }

    fn commit(&mut self, job: &'a Job, search: &Search<'_>, found: Found<'a>, batch: Option<Batch>) {
        let Found { placement, victims } = found;
        for victim in &victims {
            self.free.release(victim.job);
            for node in victim.job.nodes() {
                self.promises.refresh(node, &self.free);
            }
        }
        let (tasks, of_all) = batch.as_ref().map_or((1, &placement), |batch| (batch.tasks, &batch.placement));
        let holding = self.free.take(job, of_all);
        if self.may_oversubscribe {
            self.free_cpus.take();
        } else if let Some(free_cpus) = self.free_cpus.get_mut() {
            *free_cpus = free_cpus.saturating_sub(of_all.allocation.cpu_count().into());
        }
        self.promises.charge(&holding, &self.free);
        self.planned.add(self.state, job, &placement.partition, &placement.allocation.nodes, tasks);
        *self.placed.entry(job.id).or_default() += tasks;
        if !victims.is_empty() {
            self.preemptions.push((job, victims));
            self.is_cut_short = self.preemptions.len() >= PREEMPTORS;
        }
        if self.free.is_for_now() {
            self.starts.push(Start { job, placement, is_backfilled: self.has_promised() });
            // Another record of the array may be the next in the queue, which does not show it yet.
            self.is_cut_short = self.starts.len() >= STARTS || self.state.ready_siblings(job).next().is_some();
            return;
        }
        self.add_claim(job, &holding, tasks);
        // Or each later task would try again all the nodes that have a CPU left and too little of something else.
        for (host, _) in &holding.nodes {
            if search.shape.capacity(self.free.inventory(host)).is_none() {
                self.free.set_aside(host);
            }
        }
    }
}
