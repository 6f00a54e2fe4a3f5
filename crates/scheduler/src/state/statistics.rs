//! The state in figures. They come from the indexes, so their cost does not grow with the jobs that wait.

use std::collections::BTreeMap;

use model::{Job, Money, Node, Time};

use super::State;
use crate::accounting::counted_partition;
use crate::queue::Skip;

/// How many lanes of the queue, from its head, are searched for the longest wait.
const LANES: usize = 10_000;

impl State {
    /// The pending jobs of every partition, each in the first that it names. An array's tasks count one each.
    pub fn pending_by_partition(&self) -> BTreeMap<&str, u64> {
        let mut counts: BTreeMap<_, _> = self.policy.partitions.iter().map(|each| (each.name.as_str(), 0)).collect();
        for (partition, counter) in self.counters.partitions() {
            *counts.entry(partition).or_default() += counter.submitted.saturating_sub(counter.running.len() as u64);
        }
        // The counters have these too, though they wait only once their nodes are clear.
        for job in self.active_jobs().filter(|job| job.ending().is_some_and(|ending| ending.requeue.is_some())) {
            counts.entry(counted_partition(job)).and_modify(|count: &mut u64| *count = count.saturating_sub(1));
        }
        counts
    }

    /// Running, suspended or completing.
    pub fn jobs_holding_nodes(&self) -> impl Iterator<Item = &Job> {
        self.active_jobs()
    }

    /// The earliest that any job which could start became eligible.
    pub fn waiting_since(&self) -> Option<Time> {
        self.queued_jobs(Skip::Lane).take(LANES).filter_map(|job| job.eligible).min()
    }

    pub fn hourly_price(&self, node: &Node) -> Option<Money> {
        self.price(&node.spec)
    }
}
