//! What the limits leave for one job in one partition, and whether an allocation stays within that.

use std::collections::{BTreeMap, BTreeSet};

use model::{Job, LimitKind, Money, NodeAllocation, Resources, Time, TimeLimit, Tres};

use super::{Binding, Breach, bindings};
use crate::accounting::{Payer, Scope, minutes_used};
use crate::state::State;
use crate::tres::{self, NODE};

/// What a job with no time limit counts as: against minutes a year, and against a month's budget the longest month.
const ENDLESS_SECONDS: u64 = 365 * 86_400;
const MONTH_SECONDS: u64 = 31 * 86_400;

/// What the jobs that a planning cycle has placed will use. The state does not show them yet.
#[derive(Clone, Default)]
pub struct Planned(BTreeMap<Scope, PlannedUse>);

#[derive(Clone, Default)]
struct PlannedUse {
    jobs: u64,
    amounts: Tres,
    nodes: BTreeSet<String>,
    run_minutes: BTreeMap<String, u64>,
    cost: Money,
}

impl Planned {
    /// Counts so many tasks of the job, each of which has that allocation.
    pub fn add(&mut self, state: &State, job: &Job, partition: &str, allocation: &[NodeAllocation], tasks: u32) {
        if !state.accounting.summary.has_limits {
            return;
        }
        let resources = &job.spec.resources;
        let amounts = tres::of(allocation, &resources.licenses);
        // If it starts with less, the next cycle sees that.
        let time_limit = job.time_limit();
        let cost = most_cost(state, time_limit, allocation);
        for scope in state.accounting.scopes(&state.policy, &Payer::of(job), partition) {
            let planned = self.0.entry(scope).or_default();
            planned.jobs += u64::from(tasks);
            for _ in 0..tasks {
                planned.amounts.add(&amounts);
            }
            planned.nodes.extend(allocation.iter().map(|on_node| on_node.node.clone()));
            planned.cost = planned.cost.plus(Money(cost.0.saturating_mul(tasks.into())));
            for (tres, count) in amounts.iter() {
                let sum = planned.run_minutes.entry(tres.to_owned()).or_default();
                let each = minutes(count, time_limit.seconds().unwrap_or(ENDLESS_SECONDS));
                *sum = sum.saturating_add(each.saturating_mul(tasks.into()));
            }
        }
    }
}

fn minutes(count: u64, seconds: u64) -> u64 {
    count.saturating_mul(seconds).div_ceil(60)
}

fn most_cost(state: &State, time_limit: TimeLimit, allocation: &[NodeAllocation]) -> Money {
    let seconds = time_limit.seconds().unwrap_or(MONTH_SECONDS);
    state.known_rate(allocation).unwrap_or_default().over(seconds.saturating_mul(1000))
}

/// Whether the limit is on what several jobs have at once.
fn is_on_group_tres(kind: LimitKind) -> bool {
    matches!(kind, LimitKind::GrpTres | LimitKind::MaxTresPerUser | LimitKind::MaxTresPerAccount)
}

/// The limits of one payer.
pub struct Limits<'a, 'p> {
    state: &'a State,
    now: Time,
    payer: Payer,
    /// None to judge a job as if no other ran.
    planned: Option<&'p Planned>,
}

impl<'a, 'p> Limits<'a, 'p> {
    /// None where the site has set no limit.
    pub fn of(state: &'a State, now: Time, job: &Job, planned: &'p Planned) -> Option<Self> {
        let has_limits = state.accounting.summary.has_limits;
        has_limits.then(|| Self { state, now, payer: Payer::of(job), planned: Some(planned) })
    }

    /// As if no other job ran, or ever had.
    pub fn alone(&self) -> Self {
        Self { planned: None, payer: self.payer.clone(), ..*self }
    }

    pub fn allowance<'r>(&self, resources: &'r Resources, partition: &str) -> Allowance<'a, 'r>
    where
        'a: 'r,
        'p: 'r,
    {
        let bounds = bindings(self.state, &self.payer, partition).into_iter().map(|binding| self.bound(binding));
        Allowance { state: self.state, resources, bounds: bounds.collect() }
    }

    fn bound<'r>(&self, binding: Binding<'a>) -> Bound<'a, 'r>
    where
        'a: 'r,
        'p: 'r,
    {
        let Some(planned) = self.planned else { return Bound { binding, used: 0, nodes: BTreeSet::new() } };
        let planned = planned.0.get(&binding.scope);
        if is_on_group_tres(binding.limit.kind) && binding.limit.tres.as_deref().unwrap_or_default() == NODE {
            let mut nodes: BTreeSet<&str> = self.state.running_in(binding.scope).flat_map(Job::nodes).collect();
            nodes.extend(planned.into_iter().flat_map(|planned| &planned.nodes).map(String::as_str));
            return Bound { binding, used: nodes.len() as u64, nodes };
        }
        let used = self.used(binding, planned.unwrap_or(&PlannedUse::default()));
        Bound { binding, used, nodes: BTreeSet::new() }
    }

    fn used(&self, Binding { limit, scope, .. }: Binding<'a>, planned: &PlannedUse) -> u64 {
        let counter = self.state.counters.get(scope);
        let tres = limit.tres.as_deref().unwrap_or_default();
        match limit.kind {
            LimitKind::GrpJobs | LimitKind::MaxJobs | LimitKind::MaxJobsPerAccount => {
                counter.map_or(0, |counter| counter.running.len() as u64) + planned.jobs
            }
            kind if is_on_group_tres(kind) => {
                counter.map_or(0, |counter| counter.amounts.get(tres)).saturating_add(planned.amounts.get(tres))
            }
            LimitKind::GrpTresMins | LimitKind::GrpWall => {
                minutes_used(self.state.accounting.summary.used.get(&scope), limit).unwrap_or(0)
            }
            LimitKind::GrpTresRunMins => {
                let left = |job| minutes(tres::of_job(job).get(tres), self.seconds_left(job, ENDLESS_SECONDS));
                let planned = planned.run_minutes.get(tres).copied().unwrap_or(0);
                self.state.running_in(scope).map(left).fold(planned, u64::saturating_add)
            }
            LimitKind::Budget => self.committed(scope).plus(planned.cost).0,
            _ => 0,
        }
    }

    fn seconds_left(&self, job: &Job, endless: u64) -> u64 {
        job.time_limit().seconds().map_or(endless, |limit| limit.saturating_sub(job.elapsed(self.now)))
    }

    /// Spent this month, and the most that the running jobs can still cost.
    fn committed(&self, scope: Scope) -> Money {
        let accounting = &self.state.accounting;
        let mut committed = accounting.spent.get(&scope).copied().unwrap_or_default();
        for job in self.state.running_in(scope) {
            let uncounted_ms = if job.is_suspended() { 0 } else { accounting.uncounted_ms(job, self.now).max(0) };
            let left_ms = match job.runs_out() {
                Time::NEVER => self.seconds_left(job, MONTH_SECONDS).saturating_mul(1000),
                end => end.since(self.now).as_millis() as u64,
            };
            let rate = job.run().and_then(|run| run.rate).unwrap_or_default();
            committed = committed.plus(rate.over(uncounted_ms.unsigned_abs().saturating_add(left_ms)));
        }
        committed
    }
}

/// One limit, and how much of it other jobs use.
struct Bound<'a, 'r> {
    binding: Binding<'a>,
    used: u64,
    /// For a limit on a group's nodes, those that it has. A node that two of its jobs share counts once.
    nodes: BTreeSet<&'r str>,
}

impl Bound<'_, '_> {
    fn counts_nodes(&self) -> bool {
        is_on_group_tres(self.binding.limit.kind) && self.binding.limit.tres.as_deref().unwrap_or_default() == NODE
    }

    fn is_minimum(&self) -> bool {
        self.binding.limit.kind == LimitKind::MinTresPerJob
    }

    /// Whether it is a maximum of which a job uses the sum of what it uses on each node.
    fn sums_nodes(&self) -> bool {
        let kind = self.binding.limit.kind;
        is_on_group_tres(kind) || kind == LimitKind::MaxTresPerJob || self.is_rounded()
    }

    /// Whether what each node uses of it, rounded, may come to more than what the job uses.
    fn is_rounded(&self) -> bool {
        matches!(self.binding.limit.kind, LimitKind::GrpTresRunMins | LimitKind::MaxTresMinsPerJob | LimitKind::Budget)
    }

    /// Whether each further job on the same nodes leaves less of it.
    fn sums_jobs(&self) -> bool {
        use LimitKind::{Budget, GrpJobs, GrpTresRunMins, MaxJobs, MaxJobsPerAccount};
        let kind = self.binding.limit.kind;
        matches!(kind, GrpJobs | MaxJobs | MaxJobsPerAccount | GrpTresRunMins | Budget)
            || (is_on_group_tres(kind) && !self.counts_nodes())
    }

    fn left(&self) -> u64 {
        self.binding.limit.value.saturating_sub(self.used)
    }

    fn is_passed_by(&self, asked: u64) -> bool {
        let limit = self.binding.limit;
        match limit.kind {
            LimitKind::MinTresPerJob => asked < limit.value,
            LimitKind::MaxWall => asked > limit.value.saturating_mul(60),
            _ => asked > self.left(),
        }
    }
}

pub struct Allowance<'a, 'r> {
    state: &'a State,
    resources: &'r Resources,
    bounds: Vec<Bound<'a, 'r>>,
}

impl<'a> Allowance<'a, '_> {
    /// The first limit that the job would pass with this allocation, and that limit's number for [`Self::strains`].
    pub fn breach(&self, allocation: &[NodeAllocation]) -> Option<(Breach<'a>, usize)> {
        let amounts = tres::of(allocation, &self.resources.licenses);
        self.bounds.iter().enumerate().find_map(|(number, bound)| {
            let asked = self.asked(bound, allocation, &amounts);
            bound.is_passed_by(asked).then_some((Breach { binding: bound.binding, used: bound.used, asked }, number))
        })
    }

    /// Whether a job that has at least so much passes a limit wherever it runs.
    pub fn rules_out(&self, least: &Tres) -> bool {
        self.is_exceeded(&[], least)
    }

    /// Whether a job that has this on one node passes a limit whatever else it has.
    pub fn rules_out_on_node(&self, on_node: &NodeAllocation) -> bool {
        let allocation = std::slice::from_ref(on_node);
        self.is_exceeded(allocation, &tres::of(allocation, &self.resources.licenses))
    }

    /// Whether the node would be one more than a group may have.
    pub fn rules_out_node(&self, name: &str) -> bool {
        self.bounds.iter().any(|bound| bound.counts_nodes() && bound.left() == 0 && !bound.nodes.contains(name))
    }

    fn is_exceeded(&self, allocation: &[NodeAllocation], amounts: &Tres) -> bool {
        let mut maxima = self.bounds.iter().filter(|bound| !bound.is_minimum());
        maxima.any(|bound| bound.is_passed_by(self.asked(bound, allocation, amounts)))
    }

    /// The most of a resource that the job may have on a node, if what it may have in all goes to `nodes` alike.
    pub fn most_per_node(&self, tres: &str, nodes: u64) -> Option<u64> {
        let bounds = self.bounds.iter().filter(|bound| bound.binding.limit.tres.as_deref().unwrap_or_default() == tres);
        let caps = bounds.filter_map(|bound| match bound.binding.limit.kind {
            LimitKind::MaxTresPerNode => Some(bound.left()),
            kind if kind == LimitKind::MaxTresPerJob || is_on_group_tres(kind) => Some(bound.left() / nodes),
            _ => None,
        });
        caps.min()
    }

    /// For each limit, the part of what is left of it that the allocation would use. Below zero for a minimum.
    pub fn strains(&self, on_node: &NodeAllocation) -> Vec<f64> {
        let allocation = std::slice::from_ref(on_node);
        let amounts = tres::of(allocation, &[]);
        let strain = |bound: &Bound<'_, '_>| {
            let part = self.asked(bound, allocation, &amounts) as f64 / bound.left().max(1) as f64;
            if bound.is_minimum() { -part } else { part }
        };
        self.bounds.iter().map(strain).collect()
    }

    /// How many jobs may each have as much as this allocation, which passes no limit, on its nodes.
    pub fn most_jobs_like(&self, allocation: &[NodeAllocation]) -> u64 {
        let amounts = tres::of(allocation, &self.resources.licenses);
        let bounds = self.bounds.iter().filter(|bound| bound.sums_jobs());
        let counts = bounds.filter_map(|bound| bound.left().checked_div(self.asked(bound, allocation, &amounts)));
        counts.min().unwrap_or(u64::MAX)
    }

    /// What the job's nodes must have between them, for each minimum.
    pub fn minima(&self) -> Vec<u64> {
        let licenses = tres::of(&[], &self.resources.licenses);
        let bounds = self.bounds.iter().filter(|bound| bound.is_minimum());
        bounds.map(|bound| bound.binding.limit.value.saturating_sub(self.asked(bound, &[], &licenses))).collect()
    }

    /// What one node gives towards each of [`Self::minima`].
    pub fn towards_minima(&self, on_node: &NodeAllocation) -> Vec<u64> {
        let allocation = std::slice::from_ref(on_node);
        let amounts = tres::of(allocation, &[]);
        let bounds = self.bounds.iter().filter(|bound| bound.is_minimum());
        bounds.map(|bound| self.asked(bound, allocation, &amounts)).collect()
    }

    /// What the job's nodes may have between them, for each maximum on a sum.
    pub fn maxima_left(&self) -> Vec<u64> {
        self.bounds.iter().filter(|bound| bound.sums_nodes()).map(Bound::left).collect()
    }

    /// The least that one node uses of each of [`Self::maxima_left`].
    pub fn towards_maxima(&self, on_node: &NodeAllocation) -> Vec<u64> {
        let allocation = std::slice::from_ref(on_node);
        let amounts = tres::of(allocation, &[]);
        let bounds = self.bounds.iter().filter(|bound| bound.sums_nodes());
        bounds.map(|bound| self.asked(bound, allocation, &amounts).saturating_sub(bound.is_rounded().into())).collect()
    }

    /// In the limit's own unit, but in seconds for MaxWall. With no allocation, the least that `amounts` could count
    /// as.
    fn asked(&self, bound: &Bound<'_, '_>, allocation: &[NodeAllocation], amounts: &Tres) -> u64 {
        let limit = bound.binding.limit;
        let count = amounts.get(limit.tres.as_deref().unwrap_or_default());
        match limit.kind {
            _ if bound.counts_nodes() && allocation.is_empty() => count.saturating_sub(bound.used),
            _ if bound.counts_nodes() => {
                allocation.iter().filter(|on_node| !bound.nodes.contains(on_node.node.as_str())).count() as u64
            }
            LimitKind::GrpJobs | LimitKind::MaxJobs | LimitKind::MaxJobsPerAccount | LimitKind::GrpWall => 1,
            LimitKind::GrpTres
            | LimitKind::MaxTresPerUser
            | LimitKind::MaxTresPerAccount
            | LimitKind::MaxTresPerJob
            | LimitKind::MinTresPerJob => count,
            LimitKind::GrpTresMins => count.min(1),
            LimitKind::GrpTresRunMins | LimitKind::MaxTresMinsPerJob => {
                minutes(count, self.resources.least_time().seconds().unwrap_or(ENDLESS_SECONDS))
            }
            LimitKind::MaxTresPerNode => allocation
                .chunks(1)
                .map(|one| tres::of(one, &[]).get(limit.tres.as_deref().unwrap_or_default()))
                .max()
                .unwrap_or(0),
            LimitKind::MaxWall => self.resources.least_time().seconds().unwrap_or(u64::MAX),
            LimitKind::Budget => most_cost(self.state, self.resources.least_time(), allocation).0,
            LimitKind::GrpSubmitJobs | LimitKind::MaxSubmitJobs | LimitKind::MaxSubmitJobsPerAccount => 0,
            LimitKind::GrpJobsAccrue | LimitKind::MaxJobsAccrue | LimitKind::MaxJobsAccruePerAccount => 0,
        }
    }
}
