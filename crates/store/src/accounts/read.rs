//! Reads the records of rows that have been found.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::TryStreamExt;
use model::Step;
use prost::Message;
use sqlx::Row;

use super::{Accounts, Attempt, Place, list, statement};
use crate::Error;

/// A condition for each attempt's number that occurs, which is seldom more than one.
fn conditions(journal: i64, places: &[Place]) -> impl Iterator<Item = (i64, String)> {
    let attempts: BTreeSet<i64> = places.iter().map(|place| place.attempt).collect();
    attempts.into_iter().map(move |attempt| {
        let jobs = list(places.iter().filter(|place| place.attempt == attempt).map(|place| place.job));
        (attempt, format!("journal = {journal} AND job IN ({jobs}) AND attempt = {attempt}"))
    })
}

impl Accounts {
    /// One for each place that has a row, in their order.
    pub async fn attempts(&mut self, journal: i64, places: &[Place]) -> Result<Vec<(Place, Attempt)>, Error> {
        let mut read = BTreeMap::new();
        for (number, condition) in conditions(journal, places) {
            let sql = format!("SELECT {} FROM jobs WHERE {condition}", Attempt::COLUMNS);
            for row in statement(sql).fetch_all(self.connection().await?).await? {
                let attempt = Attempt::read(&row)?;
                read.insert((attempt.job.id.0.cast_signed(), number), attempt);
            }
        }
        Ok(places.iter().filter_map(|place| Some((*place, read.remove(&(place.job, place.attempt))?))).collect())
    }

    /// Whether any later attempt of the same job passes `test`.
    pub async fn any_later(
        &mut self,
        journal: i64,
        Place { job, attempt, .. }: Place,
        test: impl Fn(Attempt) -> bool,
    ) -> Result<bool, Error> {
        let columns = Attempt::COLUMNS;
        let sql =
            format!("SELECT {columns} FROM jobs WHERE journal = {journal} AND job = {job} AND attempt > {attempt}");
        let mut rows = statement(sql).fetch(self.connection().await?);
        while let Some(row) = rows.try_next().await? {
            if test(Attempt::read(&row)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For each place, all of its steps that have ended.
    pub async fn steps(&mut self, journal: i64, places: &[Place]) -> Result<Vec<Vec<Step>>, Error> {
        let mut read: BTreeMap<(i64, i64), Vec<Step>> = BTreeMap::new();
        for (attempt, condition) in conditions(journal, places) {
            let sql = format!("SELECT job, record FROM steps WHERE {condition}");
            for row in statement(sql).fetch_all(self.connection().await?).await? {
                read.entry((row.try_get(0)?, attempt)).or_default().push(Step::decode(row.try_get::<&[u8], _>(1)?)?);
            }
        }
        Ok(places.iter().map(|place| read.remove(&(place.job, place.attempt)).unwrap_or_default()).collect())
    }

    /// The ended steps whose rank is above `after`, in order, up to the first that takes them past `bytes`.
    pub async fn steps_after(
        &mut self,
        journal: i64,
        place: Place,
        after: i64,
        bytes: usize,
    ) -> Result<Vec<Step>, Error> {
        let sql = "SELECT record FROM steps WHERE journal = ? AND job = ? AND attempt = ? AND step > ? ORDER BY step";
        let query = sqlx::query(sql).bind(journal).bind(place.job).bind(place.attempt).bind(after);
        let mut rows = query.fetch(self.connection().await?);
        let (mut steps, mut taken) = (Vec::new(), 0);
        while taken <= bytes
            && let Some(row) = rows.try_next().await?
        {
            let step = Step::decode(row.try_get::<&[u8], _>(0)?)?;
            taken += step.encoded_len();
            steps.push(step);
        }
        Ok(steps)
    }
}
