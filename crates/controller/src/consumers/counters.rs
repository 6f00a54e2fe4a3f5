//! The counters of `sdiag` and of the metrics. None is in the journal, so they start from zero with each term.

use std::time::Duration;

use api::{JobCounts, Series, Statistics};
use model::{Event, Fact, Job, JobChange, JobState};
use scheduler::Decision;

use super::consumer::{Consumer, View};
use crate::compute_links::ComputeLinks;

#[derive(Default)]
pub struct Counters {
    totals: Statistics,
    /// What the staged facts will add.
    staged: JobCounts,
}

impl Counters {
    pub fn totals(&self) -> &Statistics {
        &self.totals
    }

    pub fn count_commit(&mut self, took: Duration) {
        add(&mut self.totals.commits, microseconds(took));
    }

    /// Only a decision that tried to start a job is a scheduling cycle.
    pub fn count_cycle(&mut self, decision: &Decision, took: Duration) {
        if decision.depth == 0 {
            return;
        }
        add(&mut self.totals.planning.microseconds, microseconds(took));
        add(&mut self.totals.planning.depth, decision.depth);
        if decision.backfilling {
            add(&mut self.totals.backfilling.microseconds, microseconds(took));
            add(&mut self.totals.backfilling.depth, decision.depth);
        }
    }
}

impl Consumer for Counters {
    fn observe(&mut self, fact: &Fact, view: View<'_>) {
        let tally = &mut self.staged;
        if let Event::Submitted(job) = &fact.event {
            tally.submitted += task_count(job);
        }
        let Some((job, change)) = view.job_change(fact) else { return };
        match change {
            JobChange::Started(run) => {
                tally.started += 1;
                tally.backfilled += u64::from(run.backfilled);
                add(&mut tally.waits, job.eligible.map_or(0, |eligible| run.clock.started.seconds_since(eligible)));
            }
            JobChange::StepReported(report) if report.result.launch_failure.is_some() => tally.failed_launches += 1,
            JobChange::Ended(ending) if ending.requeue.is_none() => match ending.state {
                // A job whose files may travel has completed only once it is over.
                JobState::Completed if job.spec.options.transfer.is_some() => {}
                JobState::Completed => tally.completed += task_count(job),
                JobState::Cancelled => tally.cancelled += task_count(job),
                _ => tally.failed += task_count(job),
            },
            JobChange::Cleared(_) | JobChange::OutputsMoved(_) if job.succeeds_with_its_outputs() && job.is_over() => {
                tally.completed += 1;
            }
            _ => {}
        }
    }

    fn act(&mut self, _view: View<'_>, _links: &mut ComputeLinks) {
        let committed = std::mem::take(&mut self.staged);
        let jobs = &mut self.totals.jobs;
        jobs.submitted += committed.submitted;
        jobs.started += committed.started;
        jobs.backfilled += committed.backfilled;
        jobs.completed += committed.completed;
        jobs.cancelled += committed.cancelled;
        jobs.failed += committed.failed;
        jobs.failed_launches += committed.failed_launches;
        merge(&mut jobs.waits, &committed.waits);
    }

    fn discard(&mut self) {
        self.staged = JobCounts::default();
    }
}

fn task_count(job: &Job) -> u64 {
    job.array.as_ref().map_or(1, |array| array.tasks.len())
}

fn microseconds(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

/// Bucket `n` counts the values that are at most 4ⁿ and in no bucket before it.
fn add(series: &mut Series, value: u64) {
    let bucket = (u64::BITS - value.saturating_sub(1).leading_zeros()).div_ceil(2) as usize;
    series.buckets.resize(series.buckets.len().max(bucket + 1), 0);
    series.buckets[bucket] += 1;
    series.count += 1;
    series.last = value;
    series.max = series.max.max(value);
    series.total = series.total.saturating_add(value);
}

fn merge(series: &mut Series, later: &Series) {
    if later.count == 0 {
        return;
    }
    series.buckets.resize(series.buckets.len().max(later.buckets.len()), 0);
    for (sum, more) in series.buckets.iter_mut().zip(&later.buckets) {
        *sum += more;
    }
    series.count += later.count;
    series.last = later.last;
    series.max = series.max.max(later.max);
    series.total = series.total.saturating_add(later.total);
}
