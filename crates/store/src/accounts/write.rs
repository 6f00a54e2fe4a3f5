//! Writes rows, many to a statement: each statement costs a trip to the database, which is dearer than a row.

use std::sync::{Arc, LazyLock};

use model::{JobId, Run, Step};
use prost::Message;
use sqlx::query::Query;
use sqlx::sqlite::SqliteArguments;
use sqlx::{AssertSqlSafe, Sqlite, SqliteConnection};

use super::row::{self, Attempt};
use super::signed;
use crate::Error;

type Statement<'q> = Query<'q, Sqlite, SqliteArguments>;

/// The numbers of rows that there is a statement for. They are few, so that every one stays prepared.
const SIZES: [usize; 4] = [64, 16, 4, 1];

static JOBS: LazyLock<Upsert> = LazyLock::new(|| {
    let rest = "family task superseded uid gid account qos partitions state submitted eligible started ended span \
                exit_code exit_signal nodes cpus megabytes user_micros system_micros peak_memory step_bytes record";
    Upsert::new("jobs", "journal job attempt", rest)
});

static STEPS: LazyLock<Upsert> = LazyLock::new(|| {
    let rest = "state started ended exit_code exit_signal cpus user_micros system_micros peak_memory record";
    Upsert::new("steps", "journal job attempt step", rest)
});

#[derive(Debug)]
pub(super) struct EndedStep {
    pub job: JobId,
    pub attempt: u32,
    pub step: Step,
}

/// A statement for each of [`SIZES`].
struct Upsert([Arc<str>; SIZES.len()]);

impl Upsert {
    fn new(table: &str, key: &str, rest: &str) -> Self {
        let row = format!("({})", vec!["?"; key.split(' ').chain(rest.split(' ')).count()].join(","));
        let updates: Vec<String> = rest.split(' ').map(|column| format!("{column} = excluded.{column}")).collect();
        let (key, rest, updates) = (key.replace(' ', ","), rest.replace(' ', ","), updates.join(","));
        Self(SIZES.map(|size| {
            let rows = vec![row.as_str(); size].join(",");
            format!("INSERT INTO {table} ({key},{rest}) VALUES {rows} ON CONFLICT ({key}) DO UPDATE SET {updates}")
                .into()
        }))
    }

    async fn run<'q, T>(
        &self,
        connection: &mut SqliteConnection,
        mut rows: &[T],
        bind: impl Fn(Statement<'q>, &T) -> Statement<'q>,
    ) -> Result<(), Error> {
        for (size, sql) in SIZES.into_iter().zip(&self.0) {
            while let Some((chunk, rest)) = rows.split_at_checked(size) {
                chunk.iter().fold(sqlx::query(AssertSqlSafe(sql.clone())), &bind).execute(&mut *connection).await?;
                rows = rest;
            }
        }
        Ok(())
    }
}

pub(super) async fn jobs(connection: &mut SqliteConnection, journal: i64, rows: &[&Attempt]) -> Result<(), Error> {
    JOBS.run(connection, rows, |statement, Attempt { job, usage, superseded, step_bytes }| {
        let exit = job.ending.as_ref().map(|ending| ending.exit).unwrap_or_default();
        statement
            .bind(journal)
            .bind(signed(job.id.0))
            .bind(i64::from(job.attempt))
            .bind(signed(job.family().0))
            .bind(row::task(job))
            .bind(i64::from(*superseded))
            .bind(i64::from(job.uid.0))
            .bind(i64::from(job.gid.0))
            .bind(job.spec.account.clone())
            .bind(job.spec.qos.clone())
            .bind(job.partition())
            .bind(job.recorded_state() as i64)
            .bind(job.submitted.0)
            .bind(job.eligible.map(|time| time.0))
            .bind(job.started().map(|time| time.0))
            .bind(job.ended().map(|time| time.0))
            .bind(row::span(job))
            .bind(i64::from(exit.code))
            .bind(i64::from(exit.signal))
            .bind(job.shares().len() as i64)
            .bind(i64::from(job.run.as_ref().map_or(0, Run::cpu_count)))
            .bind(signed(job.run.as_ref().map_or(0, |run| run.memory().0)))
            .bind(signed(usage.user_micros))
            .bind(signed(usage.system_micros))
            .bind(signed(usage.peak_memory))
            .bind(signed(*step_bytes))
            .bind(job.encode_to_vec())
    })
    .await
}

pub(super) async fn steps(connection: &mut SqliteConnection, journal: i64, rows: &[EndedStep]) -> Result<(), Error> {
    let written = STEPS.run(connection, rows, |statement, EndedStep { job, attempt, step }| {
        let (exit, usage) = (step.result.exit, &step.result.usage);
        statement
            .bind(journal)
            .bind(signed(job.0))
            .bind(i64::from(*attempt))
            .bind(row::step_rank(step.id))
            .bind(step.state as i64)
            .bind(step.started.0)
            .bind(step.ended.map(|time| time.0))
            .bind(i64::from(exit.code))
            .bind(i64::from(exit.signal))
            .bind(i64::from(step.cpu_count()))
            .bind(signed(usage.user_micros))
            .bind(signed(usage.system_micros))
            .bind(signed(usage.peak_memory))
            .bind(step.encode_to_vec())
    });
    written.await
}
