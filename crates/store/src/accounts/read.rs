//! Reads the records of rows that have been found.

use std::collections::{BTreeMap, BTreeSet};

use model::Step;
use proto::Message;

use super::descriptions::Descriptions;
use super::{Accounts, Attempt, AttemptKey, list, step_rank};
use crate::sql::Row;
use crate::{Error, values};

/// A condition for each attempt's number that occurs, which is seldom more than one.
pub(super) fn conditions(journal: i64, keys: &[AttemptKey]) -> impl Iterator<Item = (i64, String)> {
    let attempts: BTreeSet<i64> = keys.iter().map(|key| key.attempt).collect();
    attempts.into_iter().map(move |attempt| {
        let jobs = list(keys.iter().filter(|key| key.attempt == attempt).map(|key| key.job));
        (attempt, format!("journal = {journal} AND job IN ({jobs}) AND attempt = {attempt}"))
    })
}

impl Accounts {
    /// One for each key that has a row, in their order.
    pub async fn attempts(&mut self, journal: i64, keys: &[AttemptKey]) -> Result<Vec<(AttemptKey, Attempt)>, Error> {
        let mut read = BTreeMap::new();
        let mut descriptions = Descriptions::of(journal);
        for (number, condition) in conditions(journal, keys) {
            let sql = format!("SELECT {} FROM jobs WHERE {condition}", Attempt::COLUMNS);
            for row in self.connection.rows(&sql, &[]).await? {
                let attempt = descriptions.attempt(&mut self.connection, &row).await?;
                read.insert((attempt.job.id.0.cast_signed(), number), attempt);
            }
        }
        Ok(keys.iter().filter_map(|key| Some((*key, read.remove(&(key.job, key.attempt))?))).collect())
    }

    /// Whether any later attempt of the same job passes `test`.
    pub async fn any_later(
        &mut self,
        journal: i64,
        AttemptKey { job, mut attempt, .. }: AttemptKey,
        test: impl Fn(Attempt) -> bool + Sync,
    ) -> Result<bool, Error> {
        let columns = Attempt::COLUMNS;
        let sql = format!(
            "SELECT {columns} FROM jobs WHERE journal = ? AND job = ? AND attempt > ? ORDER BY attempt LIMIT 1"
        );
        let mut descriptions = Descriptions::of(journal);
        while let Some(row) = self.connection.row(&sql, &values![journal, job, attempt]).await? {
            let later = descriptions.attempt(&mut self.connection, &row).await?;
            attempt = later.job.attempt.into();
            if test(later) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For each key, all of its steps that have ended.
    pub async fn steps(&mut self, journal: i64, keys: &[AttemptKey]) -> Result<Vec<Vec<Step>>, Error> {
        let mut read: BTreeMap<(i64, i64), Vec<Step>> = BTreeMap::new();
        for (attempt, condition) in conditions(journal, keys) {
            let sql = format!("SELECT job, record FROM steps WHERE {condition}");
            for row in self.connection.rows(&sql, &[]).await? {
                read.entry((row.get(0)?, attempt)).or_default().push(Step::decode(row.get::<&[u8]>(1)?)?);
            }
        }
        Ok(keys.iter().map(|key| read.remove(&(key.job, key.attempt)).unwrap_or_default()).collect())
    }

    /// The ended steps whose rank is above `after`, in order, up to the first that takes them past `bytes`.
    pub async fn steps_after(
        &mut self,
        journal: i64,
        key: AttemptKey,
        after: i64,
        bytes: usize,
    ) -> Result<Vec<Step>, Error> {
        // A server sends all that a statement selects, whether or not it is read.
        const ROWS: usize = 500;
        let own = "journal = ? AND job = ? AND attempt = ?";
        let sql = format!("SELECT record FROM steps WHERE {own} AND step > ? ORDER BY step LIMIT {ROWS}");
        let mut steps = Vec::<Step>::new();
        let mut taken = 0;
        loop {
            let before = steps.len();
            let after = steps.last().map_or(after, |last| step_rank(last.id));
            let mut take = |row: Row| {
                let step = Step::decode(row.get::<&[u8]>(0)?)?;
                taken += step.encoded_len();
                steps.push(step);
                Ok(taken <= bytes)
            };
            self.connection.each(&sql, &values![journal, key.job, key.attempt, after], &mut take).await?;
            if taken > bytes || steps.len() < before + ROWS {
                return Ok(steps);
            }
        }
    }
}
