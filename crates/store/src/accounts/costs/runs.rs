//! Keeps what a bill needs of each attempt, and adds up how long jobs waited.

use std::collections::BTreeMap;

use model::{
    Allocation, ArrayPart, Ending, IndexSet, Job, JobChange, JobId, JobOptions, JobSpec, NodeAllocation, Phase,
    Resources, Run, Time,
};
use proto::Message;

use super::{HOUR_MS, span};
use crate::accounts::signed;
use crate::sql::{Connection, Insert};
use crate::{Error, values};

const MAX_NAME_BYTES: usize = 200;
/// Of a longer wait, only the end is counted.
const MAX_WAIT_MS: i64 = 366 * 24 * HOUR_MS;

static RUNS: Insert = Insert::replacing("runs", "journal job attempt", "span started ended record");
static WAITS: Insert = Insert::adding("waits", "journal hours", "cpu_seconds");

/// What has not been written yet.
#[derive(Debug, Default)]
pub struct Runs {
    changed: BTreeMap<(JobId, u32), RunRow>,
    /// CPU-seconds, by the hour since 1970.
    waits: BTreeMap<i64, i64>,
}

#[derive(Debug)]
struct RunRow {
    started: Time,
    ended: Time,
    record: Vec<u8>,
}

impl Runs {
    /// `job` is as the change has left it.
    pub fn note(&mut self, job: &Job, change: &JobChange) {
        use JobChange::{Amended, Ended, NodeJoined, NodesLeft, Requeued, Started, Suspended};
        let Some(run) = job.run() else { return };
        if !matches!(
            change,
            Started(_) | Suspended(_) | Amended(_) | Ended(_) | Requeued(_) | NodesLeft(_) | NodeJoined(_)
        ) {
            return;
        }
        let ended = job.ended().map_or(Time::NEVER, |ended| ended.max(run.clock.started));
        let row = RunRow { started: run.clock.started, ended, record: billing_record(job, run).encode_to_vec() };
        self.changed.insert((job.id, job.attempt), row);
        if let (Started(_), Some(eligible)) = (change, job.eligible) {
            self.add_wait(eligible, run.clock.started, run.allocation.cpu_count());
        }
    }

    /// Spreads the CPU-seconds that a job waited for over the hours in which it did.
    fn add_wait(&mut self, Time(eligible): Time, Time(started): Time, cpus: u32) {
        let mut from = eligible.max(started.saturating_sub(MAX_WAIT_MS));
        while started.saturating_sub(from) >= 1000 {
            let hour = from.div_euclid(HOUR_MS);
            let to = (hour + 1).saturating_mul(HOUR_MS).min(started);
            let waited = self.waits.entry(hour).or_default();
            *waited = waited.saturating_add((to - from) * i64::from(cpus) / 1000);
            from = to;
        }
    }

    pub async fn write(&mut self, connection: &mut Connection, journal: i64) -> Result<(), Error> {
        let Self { changed, waits } = std::mem::take(self);
        let runs = changed.into_iter().flat_map(|((job, attempt), RunRow { started, ended, record })| {
            values![journal, signed(job.0), attempt, span(started, ended), started.0, ended.0, record]
        });
        RUNS.run(connection, &Vec::from_iter(runs)).await?;
        let waits = waits.into_iter().flat_map(|(hour, seconds)| values![journal, hour, seconds]);
        WAITS.run(connection, &Vec::from_iter(waits)).await
    }
}

/// This outlasts a purge, so it has no path, command or comment.
fn billing_record(job: &Job, run: &Run) -> Job {
    let without_tasks = |on_node: &NodeAllocation| NodeAllocation { tasks: IndexSet::default(), ..on_node.clone() };
    let run = Run {
        clock: run.clock.clone(),
        partition: run.partition.clone(),
        allocation: Allocation::from(Vec::from_iter(run.allocation.nodes.iter().map(without_tasks))),
        former_nodes: run.former_nodes.clone(),
        ..Run::default()
    };
    let ending = job.ending().map(|ending| Ending { state: ending.state, at: ending.at, ..Ending::default() });
    let spec = JobSpec {
        options: JobOptions { name: job.spec.options.name.clone().clipped(MAX_NAME_BYTES), ..JobOptions::default() },
        resources: Resources { licenses: job.spec.resources.licenses.clone(), ..Resources::default() },
        account: job.spec.account.clone(),
        qos: job.spec.qos.clone(),
        ..JobSpec::default()
    };
    Job {
        id: job.id,
        attempt: job.attempt,
        uid: job.uid,
        gid: job.gid,
        spec: spec.into(),
        array: job.array.clone().map(|array| ArrayPart { throttle: None, ..array }),
        phase: Phase::new(Some(Box::new(run)), ending.map(Box::new)),
        ..Job::default()
    }
}
