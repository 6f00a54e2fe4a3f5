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

const NAME_BYTES: usize = 200;
/// Of a longer wait, only the end is counted.
const WAIT_MS: i64 = 366 * 24 * HOUR_MS;

static RUNS: Insert = Insert::replacing("runs", "journal job attempt", "span started ended record");
static WAITS: Insert = Insert::adding("waits", "journal hours", "cpu_seconds");

/// What has not been written yet.
#[derive(Debug, Default)]
pub struct Runs {
    changed: BTreeMap<(JobId, u32), (Time, Time, Vec<u8>)>,
    waits: BTreeMap<i64, i64>,
}

impl Runs {
    /// `job` is as the change has left it.
    pub fn note(&mut self, job: &Job, change: &JobChange) {
        use JobChange::{Amended, Ended, Requeued, Started, Suspended};
        let (Some(run), Started(_) | Suspended(_) | Amended(_) | Ended(_) | Requeued(_)) = (job.run(), change) else {
            return;
        };
        let ended = job.ended().map_or(Time::NEVER, |ended| ended.max(run.clock.started));
        self.changed.insert((job.id, job.attempt), (run.clock.started, ended, essentials(job, run).encode_to_vec()));
        if let (Started(_), Some(eligible)) = (change, job.eligible) {
            let (mut from, to) = (eligible.0.max(run.clock.started.0.saturating_sub(WAIT_MS)), run.clock.started.0);
            while to.saturating_sub(from) >= 1000 {
                let hour = from.div_euclid(HOUR_MS);
                let next = (hour + 1).saturating_mul(HOUR_MS).min(to);
                let waited = self.waits.entry(hour).or_default();
                (*waited, from) =
                    (waited.saturating_add((next - from) * i64::from(run.allocation.cpu_count()) / 1000), next);
            }
        }
    }

    pub async fn write(&mut self, connection: &mut Connection, journal: i64) -> Result<(), Error> {
        let Self { changed, waits } = std::mem::take(self);
        let runs = changed.into_iter().flat_map(|((job, attempt), (started, ended, record))| {
            values![journal, signed(job.0), attempt, span(started, ended), started.0, ended.0, record]
        });
        RUNS.run(connection, &Vec::from_iter(runs)).await?;
        let waits = waits.into_iter().flat_map(|(hour, seconds)| values![journal, hour, seconds]);
        WAITS.run(connection, &Vec::from_iter(waits)).await
    }
}

/// This outlasts a purge, so it has no path, command or comment.
fn essentials(job: &Job, run: &Run) -> Job {
    let without_tasks = |on_node: &NodeAllocation| NodeAllocation { tasks: IndexSet::default(), ..on_node.clone() };
    let run = Run {
        clock: run.clock.clone(),
        partition: run.partition.clone(),
        allocation: Allocation { nodes: run.allocation.nodes.iter().map(without_tasks).collect() },
        ..Run::default()
    };
    let ending = job.ending().map(|ending| Ending { state: ending.state, at: ending.at, ..Ending::default() });
    let spec = JobSpec {
        options: JobOptions { name: job.spec.options.name.clone().clipped(NAME_BYTES), ..JobOptions::default() },
        components: Resources { licenses: job.spec.resources().licenses.clone(), ..Resources::default() }.into(),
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
