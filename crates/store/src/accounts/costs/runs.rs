//! Keeps what a bill needs of each attempt, and adds up how long jobs waited.

use std::collections::BTreeMap;

use model::job_fact::Change;
use model::{ArrayPart, Ending, IndexSet, Job, JobId, JobSpec, Resources, Run, Share, Time};
use prost::Message;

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
    pub fn note(&mut self, job: &Job, change: &Change) {
        use Change::{Amended, Ended, Requeued, Started, Suspended};
        let (Some(run), Started(_) | Suspended(_) | Amended(_) | Ended(_) | Requeued(_)) = (&job.run, change) else {
            return;
        };
        let ended = job.ended().map_or(Time::NEVER, |ended| ended.max(run.started));
        self.changed.insert((job.id, job.attempt), (run.started, ended, essentials(job, run).encode_to_vec()));
        if let (Started(_), Some(eligible)) = (change, job.eligible) {
            let (mut from, to) = (eligible.0.max(run.started.0.saturating_sub(WAIT_MS)), run.started.0);
            while to.saturating_sub(from) >= 1000 {
                let hour = from.div_euclid(HOUR_MS);
                let next = (hour + 1).saturating_mul(HOUR_MS).min(to);
                let waited = self.waits.entry(hour).or_default();
                (*waited, from) = (waited.saturating_add((next - from) * i64::from(run.cpu_count()) / 1000), next);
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
    let shares = run.shares.iter().map(|share| Share { tasks: IndexSet::default(), ..share.clone() }).collect();
    let (started, partition, pauses) = (run.started, run.partition.clone(), run.pauses.clone());
    Job {
        id: job.id,
        attempt: job.attempt,
        uid: job.uid,
        gid: job.gid,
        spec: JobSpec {
            name: job.spec.name.clone().clipped(NAME_BYTES),
            account: job.spec.account.clone(),
            qos: job.spec.qos.clone(),
            resources: Resources { licenses: job.spec.resources.licenses.clone(), ..Resources::default() },
            ..JobSpec::default()
        }
        .into(),
        array: job.array.clone().map(|array| ArrayPart { throttle: None, ..array }),
        run: Some(Run { started, partition, shares, pauses, suspended: run.suspended, ..Run::default() }),
        ending: job.ending.as_ref().map(|ending| Ending { state: ending.state, at: ending.at, ..Ending::default() }),
        ..Job::default()
    }
}
