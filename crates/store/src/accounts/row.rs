//! What one row of `jobs` holds, and the columns that place it in the indexes.

use model::{Job, JobIdentity, Step, StepId, Time, Usage};
use proto::Message;

use crate::Error;
use crate::sql::Row;

/// In the column `task`: several tasks of an array, which come after its single ones.
pub(super) const SEVERAL_TASKS: i64 = 1 << 32;

/// The longest time from submission to end in each span, in milliseconds.
///
/// No index finds the intervals that overlap a window. But a job that lasts at most an hour, and overlaps it, was
/// submitted at most an hour before it; so each span is a short range of an index on the time of submission.
pub(super) const SPANS: [i64; 5] = [HOUR, HOUR << 4, HOUR << 8, HOUR << 12, i64::MAX];
const HOUR: i64 = 3_600_000;

/// One attempt of a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    /// With the steps that are still running.
    pub job: Job,
    /// CPU time, energy and the highest peak of memory, over the steps that have ended.
    pub usage: Usage,
    /// A later attempt follows.
    pub superseded: bool,
    /// The size of the steps that have ended, so that a page can be planned without reading them.
    pub step_bytes: u64,
}

impl Attempt {
    pub(super) const COLUMNS: &str =
        "record, user_micros, system_micros, peak_memory, superseded, step_bytes, description, millijoules";

    pub(super) fn of(job: Job) -> Self {
        Self { job, ..Self::default() }
    }

    /// The digest of the description, if the row leaves it out.
    pub(super) fn description(row: &Row) -> Result<Option<i64>, Error> {
        row.get(6)
    }

    /// From [`Self::COLUMNS`], and so perhaps without its description.
    pub(super) fn read(row: &Row) -> Result<Self, Error> {
        let number = |column: usize| row.get(column).map(i64::cast_unsigned);
        let user_micros = number(1)?;
        let system_micros = number(2)?;
        let peak_memory = number(3)?;
        let millijoules = row.get::<Option<i64>>(7)?.map(i64::cast_unsigned);
        Ok(Self {
            job: Job::decode(row.get::<&[u8]>(0)?)?,
            usage: Usage { user_micros, system_micros, peak_memory, millijoules, ..Usage::default() },
            superseded: number(4)? != 0,
            step_bytes: number(5)?,
        })
    }

    pub(super) fn add_ended_step(&mut self, ended: &Step) {
        let sum = &mut self.usage;
        let used = &ended.result.usage;
        sum.user_micros = sum.user_micros.saturating_add(used.user_micros);
        sum.system_micros = sum.system_micros.saturating_add(used.system_micros);
        sum.peak_memory = sum.peak_memory.max(used.peak_memory);
        sum.millijoules = sum.millijoules.into_iter().chain(used.millijoules).reduce(u64::saturating_add);
        self.step_bytes += ended.encoded_len() as u64;
    }
}

pub(super) fn task(job: &Job) -> i64 {
    job.array.as_ref().map_or(-1, |_| job.task().map_or(SEVERAL_TASKS, i64::from))
}

pub(super) fn span(job: &Job) -> i64 {
    let length = job.ended().unwrap_or(Time::NEVER).0.saturating_sub(job.submitted.0);
    SPANS.iter().take_while(|longest| **longest < length).count() as i64
}

/// The order in which steps start: the batch step, then the numbered ones.
pub fn step_rank(step: StepId) -> i64 {
    i64::from(step.0) - if step >= StepId::INTERACTIVE { 1 << 32 } else { 0 }
}
