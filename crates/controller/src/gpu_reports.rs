//! What the nodes say of their GPUs, put together for each job. It is kept with their links, and not in the journal.

use std::time::Duration;

use launch::{JobGpuLoad, JobKey, NodeGpuLoad};
use model::grammar::gres::{GPU, SHARD};
use model::{GpuLoad, Job, TimeLimit};
use scheduler::{Command, GpuIdleness, Report, State};

use crate::compute_links::ComputeLinks;

/// Longer than a node goes without a report. After it, the node's GPUs count as not measured.
const STALE_AFTER: Duration = Duration::from_secs(90);

fn latest<'a>(links: &'a ComputeLinks, node: &str) -> Option<&'a NodeGpuLoad> {
    let (received, report) = links.node(node)?.gpus.as_ref()?;
    (received.elapsed() < STALE_AFTER).then_some(report)
}

fn gpu_nodes(job: &Job) -> impl Iterator<Item = &str> {
    let allocations = job.allocated().iter();
    let with_gpus =
        allocations.filter(|on_node| on_node.gres.iter().any(|held| held.name == GPU || held.name == SHARD));
    with_gpus.map(|on_node| on_node.node.as_str())
}

/// One for each node that gives the job GPUs.
fn reports_on<'a>(job: &'a Job, links: &'a ComputeLinks) -> impl Iterator<Item = Option<&'a JobGpuLoad>> {
    let key = JobKey::of(job);
    gpu_nodes(job).map(move |node| latest(links, node)?.jobs.iter().find(|report| report.key == key))
}

pub fn node_load(links: &ComputeLinks, node: &str) -> Option<GpuLoad> {
    latest(links, node).map(|report| report.load)
}

pub fn job_load(links: &ComputeLinks, job: &Job) -> Option<GpuLoad> {
    let mut total = None::<GpuLoad>;
    let mut is_preparing = false;
    for report in reports_on(job, links).flatten() {
        total.get_or_insert_default().add(&report.load);
        is_preparing |= report.is_preparing;
    }
    let total = total?;
    Some(if is_preparing { GpuLoad { idle: 0, ..total } } else { total })
}

/// What the scheduler is to hear after the node's latest report. A job is looked at when its first node reports.
pub fn idle_gpu_commands(state: &State, links: &ComputeLinks, node: &str) -> Vec<Command> {
    let mut commands = Vec::new();
    for JobGpuLoad { key, .. } in latest(links, node).iter().flat_map(|report| &report.jobs) {
        let Some(job) = state.job(key.job) else { continue };
        if gpu_nodes(job).next() == Some(node)
            && is_watched(state, job)
            && let Some(idleness) = idleness(reports_on(job, links))
        {
            let report = Report::GpusIdle(idleness);
            commands.push(Command::Report { node: node.to_owned(), job: key.job, attempt: key.attempt, report });
        }
    }
    commands
}

fn is_watched(state: &State, job: &Job) -> bool {
    let partition = job.run().and_then(|run| state.policy().partition(&run.partition));
    job.idle_gpu_warning().is_some() || partition.is_some_and(|it| it.idle_gpu_warn != TimeLimit::UNLIMITED)
}

/// Nothing can be said while a node is silent, unless another's GPUs are at work.
fn idleness<'a>(reports: impl Iterator<Item = Option<&'a JobGpuLoad>>) -> Option<GpuIdleness> {
    let mut least = GpuIdleness { idle_seconds: u64::MAX, warned_seconds: Some(u64::MAX) };
    let mut has_silent_node = false;
    for report in reports {
        let Some(report) = report else {
            has_silent_node = true;
            continue;
        };
        let Some(idle_seconds) = report.idle_seconds else { return Some(GpuIdleness::default()) };
        least.idle_seconds = least.idle_seconds.min(idle_seconds);
        least.warned_seconds = least.warned_seconds.min(report.warned_seconds);
    }
    (!has_silent_node).then_some(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_as_idle_as_its_busiest_node_and_a_silent_node_is_never_taken_to_be_idle() {
        let node = |idle_seconds, warned_seconds| JobGpuLoad { idle_seconds, warned_seconds, ..Default::default() };
        let long = node(Some(900), Some(300));
        let short = node(Some(20), None);
        let busy = node(None, Some(300));
        let of = |reports: [Option<&JobGpuLoad>; 2]| idleness(reports.into_iter());
        assert_eq!(of([Some(&long), Some(&short)]), Some(GpuIdleness { idle_seconds: 20, warned_seconds: None }));
        assert_eq!(of([Some(&long), None]), None);
        assert_eq!(of([None, Some(&busy)]), Some(GpuIdleness::default()));
    }
}
