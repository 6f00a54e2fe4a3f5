//! Jobs that nothing but a person will move on.

use std::collections::BTreeMap;

use model::{Job, Reason};

use super::Viewer;
use crate::queue::Skip;

/// Of the queue's lines, and of the jobs that are not plain, so that the answer comes at once.
const MOST_LOOKED_AT: usize = 10_000;
/// Beyond its grace time, for an epilog.
const COMPLETING_SECONDS: u64 = 600;

impl<'a> Viewer<'a> {
    /// Some of those that the reader may see, by why.
    pub fn stranded(&mut self) -> BTreeMap<&'static str, Vec<&'a Job>> {
        let state = self.state;
        let mut found = BTreeMap::<_, Vec<_>>::new();
        let longest = COMPLETING_SECONDS + u64::from(state.policy.kill_grace_seconds);
        let is_stuck = |job: &&Job| job.ending().is_some_and(|ending| self.now.seconds_since(ending.at) > longest);
        for job in state.jobs_holding_nodes().filter(is_stuck).filter(|job| job.output_stage().is_none()) {
            found.entry("its nodes have long been completing it").or_default().push(job);
        }
        let dependent = state.scan_unless_plain().take(MOST_LOOKED_AT).filter(|job| job.is_pending());
        let dependent = dependent.filter(|job| job.dependency().is_some_and(|it| it.failed_by().is_some()));
        for job in dependent.filter_map(|job| state.job(job.id)) {
            found.entry("its dependency can never be met").or_default().push(job);
        }
        for job in state.queued_jobs(Skip::Line).take(MOST_LOOKED_AT) {
            let why = match self.obstacle(job) {
                Some(Reason::PartitionConfig) => "its partition no longer has nodes that could run it",
                Some(Reason::PartitionTimeLimit) => "its time limit is past its partition's",
                Some(Reason::PartitionNodeLimit) => "its count of nodes is outside its partition's limits",
                _ => continue,
            };
            found.entry(why).or_default().push(job);
        }
        for jobs in found.values_mut() {
            jobs.retain(|job| self.shows(job));
        }
        found.retain(|_, jobs| !jobs.is_empty());
        found
    }
}
