//! Puts archived attempts back, and removes old ones. Both can be repeated, and no transaction is large.

use std::collections::BTreeSet;

use model::{Job, JobChange, JobIdentity, Time, Usage};

use super::costs::Runs;
use super::read::conditions;
use super::write::{self, EndedStep};
use super::{Accounts, Attempt, Journal, Place, descriptions, journals, signed};
use crate::sql::Row;
use crate::{Error, values};

/// The most that one transaction removes: attempts, the bytes of their steps, and steps of an attempt that has more.
const ATTEMPTS: usize = 250;
const STEP_BYTES: u64 = 1 << 20;
const STEPS: usize = 5000;

/// An attempt with some of its steps, as an archive has it.
#[derive(Clone, Debug, Default)]
pub struct Archived {
    pub job: Job,
    pub usage: Usage,
    pub superseded: bool,
    /// Of all of its steps.
    pub step_bytes: u64,
    /// The attempt itself came before, and these are more of its steps.
    pub continued: bool,
}

fn key(job: &Job) -> Place {
    Place { job: signed(job.id.0), attempt: job.attempt.into(), ..Place::default() }
}

impl Accounts {
    /// In one transaction. Returns how many of the attempts were not there. See [`Journal::host`].
    pub async fn restore(
        &mut self,
        home: (&str, &str),
        host: Option<&str>,
        records: Vec<Archived>,
        now: Time,
    ) -> Result<u64, Error> {
        let _turn = journals::ENTERING.lock().await;
        let result = self.try_restore(home, host, records, now).await;
        self.concluded(result).await
    }

    async fn try_restore(
        &mut self,
        (cluster, id): (&str, &str),
        host: Option<&str>,
        records: Vec<Archived>,
        now: Time,
    ) -> Result<u64, Error> {
        let mut transaction = self.connection.begin().await?;
        let journal = journals::enter(&mut transaction, cluster, id, now).await?;
        let note = "UPDATE journals SET loaded = ?, host = ? WHERE number = ?";
        transaction.execute(note, &values![now.0, host, journal]).await?;
        let (places, mut present) = (Vec::from_iter(records.iter().map(|record| key(&record.job))), BTreeSet::new());
        for (attempt, condition) in conditions(journal, &places) {
            for row in transaction.rows(&format!("SELECT job FROM jobs WHERE {condition}"), &[]).await? {
                present.insert(Place { job: row.get(0)?, attempt, ..Place::default() });
            }
        }
        let (mut attempts, mut steps) = (Vec::new(), Vec::new());
        for Archived { mut job, usage, superseded, step_bytes, continued } in records {
            // Even of an attempt that is there: a purge that was cut short has taken its steps first.
            let ended = job.phase.change_run(|run| std::mem::take(&mut run.progress.steps)).unwrap_or_default();
            steps.extend(ended.into_iter().map(|step| EndedStep { job: job.id, attempt: job.attempt, step }));
            if !continued && present.insert(key(&job)) {
                attempts.push(Attempt { job, usage, superseded, step_bytes });
            }
        }
        write::jobs(&mut transaction, journal, &Vec::from_iter(&attempts)).await?;
        write::steps(&mut transaction, journal, &steps).await?;
        transaction.commit().await.map(|()| attempts.len() as u64)
    }

    /// Removes those of the attempts that ended before `before` and are [settled](Journal::settled), and counts them. Of
    /// a place, only the job and the attempt matter.
    pub async fn purge(&mut self, journal: &Journal, places: &[Place], before: Time) -> Result<u64, Error> {
        let mut removed = 0;
        for chunk in places.chunks(ATTEMPTS) {
            let mut old = Vec::new();
            let mut take = |row: Row| {
                let attempt = Attempt::read(&row)?;
                if journal.settled(&attempt).is_some_and(|ended| ended < before) {
                    let place = Place { family: signed(attempt.job.family().0), ..key(&attempt.job) };
                    old.push((place, attempt.step_bytes));
                }
                Ok(true)
            };
            for (_, condition) in conditions(journal.number, chunk) {
                let sql = format!("SELECT {} FROM jobs WHERE {condition}", Attempt::COLUMNS);
                self.connection.each(&sql, &[], &mut take).await?;
            }
            self.keep_for_bills(journal.number, &Vec::from_iter(old.iter().map(|(place, _)| *place))).await?;
            let (mut together, mut bytes) = (Vec::new(), 0);
            for (place, step_bytes) in old {
                if step_bytes > STEP_BYTES {
                    self.thin(journal.number, place).await?;
                }
                together.push(place);
                bytes += step_bytes.min(STEP_BYTES);
                if bytes >= STEP_BYTES {
                    removed += self.remove(journal.number, &std::mem::take(&mut together)).await?;
                    bytes = 0;
                }
            }
            removed += self.remove(journal.number, &together).await?;
        }
        Ok(removed)
    }

    /// The bill for an attempt of format 1 is read from its record, until that is about to go.
    async fn keep_for_bills(&mut self, journal: i64, places: &[Place]) -> Result<(), Error> {
        let mut runs = Runs::default();
        let mut take = |row: Row| {
            runs.note(&Attempt::read(&row)?.job, &JobChange::Ended(Default::default()));
            Ok(true)
        };
        for (_, condition) in conditions(journal, places) {
            let older = format!("SELECT job FROM runs WHERE {condition} AND record IS NULL");
            let sql = format!("SELECT {} FROM jobs WHERE {condition} AND job IN ({older})", Attempt::COLUMNS);
            self.connection.each(&sql, &[], &mut take).await?;
        }
        runs.write(&mut self.connection, journal).await
    }

    /// Removes steps until few are left.
    async fn thin(&mut self, journal: i64, Place { job, attempt, .. }: Place) -> Result<(), Error> {
        let own = format!("steps WHERE journal = {journal} AND job = {job} AND attempt = {attempt}");
        let edge = format!("SELECT step FROM {own} ORDER BY step LIMIT 1 OFFSET {STEPS}");
        while let Some(step) = self.connection.integer(&edge, &[]).await? {
            self.connection.execute(&format!("DELETE FROM {own} AND step < {step}"), &[]).await?;
        }
        Ok(())
    }

    async fn remove(&mut self, journal: i64, places: &[Place]) -> Result<u64, Error> {
        if places.is_empty() {
            return Ok(0);
        }
        let result = async {
            let (mut transaction, mut removed) = (self.connection.begin().await?, 0);
            for (_, condition) in conditions(journal, places) {
                transaction.execute(&format!("DELETE FROM steps WHERE {condition}"), &[]).await?;
                removed += transaction.execute(&format!("DELETE FROM jobs WHERE {condition}"), &[]).await?;
            }
            let families = places.iter().map(|place| place.family).collect();
            descriptions::remove_unused(&mut transaction, journal, families).await?;
            transaction.commit().await.map(|()| removed)
        }
        .await;
        self.concluded(result).await
    }
}
