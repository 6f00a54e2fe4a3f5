//! The controller's answer to Prometheus: the statistics of `sdiag`, or from a standby, only that it stands by.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use api::{Series, Statistics};
use model::Money;
use tokio::sync::{mpsc, oneshot};
use transport::metrics::{Labels, Scrape};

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

pub async fn add_to(scrape: &mut Scrape) {
    let statistics = ask().await;
    let leads = u64::from(statistics.is_some());
    scrape.gauge("controller_leader", "1 if this controller leads, and 0 if it stands by", leads);
    if let Some(statistics) = statistics {
        add_queue(scrape, &statistics);
        add_job_counters(scrape, &statistics);
        add_resources(scrape, &statistics);
        add_controller(scrape, &statistics);
    }
}

fn add_queue(scrape: &mut Scrape, Statistics { jobs, load, .. }: &Statistics) {
    let mut samples = Vec::new();
    for partition in &load.partitions {
        for (state, count) in [
            ("pending", partition.pending),
            ("running", partition.running),
            ("suspended", partition.suspended),
            ("completing", partition.completing),
        ] {
            samples.push((vec![("partition", partition.name.clone()), ("state", state.to_owned())], count));
        }
    }
    scrape.gauges("jobs", "Jobs in the queue. An array's tasks count one each", samples);
    scrape.gauge("longest_wait_seconds", "Of the eligible jobs that wait", load.longest_wait_seconds);
    add_histogram(scrape, "job_wait_seconds", "From being eligible to starting", &jobs.waits, 1.0, 0..=10);
}

fn add_job_counters(scrape: &mut Scrape, Statistics { jobs, .. }: &Statistics) {
    scrape.counter("jobs_submitted", "Jobs submitted", jobs.submitted);
    scrape.counter("jobs_started", "Jobs started", jobs.started);
    scrape.counter("jobs_backfilled", "Jobs started ahead of one that waits", jobs.backfilled);
    let ended = [("completed", jobs.completed), ("cancelled", jobs.cancelled), ("failed", jobs.failed)];
    let ended = ended.map(|(state, count)| (label("state", state), count));
    scrape.counters("jobs_ended", "Jobs ended. `failed` is every state but the other two", ended);
    scrape.counter("launch_failures", "Steps that a node could not start, for any cause", jobs.failed_launches);
}

fn add_resources(scrape: &mut Scrape, Statistics { load, .. }: &Statistics) {
    let nodes = load.nodes.iter().map(|nodes| (label("state", &nodes.state), nodes.count));
    scrape.gauges("nodes", "Nodes, each in one state", nodes);
    let cpus = load.nodes.iter().map(|nodes| (label("state", &nodes.state), nodes.cpus));
    scrape.gauges("cpus", "The CPUs of the nodes in each state", cpus);
    let job_cpus = load.partitions.iter().map(|partition| (label("partition", &partition.name), partition.cpus));
    scrape.gauges("job_cpus", "The CPUs of running jobs", job_cpus);

    let amount = |money: Money| money.0 as f64 / Money::UNIT.0 as f64;
    let costs = load.partitions.iter().map(|each| (label("partition", &each.name), amount(each.hourly_cost)));
    scrape.gauges("job_hourly_cost", "What an hour of the running jobs costs, at the prices when they started", costs);
    scrape.gauge("node_hourly_cost", "What an hour of the nodes that are not asleep costs", amount(load.hourly_cost));
}

fn add_controller(scrape: &mut Scrape, statistics: &Statistics) {
    let Statistics { load, planning, commits, .. } = statistics;
    let decisions = &planning.microseconds;
    add_histogram(scrape, "scheduling_seconds", "Decisions that tried to start a job", decisions, 1e6, 2..=12);
    add_histogram(scrape, "commit_seconds", "Commits to the journal", commits, 1e6, 2..=12);
    scrape.gauge("accounting_lag_commits", "Commits that dbd has not saved", statistics.accounts_backlog);
    scrape.gauge("accounting_connected", "1 if dbd is connected", u64::from(load.accounts_connected));
    scrape.gauge("journal_writable", "0 while changes are refused", u64::from(!load.is_read_only));
    scrape.gauge("node_backlog_messages", "Messages that wait to be sent to nodes", statistics.node_backlog);
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.to_owned())]
}

/// `units` make a second. The bounds are those `powers` of four, and the first also takes in all that are below it.
fn add_histogram(
    scrape: &mut Scrape,
    name: &str,
    help: &str,
    series: &Series,
    units: f64,
    powers: RangeInclusive<usize>,
) {
    let mut buckets = Vec::new();
    let mut counted = 0;
    for power in powers {
        let within: u64 = series.buckets.iter().take(power + 1).sum();
        buckets.push(((1_u64 << (2 * power)) as f64 / units, within - counted));
        counted = within;
    }
    scrape.histogram(name, help, buckets, series.total as f64 / units, series.count);
}
