//! Makes way for the jobs that cannot start: lays the queue out over the room that is coming free and the nodes that
//! sleep, to find the nodes to wake, and failing that the jobs to preempt.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::job_fact::Change;
use model::{
    Ending, Hold, Job, JobId, JobKind, JobState, Partition, PowerState, PreemptMode, Preemption, Reason, Time,
};

use super::Draft;
use super::course::Course;
use super::plan::{DEPTH, Turn};
use crate::limits::{self, Planned};
use crate::outlook::{Fence, Overlay, Placement, Search, room_of, vacate};
use crate::state::priority::Claimant;
use crate::state::{Host, State, tier};

/// The most jobs that are laid out, and the most for which others are preempted, in one decision.
const PLACEMENTS: usize = 4096;
const PREEMPTORS: usize = 16;
/// How many more lines are searched for those that no limit holds, so that jobs at a limit keep no node asleep for others.
const LIMITED_LINES: usize = 8 * DEPTH;
/// Beyond the time that it takes to stop, for which a preempted job that would be ahead in the queue is kept out of it.
const HEAD_START_SECONDS: u64 = 10;

pub(super) struct Rehearsal<'a> {
    state: &'a State,
    now: Time,
    /// The soonest to be ready first.
    hosts: Vec<&'a Host>,
    rooms: Overlay<'a>,
    planned: Planned,
    licenses: BTreeMap<&'a str, u64>,
    preemptors: usize,
    /// The nodes that waiting jobs were laid out on.
    pub needed: BTreeSet<&'a str>,
    victims: BTreeMap<JobId, Preemption>,
}

/// One job's attempt to find a place.
struct Attempt<'a, 'r> {
    job: &'a Job,
    search: Search<'a>,
    fence: Fence<'a>,
    /// Nodes that are promised to a job ahead.
    promised: &'r Overlay<'a>,
}

impl<'a> Rehearsal<'a> {
    pub fn new(state: &'a State, now: Time) -> Self {
        let (mut rooms, none) = (Overlay::new(), Overlay::new());
        state.active_jobs().filter(|job| is_leaving(job)).for_each(|job| vacate(state, job, &mut rooms, &none));
        let mut rehearsal = Self {
            state,
            now,
            hosts: state.hosts.at_hand(),
            rooms,
            planned: Planned::default(),
            licenses: BTreeMap::new(),
            preemptors: 0,
            needed: BTreeSet::new(),
            victims: BTreeMap::new(),
        };
        let (mut turn, mut left) = (Turn::new(state, now), PLACEMENTS);
        let heads = || state.queue.heads().filter_map(|place| state.job(place.id));
        let further = heads().skip(DEPTH).take(if state.books.digest.has_limits { LIMITED_LINES } else { 0 });
        let further = further.filter(|job| limits::obstacle(state, now, job).is_none()).take(DEPTH);
        for head in heads().take(DEPTH).chain(further) {
            let search = Search::new(state, &head.spec).narrow();
            let Some(fence) = search.fence(now).filter(|_| !turn.is_out_of_turn(head)) else { continue };
            let promised = turn.spare(head);
            let mut attempt = Attempt { job: head, search, fence, promised: &promised };
            let line = state.queue.line(head).filter_map(|place| state.job(place.id));
            for job in line.flat_map(|job| std::iter::repeat_n(job, startable(state, job))).take(left) {
                attempt.job = job;
                if !rehearsal.lay_out(&attempt) {
                    turn.wait(head, &attempt.search);
                    break;
                }
                left -= 1;
            }
        }
        rehearsal
    }

    fn lay_out(&mut self, attempt: &Attempt<'a, '_>) -> bool {
        let (state, licenses) = (self.state, &attempt.job.spec.resources.licenses);
        let taken = |name: &str| self.licenses.get(name).copied().unwrap_or(0);
        if licenses
            .iter()
            .any(|wanted| taken(&wanted.name) + u64::from(wanted.count) > state.licenses_free(&wanted.name))
        {
            return false;
        }
        let mut partitions = attempt.search.open_partitions();
        let found = partitions.find_map(|partition| self.waking_fewest(attempt, partition));
        let found = found
            .or_else(|| attempt.search.open_partitions().find_map(|partition| self.preempting(attempt, partition)));
        let Some(placement) = found else { return false };
        for (share, host) in placement.shares.iter().filter_map(|share| Some((share, state.hosts.get(&share.node)?))) {
            self.rooms.entry(&host.node.name).or_insert_with(|| host.room.clone()).take(share);
            self.needed.insert(&host.node.name);
        }
        licenses.iter().for_each(|wanted| *self.licenses.entry(&wanted.name).or_default() += u64::from(wanted.count));
        self.planned.add(state, attempt.job, &placement);
        true
    }

    /// `freed` lies over the rehearsal's own rooms.
    fn fit(
        &self,
        attempt: &Attempt<'a, '_>,
        partition: &Partition,
        hosts: &[&'a Host],
        freed: &Overlay<'a>,
    ) -> Option<Placement> {
        let room = |host: &'a Host| {
            let name = host.node.name.as_str();
            let is_usable =
                host.node.will_take_work() && attempt.fence.admits(host) && !attempt.promised.contains_key(name);
            is_usable.then(|| freed.get(name).unwrap_or_else(|| room_of(host, &self.rooms)))
        };
        let placement = attempt.search.among(partition, hosts.iter().copied(), room)?;
        limits::breach(self.state, self.now, attempt.job, &placement, &self.planned).is_none().then_some(placement)
    }

    fn is_still_asleep(&self, host: &Host) -> bool {
        matches!(host.node.power.state, PowerState::Asleep | PowerState::PoweringDown)
            && !self.needed.contains(host.node.name.as_str())
    }

    fn waking_fewest(&self, attempt: &Attempt<'a, '_>, partition: &Partition) -> Option<Placement> {
        let woken = |placement: &Placement| {
            let hosts = placement.shares.iter().filter_map(|share| self.state.hosts.get(&share.node));
            hosts.filter(|host| self.is_still_asleep(host)).count()
        };
        let first = self.fit(attempt, partition, &self.hosts, &Overlay::new())?;
        if woken(&first) == 0 {
            return Some(first);
        }
        let mut roomiest = self.hosts.clone();
        roomiest.sort_by_cached_key(|host| {
            (self.is_still_asleep(host), Reverse(room_of(host, &self.rooms).free.cpus.len()))
        });
        let second =
            self.fit(attempt, partition, &roomiest, &Overlay::new()).filter(|second| woken(second) < woken(&first));
        second.or(Some(first))
    }

    /// Those of the lowest class go first, and of them the last to have started, which lose the least.
    fn preempting(&mut self, attempt: &Attempt<'a, '_>, partition: &Partition) -> Option<Placement> {
        let (state, now) = (self.state, self.now);
        if self.preemptors >= PREEMPTORS || !may_preempt(state, attempt.job, partition) {
            return None;
        }
        let is_near = |job: &Job| {
            job.nodes().filter_map(|node| state.hosts.get(node)).any(|host| attempt.search.suits(host, partition))
        };
        let running = state.active_jobs().filter(|job| !is_leaving(job) && !self.victims.contains_key(&job.id));
        let candidates = running.filter_map(|job| Some((job, terms(state, now, attempt.job, partition, job)?)));
        let mut chosen: Vec<(&Job, Preemption)> = candidates.filter(|(job, _)| is_near(job)).collect();
        chosen.sort_by_cached_key(|(job, _)| {
            (state.scale().grade(&job.spec.resources, &Claimant::of(job)).class, Reverse((job.started(), job.id)))
        });
        let without = |jobs: &mut dyn Iterator<Item = &(&Job, Preemption)>, hosts: &[&'a Host]| {
            let mut freed = Overlay::new();
            jobs.for_each(|(job, _)| vacate(state, job, &mut freed, &self.rooms));
            self.fit(attempt, partition, hosts, &freed).map(|placement| (placement, freed))
        };
        without(&mut chosen.iter(), &self.hosts)?;
        let counts: Vec<usize> = (0..chosen.len()).collect();
        chosen.truncate(counts.partition_point(|&count| without(&mut chosen[..count].iter(), &self.hosts).is_none()));
        let (placement, _) = without(&mut chosen.iter(), &self.hosts)?;
        // Those that only came early in the order, and are not in the way, are spared.
        let names: BTreeSet<&str> = placement.shares.iter().map(|share| share.node.as_str()).collect();
        let hosts: Vec<&Host> = names.iter().filter_map(|name| state.hosts.get(name)).collect();
        chosen.retain(|(job, _)| job.nodes().any(|node| names.contains(node)));
        for at in (0..chosen.len().min(DEPTH)).rev() {
            if without(&mut chosen[..at].iter().chain(&chosen[at + 1..]), &hosts).is_some() {
                chosen.remove(at);
            }
        }
        let (placement, freed) = without(&mut chosen.iter(), &hosts)?;
        self.rooms.extend(freed);
        self.victims.extend(chosen.into_iter().map(|(job, preemption)| (job.id, preemption)));
        self.preemptors += 1;
        Some(placement)
    }
}

fn is_leaving(job: &Job) -> bool {
    job.ending.is_some() || job.run.as_ref().is_some_and(|run| run.preemption.is_some())
}

/// How many of the record's tasks could run at once.
fn startable(state: &State, job: &Job) -> usize {
    let Some((part, array)) = job.array.as_ref().zip(state.arrays.get(&job.family())) else { return 1 };
    part.tasks.count().min(part.throttle.map_or(u32::MAX, |most| most.saturating_sub(array.active))) as usize
}

fn gives_way(partition: &Partition) -> bool {
    matches!(partition.preempt_mode, PreemptMode::Requeue | PreemptMode::Cancel)
}

/// Whether the site's rules let the job preempt any other at all.
fn may_preempt(state: &State, job: &Job, partition: &Partition) -> bool {
    state.books.digest.ranks.contains_key(job.spec.qos())
        || state.policy.partitions.iter().any(|other| gives_way(other) && tier(other) < tier(partition))
}

/// How `victim` would be preempted for `job`, if it may be. A tier counts before a QOS, so no two preempt each other.
fn terms(state: &State, now: Time, job: &Job, partition: &Partition, victim: &Job) -> Option<Preemption> {
    let (run, qos) = (victim.run.as_ref()?, state.roster().qos.get(victim.spec.qos()));
    let theirs = state.policy.partition(&run.partition)?;
    let is_listed =
        |qos: &&model::Qos| state.roster().qos.get(job.spec.qos()).is_some_and(|own| own.preempt.contains(&qos.name));
    let by_tier =
        (gives_way(theirs) && tier(theirs) < tier(partition)).then_some((theirs.preempt_mode, theirs.grace_seconds));
    let by_qos = qos
        .filter(is_listed)
        .filter(|_| tier(theirs) <= tier(partition))
        .map(|qos| (qos.preempt_mode, qos.grace_seconds));
    let (mode, grace) = by_tier.or(by_qos).filter(|(mode, _)| *mode != PreemptMode::Off)?;
    let is_exempt = qos.is_some_and(|qos| victim.elapsed(now) < qos.exempt_seconds.into());
    let requeue = mode != PreemptMode::Cancel && victim.spec.kind == JobKind::Batch && victim.spec.requeue();
    (!is_exempt).then_some(Preemption { at: now, deadline: now.plus_seconds(grace.into()), by: job.id, requeue })
}

impl Draft<'_> {
    pub(super) fn make_way(&mut self) {
        let state = self.state;
        let has_rules = !state.books.digest.ranks.is_empty() || state.policy.partitions.iter().any(gives_way);
        let mut heads = state.queue.heads().take(DEPTH).filter_map(|place| state.job(place.id));
        let is_preemptor = |job: &Job| {
            let mut partitions = job.spec.resources.partitions.iter().filter_map(|name| state.policy.partition(name));
            partitions.any(|partition| may_preempt(state, job, partition))
        };
        if state.queue.is_empty() || !(state.hosts.has_dormant() || (has_rules && heads.any(is_preemptor))) {
            return;
        }
        let Rehearsal { needed, victims, .. } = Rehearsal::new(state, self.now);
        let asleep = needed.into_iter().filter_map(|name| state.node(name));
        asleep.filter(|node| node.power.state == PowerState::Asleep).for_each(|node| self.wake(node));
        let last = victims.values().map(|preemption| preemption.deadline).max().unwrap_or(self.now);
        let clear = last.plus_seconds(u64::from(state.policy.kill_grace_seconds) + HEAD_START_SECONDS);
        let class = |job: &Job| state.scale().place(job).class();
        for (job, preemption) in victims.into_iter().filter_map(|(id, preemption)| Some((state.job(id)?, preemption))) {
            let mut course = self.course(job);
            // One that also names a higher partition would take the room back, and be preempted again without end.
            if preemption.requeue && state.job(preemption.by).is_some_and(|by| class(job) >= class(by)) {
                course.record(Change::Deferred(clear));
            }
            course.record(Change::Preempted(preemption));
            if preemption.deadline == preemption.at {
                course.give_way();
            }
        }
    }
}

impl Course<'_, '_> {
    /// For a job that has been told to make way.
    pub(super) fn preempted(&self) -> Option<Ending> {
        let preemption = self.job.run.as_ref()?.preemption?;
        Some(Ending {
            reason: Reason::Preempted,
            detail: Some(format!("it was preempted for job {}", preemption.by).into()),
            requeue: preemption.requeue.then_some(Hold::None),
            ..self.ending(JobState::Preempted)
        })
    }

    pub(super) fn give_way(&mut self) {
        self.preempted().into_iter().for_each(|ending| self.end(ending));
    }
}
