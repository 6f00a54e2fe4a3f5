//! The columns of the rows that are written.

use model::{JobId, JobIdentity, Step};
use proto::Message;

use super::descriptions::Descriptions;
use super::row::{self, Attempt};
use super::signed;
use crate::sql::{Connection, Insert};
use crate::{Error, values};

/// How many rows are encoded at a time.
const CHUNK: usize = 256;

static JOBS: Insert = Insert::replacing(
    "jobs",
    "journal job attempt",
    "family task superseded uid gid account qos partitions state submitted eligible started ended span \
     exit_code exit_signal nodes cpus megabytes user_micros system_micros peak_memory step_bytes record \
     description description_bytes millijoules",
);

static STEPS: Insert = Insert::replacing(
    "steps",
    "journal job attempt step",
    "state started ended exit_code exit_signal cpus user_micros system_micros peak_memory record",
);

#[derive(Debug)]
pub(super) struct EndedStep {
    pub job: JobId,
    pub attempt: u32,
    pub step: Step,
}

pub(super) async fn jobs(connection: &mut Connection, journal: i64, rows: &[&Attempt]) -> Result<(), Error> {
    let mut descriptions = Descriptions::of(journal);
    for chunk in rows.chunks(CHUNK) {
        let mut values = Vec::new();
        for Attempt { job, usage, superseded, step_bytes } in chunk {
            let description = descriptions.store(connection, job).await?;
            let record = match description {
                Some(_) => proto::encode_job_without_spec(job),
                None => job.encode_to_vec(),
            };
            let exit = job.ending().map(|ending| ending.exit).unwrap_or_default();
            values.extend(values![
                journal,
                signed(job.id.0),
                i64::from(job.attempt),
                signed(job.family().0),
                row::task(job),
                i64::from(*superseded),
                i64::from(job.uid.0),
                i64::from(job.gid.0),
                job.spec.account.clone(),
                job.spec.qos.clone(),
                job.partition(),
                job.recorded_state() as i64,
                job.submitted.0,
                job.eligible.map(|time| time.0),
                job.started().map(|time| time.0),
                job.ended().map(|time| time.0),
                row::span(job),
                i64::from(exit.code),
                i64::from(exit.signal),
                job.allocated().len() as i64,
                i64::from(job.run().map_or(0, |run| run.allocation.cpu_count())),
                signed(job.run().map_or(0, |run| run.allocation.memory().0)),
                signed(usage.user_micros),
                signed(usage.system_micros),
                signed(usage.peak_memory),
                signed(*step_bytes),
                record,
                description,
                description.map(|_| job.spec.encoded_len() as i64),
                usage.millijoules.map(signed)
            ]);
        }
        JOBS.run(connection, &values).await?;
    }
    Ok(())
}

pub(super) async fn steps(connection: &mut Connection, journal: i64, rows: &[EndedStep]) -> Result<(), Error> {
    for chunk in rows.chunks(CHUNK) {
        let mut values = Vec::new();
        for EndedStep { job, attempt, step } in chunk {
            let exit = step.result.exit;
            let usage = &step.result.usage;
            values.extend(values![
                journal,
                signed(job.0),
                i64::from(*attempt),
                row::step_rank(step.id),
                step.state as i64,
                step.started.0,
                step.ended.map(|time| time.0),
                i64::from(exit.code),
                i64::from(exit.signal),
                i64::from(step.allocation.cpu_count()),
                signed(usage.user_micros),
                signed(usage.system_micros),
                signed(usage.peak_memory),
                step.encode_to_vec()
            ]);
        }
        STEPS.run(connection, &values).await?;
    }
    Ok(())
}
