//! The figures of `sdiag` and of the metrics. None is in the journal, so they start from zero with the process.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Instant;

use model::{Fact, Job, JobFact, JobState, NodeState, NodeView, PowerState, fact::Event, job_fact::Change};
use scheduler::Decision;
use wire::{Census, NodeCount, PartitionLoad, Series, Statistics, Tally};

use super::{Engine, now};
use crate::Error;

/// Each is always given, so that an alert can compare it with zero.
const NODE_STATES: [&str; 9] =
    ["idle", "mixed", "allocated", "drained", "unreachable", "down", "powering_down", "asleep", "powering_up"];

impl Engine {
    /// The ledger's commit, timed.
    pub(super) async fn commit(&mut self) -> Result<Result<(), store::Error>, Error> {
        let (began, writes) = (Instant::now(), self.ledger.has_staged());
        let outcome = self.ledger.commit().await?;
        if writes && outcome.is_ok() {
            add(&mut self.counted.commits, microseconds(began));
        }
        Ok(outcome)
    }

    pub(super) fn count_cycle(&mut self, decision: &Decision, began: Instant) {
        if decision.depth == 0 {
            return;
        }
        let (took, Statistics { planning, backfilling, .. }) = (microseconds(began), &mut self.counted);
        for cycles in std::iter::once(planning).chain(decision.backfilling.then_some(backfilling)) {
            add(&mut cycles.microseconds, took);
            add(&mut cycles.depth, decision.depth);
        }
    }

    /// From the state just before the fact. It shows only once it is committed.
    pub(super) fn count_fact(&mut self, fact: &Fact) {
        let tally = &mut self.sequel.tally;
        match &fact.event {
            Some(Event::Submitted(job)) => tally.submitted += tasks(job),
            Some(Event::Job(fact)) => match &fact.change {
                Some(Change::Started(run)) => {
                    tally.started += 1;
                    tally.backfilled += u64::from(run.backfilled);
                    let eligible = self.ledger.state().job(fact.id).and_then(|job| job.eligible);
                    add(&mut tally.waits, eligible.map_or(0, |eligible| run.started.seconds_since(eligible)));
                }
                Some(Change::StepReported(report)) if report.result.launch_failure.is_some() => {
                    tally.failed_launches += 1;
                }
                Some(Change::Ended(ending)) if ending.requeue.is_none() => {
                    let job = self.ledger.state().job(fact.id);
                    let count = match ending.state {
                        JobState::Completed if job.is_some_and(|job| job.spec.transfer.is_some()) => return,
                        JobState::Completed => &mut tally.completed,
                        JobState::Cancelled => &mut tally.cancelled,
                        _ => &mut tally.failed,
                    };
                    *count += job.map_or(0, tasks);
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// From the state just after the fact. A job whose files may travel has completed only once it is over.
    pub(super) fn count_delivery(&mut self, fact: &Fact) {
        let Some(Event::Job(JobFact { id, change: Some(Change::Cleared(_) | Change::Shipped(_)) })) = fact.event else {
            return;
        };
        if self.ledger.state().job(id).is_some_and(|job| job.succeeds_with_its_outputs() && job.is_over()) {
            self.sequel.tally.completed += 1;
        }
    }

    pub(super) fn count_committed(&mut self, more: Tally) {
        let jobs = &mut self.counted.jobs;
        jobs.submitted += more.submitted;
        jobs.started += more.started;
        jobs.backfilled += more.backfilled;
        jobs.completed += more.completed;
        jobs.cancelled += more.cancelled;
        jobs.failed += more.failed;
        jobs.failed_launches += more.failed_launches;
        merge(&mut jobs.waits, &more.waits);
    }

    fn census(&self) -> Census {
        let (state, now) = (self.ledger.state(), now());
        let waiting = state.pending_by_partition().into_iter();
        let mut loads: BTreeMap<&str, PartitionLoad> =
            waiting.map(|(name, pending)| (name, PartitionLoad { pending, ..PartitionLoad::default() })).collect();
        for (job, run) in state.jobs_holding_nodes().filter_map(|job| Some((job, job.run.as_ref()?))) {
            let load = loads.entry(&run.partition).or_default();
            match job.state() {
                JobState::Running => {
                    load.running += 1;
                    load.cpus += u64::from(run.cpu_count());
                    load.hourly_cost = load.hourly_cost.plus(run.rate.unwrap_or_default());
                }
                JobState::Suspended => load.suspended += 1,
                _ => load.completing += 1,
            }
        }
        let mut census = Census {
            partitions: loads.into_iter().map(|(name, load)| PartitionLoad { name: name.into(), ..load }).collect(),
            nodes: NODE_STATES.map(|state| NodeCount { state: state.into(), count: 0, cpus: 0 }).into(),
            longest_wait_seconds: state.waiting_since().map_or(0, |since| now.seconds_since(since)),
            accounts_connected: self.accounts.as_ref().is_some_and(|questions| !questions.is_closed()),
            is_read_only: self.fault.is_some(),
            ..Census::default()
        };
        for node in state.nodes_after("") {
            let word = node_state(&scheduler::node_view_at(state, node, now));
            if let Some(nodes) = census.nodes.iter_mut().find(|nodes| nodes.state == word) {
                nodes.count += 1;
                nodes.cpus += u64::from(node.spec.cpus);
            }
            let price = state.hourly_price(node).filter(|_| node.power.state != PowerState::Asleep);
            census.hourly_cost = census.hourly_cost.plus(price.unwrap_or_default());
        }
        census
    }

    pub(super) fn statistics(&self) -> Statistics {
        let census = self.census();
        Statistics {
            since: self.started_at,
            now: now(),
            pending: census.partitions.iter().map(|load| load.pending).sum(),
            running: census.partitions.iter().map(|load| load.running + load.suspended).sum(),
            census,
            node_backlog: self
                .nodes
                .values()
                .map(|node| (node.outbox.max_capacity() - node.outbox.capacity()) as u64)
                .sum(),
            accounts_backlog: self.ledger.position().saturating_sub(self.ledger.accounted.load(Ordering::Relaxed)),
            threads: tokio::runtime::Handle::current().metrics().num_workers() as u64,
            ..self.counted.clone()
        }
    }
}

fn node_state(NodeView { node, state, .. }: &NodeView) -> &'static str {
    match (node.power.state, state) {
        _ if node.is_down() => "down",
        (PowerState::PoweringDown, _) => "powering_down",
        (PowerState::Asleep, _) => "asleep",
        (PowerState::PoweringUp, _) => "powering_up",
        _ if node.lost.is_some() => "unreachable",
        (_, NodeState::Down) => "down",
        _ if node.reason().is_some() => "drained",
        (_, NodeState::Idle) => "idle",
        (_, NodeState::Mixed) => "mixed",
        (_, NodeState::Allocated) => "allocated",
    }
}

fn tasks(job: &Job) -> u64 {
    job.array.as_ref().map_or(1, |array| array.tasks.len())
}

fn microseconds(since: Instant) -> u64 {
    since.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
}

fn add(series: &mut Series, value: u64) {
    let power = (u64::BITS - value.saturating_sub(1).leading_zeros()).div_ceil(2) as usize;
    series.buckets.resize(series.buckets.len().max(power + 1), 0);
    series.buckets[power] += 1;
    (series.count, series.last) = (series.count + 1, value);
    (series.max, series.total) = (series.max.max(value), series.total.saturating_add(value));
}

fn merge(series: &mut Series, later: &Series) {
    if later.count == 0 {
        return;
    }
    series.buckets.resize(series.buckets.len().max(later.buckets.len()), 0);
    series.buckets.iter_mut().zip(&later.buckets).for_each(|(sum, more)| *sum += more);
    (series.count, series.last) = (series.count + later.count, later.last);
    (series.max, series.total) = (series.max.max(later.max), series.total.saturating_add(later.total));
}
