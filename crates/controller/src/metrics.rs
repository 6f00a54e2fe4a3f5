//! The controller's answer to Prometheus: the figures of `sdiag`, or from a standby, only that it stands by.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use api::{PartitionLoad, Series, Statistics};
use model::Money;
use tokio::sync::{mpsc, oneshot};
use transport::metrics::Page;

use crate::input::Input;

/// Of the present term, or of the last, which nobody reads any more.
static INBOX: Mutex<Option<mpsc::Sender<Input>>> = Mutex::new(None);

pub(crate) fn connect(inbox: &mpsc::Sender<Input>) {
    *INBOX.lock().unwrap_or_else(PoisonError::into_inner) = Some(inbox.clone());
}

async fn ask() -> Option<Statistics> {
    let inbox = INBOX.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
    let (question, answer) = oneshot::channel();
    inbox.send(Input::Scrape(question)).await.ok()?;
    answer.await.ok()
}

pub async fn describe(page: &mut Page) {
    let statistics = ask().await;
    let leads = u8::from(statistics.is_some());
    page.single("controller_leader", "1 if this controller leads, and 0 if it stands by.", leads);
    if let Some(statistics) = statistics {
        queue(page, &statistics);
        cluster(page, &statistics);
    }
}

fn queue(page: &mut Page, statistics: &Statistics) {
    let Statistics { jobs, load: census, .. } = statistics;
    page.describe("jobs", "Jobs in the queue. An array's tasks count one each.");
    for PartitionLoad { name, pending, running, suspended, completing, .. } in &census.partitions {
        for (state, count) in
            [("pending", pending), ("running", running), ("suspended", suspended), ("completing", completing)]
        {
            page.sample("jobs", &[("partition", name), ("state", state)], count);
        }
    }
    page.single("jobs_submitted_total", "Jobs submitted.", jobs.submitted);
    page.single("jobs_started_total", "Jobs started.", jobs.started);
    page.single("jobs_backfilled_total", "Jobs started ahead of one that waits.", jobs.backfilled);
    page.describe("jobs_ended_total", "Jobs ended. `failed` is every state but the other two.");
    for (state, count) in [("completed", jobs.completed), ("cancelled", jobs.cancelled), ("failed", jobs.failed)] {
        page.sample("jobs_ended_total", &[("state", state)], count);
    }
    page.single("launch_failures_total", "Steps that a node could not start, for any cause.", jobs.failed_launches);
    page.single("longest_wait_seconds", "Of the eligible jobs that wait.", census.longest_wait_seconds);
    histogram(page, "job_wait_seconds", "From being eligible to starting.", &jobs.waits, 1.0, 0..=10);
    let planning = &statistics.planning.microseconds;
    histogram(page, "scheduling_seconds", "Decisions that tried to start a job.", planning, 1e6, 2..=12);
    histogram(page, "commit_seconds", "Commits to the journal.", &statistics.commits, 1e6, 2..=12);
}

fn cluster(page: &mut Page, statistics: &Statistics) {
    let census = &statistics.load;
    page.describe("nodes", "Nodes, each in one state.");
    for nodes in census.nodes.iter() {
        page.sample("nodes", &[("state", &nodes.state)], nodes.count);
    }
    page.describe("cpus", "The CPUs of the nodes in each state.");
    for nodes in census.nodes.iter() {
        page.sample("cpus", &[("state", &nodes.state)], nodes.cpus);
    }
    page.describe("job_cpus", "The CPUs of running jobs.");
    for load in census.partitions.iter() {
        page.sample("job_cpus", &[("partition", &load.name)], load.cpus);
    }
    let amount = |money: Money| money.0 as f64 / Money::UNIT.0 as f64;
    page.describe("job_hourly_cost", "What an hour of the running jobs costs, at the prices when they started.");
    for load in &census.partitions {
        page.sample("job_hourly_cost", &[("partition", &load.name)], amount(load.hourly_cost));
    }
    page.single("node_hourly_cost", "What an hour of the nodes that are not asleep costs.", amount(census.hourly_cost));
    page.single("accounting_lag_commits", "Commits that dbd has not saved.", statistics.accounts_backlog);
    page.single("accounting_connected", "1 if dbd is connected.", u8::from(census.accounts_connected));
    page.single("journal_writable", "0 while changes are refused.", u8::from(!census.is_read_only));
    page.single("node_backlog_messages", "Messages that wait to be sent to nodes.", statistics.node_backlog);
}

/// `units` make a second. The bounds are those `powers` of four.
fn histogram(page: &mut Page, name: &str, help: &str, series: &Series, units: f64, powers: RangeInclusive<usize>) {
    let bucket = |power: usize| ((1_u64 << (2 * power)) as f64 / units, series.buckets.iter().take(power + 1).sum());
    let buckets: Vec<(f64, u64)> = powers.map(bucket).collect();
    page.histogram(name, help, &buckets, series.total as f64 / units, series.count);
}
