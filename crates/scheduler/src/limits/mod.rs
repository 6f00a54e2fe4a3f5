//! The limits of associations and QOS.
//!
//! Of two limits of one kind, the partition's QOS comes before the job's, and that before the association's, as in
//! Slurm. But a Grp limit of an association always holds, so no QOS lets an account pass what it was given.

mod words;

use std::collections::{BTreeMap, BTreeSet};

use model::{AssociationKey, Job, Limit, LimitKind, Money, Qos, QosFlag, Share, Time, TimeLimit};

use crate::outlook::{Overlay, Placement, Search};
use crate::state::State;
use crate::state::books::minutes_used;
use crate::state::tally::{Payer, Pot, counted_partition};
use crate::tres::{Amounts, NODE};

/// What a job with no time limit counts as: against minutes a year, and against a month's budget the longest month.
const ENDLESS_SECONDS: u64 = 365 * 86_400;
const MONTH_SECONDS: u64 = 31 * 86_400;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Qos(&'a Qos),
    Association(&'a AssociationKey),
}

/// A limit that holds for a job, with the jobs that it counts together.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub limit: &'a Limit,
    pub source: Source<'a>,
    pub pot: Pot,
}

/// In the limit's own unit, but in seconds for MaxWall.
#[derive(Clone, Copy)]
pub struct Breach<'a> {
    pub binding: Binding<'a>,
    pub used: u64,
    pub asked: u64,
}

/// What jobs that have not started yet are taken to have, in a rehearsal.
#[derive(Default)]
pub struct Planned(BTreeMap<Pot, (u64, Amounts, Money)>);

impl Planned {
    pub fn add(&mut self, state: &State, job: &Job, placement: &Placement) {
        let amounts = Amounts::of(&placement.shares, &job.spec.resources.licenses);
        for pot in state.books.pots(&state.policy, &Payer::of(job), &placement.partition) {
            let (jobs, sum, money) = self.0.entry(pot).or_default();
            (*jobs, *money) = (*jobs + 1, money.plus(most_cost(state, job, &placement.shares)));
            sum.shift(&amounts, true);
        }
    }
}

fn is_per_job(kind: LimitKind) -> bool {
    use LimitKind::{MaxTresMinsPerJob, MaxTresPerJob, MaxTresPerNode, MaxWall, MinTresPerJob};
    matches!(kind, MaxTresPerJob | MaxTresPerNode | MaxTresMinsPerJob | MaxWall | MinTresPerJob)
}

fn is_on_submissions(kind: LimitKind) -> bool {
    matches!(kind, LimitKind::GrpSubmitJobs | LimitKind::MaxSubmitJobs | LimitKind::MaxSubmitJobsPerAccount)
}

/// Those about one job alone come first, as no wait mends them.
pub fn bindings<'a>(state: &'a State, payer: &Payer, partition: &str) -> Vec<Binding<'a>> {
    let (books, mut all) = (&state.books, Vec::<Binding<'a>>::new());
    if !books.digest.has_limits {
        return all;
    }
    let is_set = |all: &[Binding<'_>], limit: &Limit| {
        all.iter().any(|first| (first.limit.kind, &first.limit.tres) == (limit.kind, &limit.tres))
    };
    for qos in books.qos_of(&state.policy, payer, partition) {
        for limit in &qos.limits {
            let pot = match limit.kind {
                LimitKind::MaxJobs | LimitKind::MaxSubmitJobs | LimitKind::MaxTresPerUser => {
                    Pot::QosUser(qos.id, payer.uid)
                }
                LimitKind::MaxJobsPerAccount | LimitKind::MaxSubmitJobsPerAccount | LimitKind::MaxTresPerAccount => {
                    Pot::QosAccount(qos.id, books.account_id(payer))
                }
                _ => Pot::Qos(qos.id),
            };
            if !is_set(&all, limit) {
                all.push(Binding { limit, source: Source::Qos(qos), pot });
            }
        }
    }
    // No association has the id 0, so a user who is not enrolled yet has no jobs.
    let own = Pot::Association(books.home(payer).filter(|home| home.key.user.is_some()).map_or(0, |home| home.id));
    for association in books.lineage(payer) {
        let source = Source::Association(&association.key);
        for limit in &association.limits {
            if !limit.kind.is_inherited() {
                all.push(Binding { limit, source, pot: Pot::Association(association.id) });
            } else if !is_set(&all, limit) {
                all.push(Binding { limit, source, pot: own });
            }
        }
    }
    all.sort_by_key(|binding| !is_per_job(binding.limit.kind));
    all
}

fn most_cost(state: &State, job: &Job, shares: &[Share]) -> Money {
    let seconds = job.time_limit().seconds().unwrap_or(MONTH_SECONDS);
    state.known_rate(shares).unwrap_or_default().over(seconds.saturating_mul(1000))
}

/// A job, placed somewhere, beside the limits.
struct Trial<'a, 't> {
    state: &'a State,
    now: Time,
    job: &'t Job,
    shares: &'t [Share],
    amounts: Amounts,
    planned: &'t Planned,
}

impl<'a> Trial<'a, '_> {
    fn running(&self, pot: Pot) -> impl Iterator<Item = &'a Job> + use<'a> {
        let state = self.state;
        state.tallies.get(pot).into_iter().flat_map(|tally| &tally.running).filter_map(|id| state.job(*id))
    }

    fn seconds_left(&self, job: &Job, endless: u64) -> u64 {
        job.time_limit().seconds().map_or(endless, |limit| limit.saturating_sub(job.elapsed(self.now)))
    }

    /// Spent this month, and the most that the running jobs can still cost.
    fn committed(&self, pot: Pot) -> Money {
        let books = &self.state.books;
        self.running(pot).fold(books.spent.get(&pot).copied().unwrap_or_default(), |sum, job| {
            let uncounted =
                if job.is_suspended() { 0 } else { books.uncounted_ms(job, self.now).max(0).unsigned_abs() };
            let left = match job.runs_out() {
                Time::NEVER => self.seconds_left(job, MONTH_SECONDS).saturating_mul(1000),
                end => end.since(self.now).as_millis() as u64,
            };
            sum.plus(job.run.as_ref().and_then(|run| run.rate).unwrap_or_default().over(uncounted.saturating_add(left)))
        })
    }

    fn judge(&self, binding: Binding<'a>) -> Option<Breach<'a>> {
        let Binding { limit, pot, .. } = binding;
        let (tally, planned, tres) = (self.state.tallies.get(pot), self.planned.0.get(&pot), limit.tres());
        let (count, seconds) = (self.amounts.get(tres), self.job.time_limit().seconds());
        let minutes = |count: u64, seconds: u64| count.saturating_mul(seconds).div_ceil(60);
        let (used, asked) = match limit.kind {
            LimitKind::GrpJobs | LimitKind::MaxJobs | LimitKind::MaxJobsPerAccount => {
                (tally.map_or(0, |tally| tally.running.len() as u64) + planned.map_or(0, |planned| planned.0), 1)
            }
            LimitKind::GrpTres | LimitKind::MaxTresPerUser | LimitKind::MaxTresPerAccount => {
                let planned = planned.map_or(0, |planned| planned.1.get(tres));
                if tres == NODE {
                    // A node that two of the jobs share counts once.
                    let nodes: BTreeSet<&str> = self.running(pot).flat_map(Job::nodes).collect();
                    let new = self.shares.iter().filter(|share| !nodes.contains(share.node.as_str()));
                    (nodes.len() as u64 + planned, new.count() as u64)
                } else {
                    (tally.map_or(0, |tally| tally.amounts.get(tres)).saturating_add(planned), count)
                }
            }
            LimitKind::GrpTresMins | LimitKind::GrpWall => {
                let used = minutes_used(self.state.books.digest.used.get(&pot), limit)?;
                (used, u64::from(limit.kind == LimitKind::GrpWall || count > 0))
            }
            LimitKind::GrpTresRunMins => {
                let each = self
                    .running(pot)
                    .map(|job| minutes(Amounts::of_job(job).get(tres), self.seconds_left(job, ENDLESS_SECONDS)));
                (each.fold(0, u64::saturating_add), minutes(count, seconds.unwrap_or(ENDLESS_SECONDS)))
            }
            LimitKind::MaxTresPerJob => (0, count),
            LimitKind::MaxTresPerNode => (0, self.shares.chunks(1).map(|one| Amounts::of(one, &[]).get(tres)).max()?),
            LimitKind::MaxTresMinsPerJob => (0, minutes(count, seconds.unwrap_or(ENDLESS_SECONDS))),
            LimitKind::MaxWall => {
                let asked = seconds.unwrap_or(u64::MAX);
                return (asked > limit.value.saturating_mul(60)).then_some(Breach { binding, used: 0, asked });
            }
            LimitKind::MinTresPerJob => {
                return (count < limit.value).then_some(Breach { binding, used: 0, asked: count });
            }
            LimitKind::Budget => {
                let used = self.committed(pot).plus(planned.map_or(Money(0), |planned| planned.2));
                (used.0, most_cost(self.state, self.job, self.shares).0)
            }
            LimitKind::GrpSubmitJobs | LimitKind::MaxSubmitJobs | LimitKind::MaxSubmitJobsPerAccount => return None,
        };
        (asked > 0 && used.saturating_add(asked) > limit.value).then_some(Breach { binding, used, asked })
    }
}

/// The first limit that the job would pass by starting so.
pub fn breach<'a>(
    state: &'a State,
    now: Time,
    job: &Job,
    placement: &Placement,
    planned: &Planned,
) -> Option<Breach<'a>> {
    if !state.books.digest.has_limits {
        return None;
    }
    let (shares, all) = (&placement.shares, bindings(state, &Payer::of(job), &placement.partition));
    let trial = Trial { state, now, job, shares, amounts: Amounts::of(shares, &job.spec.resources.licenses), planned };
    all.into_iter().find_map(|binding| trial.judge(binding))
}

/// Where the job can start now, within its limits: on fewer nodes than it would like, if need be.
pub fn place(state: &State, now: Time, job: &Job, overlay: &Overlay<'_>) -> Option<Placement> {
    let (search, planned) = (Search::new(state, &job.spec), Planned::default());
    let accept = |placement: &Placement| breach(state, now, job, placement, &planned).is_none();
    let may_shrink = search.demand.wide && state.books.digest.has_limits;
    search.now(now, overlay, accept).or_else(|| may_shrink.then(|| search.narrow().now(now, overlay, accept))?)
}

/// The limit that would keep the job waiting even if there were room for it.
pub fn obstacle<'a>(state: &'a State, now: Time, job: &Job) -> Option<Breach<'a>> {
    if !state.books.digest.has_limits {
        return None;
    }
    let (search, planned) = (Search::new(state, &job.spec).narrow(), Planned::default());
    let mut first = None;
    for partition in search.open_partitions() {
        let free = search.now(now, &Overlay::new(), |placement| placement.partition == partition.name);
        let Some(placement) = free.or_else(|| search.on_empty(partition, |_| true)) else { continue };
        first = first.or(Some(breach(state, now, job, &placement, &planned)?));
    }
    first
}

/// The limit that no wait will get the job past. How the free room happens to lie now does not decide that.
pub fn lasting_obstacle<'a>(state: &'a State, now: Time, job: &Job) -> Option<Breach<'a>> {
    let (search, planned) = (Search::new(state, &job.spec).narrow(), Planned::default());
    let is_barred =
        |placement: Placement| breach(state, now, job, &placement, &planned).is_some_and(|breach| breach.is_lasting());
    let mut alone = search.open_partitions().filter_map(|partition| search.on_empty(partition, |_| true));
    obstacle(state, now, job).filter(|breach| breach.is_lasting() && alone.all(is_barred))
}

/// The jobs that one command has brought under limits on submissions so far, which the state does not show yet.
#[derive(Default)]
pub struct Arrivals(BTreeMap<Pot, u64>);

impl Arrivals {
    /// Counts the job, unless it would pass such a limit in any of its partitions. `own` count it already.
    pub fn admit<'a>(&mut self, state: &'a State, job: &Job, own: &[Pot]) -> Result<(), Breach<'a>> {
        let (payer, asked) = (Payer::of(job), job.array.as_ref().map_or(1, |part| part.tasks.len()));
        let all = job.spec.resources.partitions.iter().flat_map(|partition| bindings(state, &payer, partition));
        for binding in all.filter(|binding| is_on_submissions(binding.limit.kind) && !own.contains(&binding.pot)) {
            let arrived = self.0.get(&binding.pot).copied().unwrap_or(0);
            let used = state.tallies.get(binding.pot).map_or(0, |tally| tally.submitted) + arrived;
            if used + asked > binding.limit.value {
                return Err(Breach { binding, used, asked });
            }
        }
        let pots = state.books.pots(&state.policy, &payer, counted_partition(job));
        pots.into_iter().filter(|pot| !own.contains(pot)).for_each(|pot| *self.0.entry(pot).or_default() += asked);
        Ok(())
    }
}

/// The longest time limit that its limits allow a job that names none.
pub fn longest(state: &State, payer: &Payer, search: &Search<'_>) -> TimeLimit {
    let Some(partition) = search.partitions().next() else { return TimeLimit::UNLIMITED };
    let seconds = bindings(state, payer, &partition.name).into_iter().filter_map(|Binding { limit, .. }| {
        let seconds = limit.value.saturating_mul(60);
        match limit.kind {
            LimitKind::MaxWall | LimitKind::GrpWall => Some(seconds),
            LimitKind::MaxTresMinsPerJob => {
                let amounts = Amounts::of(&search.on_empty(partition, |_| true)?.shares, &search.resources.licenses);
                Some(limit.value.checked_div(amounts.get(limit.tres()))?.saturating_mul(60))
            }
            _ => None,
        }
    });
    let seconds = seconds.filter(|seconds| (1..=model::limits::TIME_LIMIT_SECONDS).contains(seconds));
    seconds.min().map_or(TimeLimit::UNLIMITED, TimeLimit::from_seconds)
}

/// The limit on what has been used that a running job has reached.
pub fn exhausted<'a>(state: &'a State, job: &Job) -> Option<Breach<'a>> {
    bindings(state, &Payer::of(job), &job.run.as_ref()?.partition).into_iter().find_map(|binding| {
        let used = minutes_used(state.books.digest.used.get(&binding.pot), binding.limit)?;
        let uses = binding.limit.tres.as_ref().is_none_or(|tres| Amounts::of_job(job).get(tres) > 0);
        (uses && used >= binding.limit.value).then_some(Breach { binding, used, asked: 0 })
    })
}

impl Breach<'_> {
    /// Whether the job would pass the limit even if no other ran.
    pub fn is_lasting(&self) -> bool {
        let limit = self.binding.limit;
        is_per_job(limit.kind) || (self.asked > limit.value && limit.kind != LimitKind::GrpWall)
    }

    /// Whether such a job is refused, rather than left to wait for the limit to be raised.
    pub fn denies(&self, state: &State, job: &Job) -> bool {
        let all = state.books.qos_of(&state.policy, &Payer::of(job), counted_partition(job));
        all.iter().any(|qos| qos.has(QosFlag::DenyOnLimit))
    }
}
