//! Puts archived attempts back, and removes old ones. Both can be repeated, and no transaction is large.

use std::collections::BTreeSet;

use model::{Job, JobChange, JobIdentity, Time, Usage};

use super::costs::Runs;
use super::read::conditions;
use super::write::{self, EndedStep};
use super::{Accounts, Attempt, AttemptKey, Journal, descriptions, journals, signed};
use crate::sql::Row;
use crate::{Error, values};

/// The most that one transaction removes: attempts, the bytes of their steps, and steps of an attempt that has more.
const MAX_ATTEMPTS: usize = 250;
const MAX_STEP_BYTES: u64 = 1 << 20;
const MAX_STEPS: usize = 5000;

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

fn key_of(job: &Job) -> AttemptKey {
    AttemptKey { job: signed(job.id.0), attempt: job.attempt.into(), ..AttemptKey::default() }
}

impl Accounts {
    /// In one transaction. Returns how many of the attempts were not there. See [`Journal::host`].
    pub async fn restore(
        &mut self,
        cluster: &str,
        id: &str,
        host: Option<&str>,
        records: Vec<Archived>,
        now: Time,
    ) -> Result<u64, Error> {
        let _turn = journals::ENTERING.lock().await;
        let result = self.try_restore(cluster, id, host, records, now).await;
        self.roll_back_on_error(result).await
    }

    async fn try_restore(
        &mut self,
        cluster: &str,
        id: &str,
        host: Option<&str>,
        records: Vec<Archived>,
        now: Time,
    ) -> Result<u64, Error> {
        let mut transaction = self.connection.begin().await?;
        let journal = journals::enter(&mut transaction, cluster, id, now).await?;
        let note = "UPDATE journals SET loaded = ?, host = ? WHERE number = ?";
        transaction.execute(note, &values![now.0, host, journal]).await?;
        let keys = Vec::from_iter(records.iter().map(|record| key_of(&record.job)));
        let mut present = BTreeSet::new();
        for (attempt, condition) in conditions(journal, &keys) {
            for row in transaction.rows(&format!("SELECT job FROM jobs WHERE {condition}"), &[]).await? {
                present.insert(AttemptKey { job: row.get(0)?, attempt, ..AttemptKey::default() });
            }
        }
        let mut attempts = Vec::new();
        let mut steps = Vec::new();
        for Archived { mut job, usage, superseded, step_bytes, continued } in records {
            // Even of an attempt that is there: a purge that was cut short has taken its steps first.
            let ended = job.phase.change_run(|run| std::mem::take(&mut run.progress.steps)).unwrap_or_default();
            steps.extend(ended.into_iter().map(|step| EndedStep { job: job.id, attempt: job.attempt, step }));
            if !continued && present.insert(key_of(&job)) {
                attempts.push(Attempt { job, usage, superseded, step_bytes });
            }
        }
        write::jobs(&mut transaction, journal, &Vec::from_iter(&attempts)).await?;
        write::steps(&mut transaction, journal, &steps).await?;
        transaction.commit().await?;
        Ok(attempts.len() as u64)
    }

    /// Removes those of the attempts that ended before `before` and are [final](Journal::final_end), and counts them.
    /// Of a key, only the job and the attempt matter.
    pub async fn purge(&mut self, journal: &Journal, keys: &[AttemptKey], before: Time) -> Result<u64, Error> {
        let mut removed = 0;
        for chunk in keys.chunks(MAX_ATTEMPTS) {
            let old = self.final_before(journal, chunk, before).await?;
            let old_keys: Vec<AttemptKey> = old.iter().map(|(key, _)| *key).collect();
            self.keep_for_bills(journal.number, &old_keys).await?;
            removed += self.remove_in_small_transactions(journal.number, old).await?;
        }
        Ok(removed)
    }

    /// Those of the attempts that may be purged, each with the size of its steps.
    async fn final_before(
        &mut self,
        journal: &Journal,
        keys: &[AttemptKey],
        before: Time,
    ) -> Result<Vec<(AttemptKey, u64)>, Error> {
        let mut old = Vec::new();
        let mut take = |row: Row| {
            let attempt = Attempt::read(&row)?;
            if journal.final_end(&attempt).is_some_and(|ended| ended < before) {
                let key = AttemptKey { family: signed(attempt.job.family().0), ..key_of(&attempt.job) };
                old.push((key, attempt.step_bytes));
            }
            Ok(true)
        };
        for (_, condition) in conditions(journal.number, keys) {
            let sql = format!("SELECT {} FROM jobs WHERE {condition}", Attempt::COLUMNS);
            self.connection.each(&sql, &[], &mut take).await?;
        }
        Ok(old)
    }

    async fn remove_in_small_transactions(
        &mut self,
        journal: i64,
        attempts: Vec<(AttemptKey, u64)>,
    ) -> Result<u64, Error> {
        let mut removed = 0;
        let mut together = Vec::new();
        let mut bytes = 0;
        for (key, step_bytes) in attempts {
            if step_bytes > MAX_STEP_BYTES {
                self.remove_most_steps(journal, key).await?;
            }
            together.push(key);
            bytes += step_bytes.min(MAX_STEP_BYTES);
            if bytes >= MAX_STEP_BYTES {
                removed += self.remove(journal, &std::mem::take(&mut together)).await?;
                bytes = 0;
            }
        }
        Ok(removed + self.remove(journal, &together).await?)
    }

    /// The bill for an attempt of format 1 is read from its record, until that is about to go.
    async fn keep_for_bills(&mut self, journal: i64, keys: &[AttemptKey]) -> Result<(), Error> {
        let mut runs = Runs::default();
        let mut take = |row: Row| {
            runs.note(&Attempt::read(&row)?.job, &JobChange::Ended(Default::default()));
            Ok(true)
        };
        for (_, condition) in conditions(journal, keys) {
            let older = format!("SELECT job FROM runs WHERE {condition} AND record IS NULL");
            let sql = format!("SELECT {} FROM jobs WHERE {condition} AND job IN ({older})", Attempt::COLUMNS);
            self.connection.each(&sql, &[], &mut take).await?;
        }
        runs.write(&mut self.connection, journal).await
    }

    /// Removes steps until few are left.
    async fn remove_most_steps(
        &mut self,
        journal: i64,
        AttemptKey { job, attempt, .. }: AttemptKey,
    ) -> Result<(), Error> {
        let own = format!("steps WHERE journal = {journal} AND job = {job} AND attempt = {attempt}");
        let edge = format!("SELECT step FROM {own} ORDER BY step LIMIT 1 OFFSET {MAX_STEPS}");
        while let Some(step) = self.connection.integer(&edge, &[]).await? {
            self.connection.execute(&format!("DELETE FROM {own} AND step < {step}"), &[]).await?;
        }
        Ok(())
    }

    async fn remove(&mut self, journal: i64, keys: &[AttemptKey]) -> Result<u64, Error> {
        if keys.is_empty() {
            return Ok(0);
        }
        let result = self.try_remove(journal, keys).await;
        self.roll_back_on_error(result).await
    }

    async fn try_remove(&mut self, journal: i64, keys: &[AttemptKey]) -> Result<u64, Error> {
        let mut transaction = self.connection.begin().await?;
        let mut removed = 0;
        for (_, condition) in conditions(journal, keys) {
            transaction.execute(&format!("DELETE FROM steps WHERE {condition}"), &[]).await?;
            removed += transaction.execute(&format!("DELETE FROM jobs WHERE {condition}"), &[]).await?;
        }
        let families = keys.iter().map(|key| key.family).collect();
        descriptions::remove_unused(&mut transaction, journal, families).await?;
        transaction.commit().await?;
        Ok(removed)
    }
}
