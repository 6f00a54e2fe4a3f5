//! The figures of `sdiag`. None is in the journal, so they start from zero with the process.

use std::sync::atomic::Ordering;
use std::time::Instant;

use model::{Fact, Job, JobId, JobState, fact::Event, job_fact::Change};
use scheduler::Decision;
use wire::{Series, Statistics, Tally};

use super::{Engine, now};
use crate::Error;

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
                }
                Some(Change::Ended(ending)) if ending.requeue.is_none() => {
                    let count = match ending.state {
                        JobState::Completed => &mut tally.completed,
                        JobState::Cancelled => &mut tally.cancelled,
                        _ => &mut tally.failed,
                    };
                    *count += self.ledger.state().job(fact.id).map_or(0, tasks);
                }
                _ => {}
            },
            _ => {}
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
    }

    pub(super) fn statistics(&self) -> Statistics {
        let (mut pending, mut running) = (0, 0);
        for job in self.ledger.state().jobs_after(JobId(0)) {
            pending += if job.is_pending() { tasks(job) } else { 0 };
            running += u64::from(job.is_running());
        }
        Statistics {
            since: self.started_at,
            now: now(),
            pending,
            running,
            node_backlog: self
                .nodes
                .values()
                .map(|node| (node.outbox.max_capacity() - node.outbox.capacity()) as u64)
                .sum(),
            accounts_backlog: self.ledger.position().saturating_sub(self.ledger.accounted.load(Ordering::Relaxed)),
            threads: tokio::runtime::Handle::current().metrics().num_workers() as u64,
            ..self.counted
        }
    }
}

fn tasks(job: &Job) -> u64 {
    job.array.as_ref().map_or(1, |array| array.tasks.len())
}

fn microseconds(since: Instant) -> u64 {
    since.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
}

fn add(series: &mut Series, value: u64) {
    let Series { count, max, total, .. } = *series;
    *series = Series { count: count + 1, last: value, max: max.max(value), total: total.saturating_add(value) };
}
