//! Finds rows by time or by id, a few at a time. Each search reads short ranges of one index, in its order, so its cost
//! does not depend on how many jobs are stored.

use std::collections::BTreeSet;

use model::{JobId, Time, Uid};

use super::row::{SEVERAL_TASKS, SPANS};
use super::{Accounts, list, signed};
use crate::sql::Dialect;
use crate::{Error, values};

const COLUMNS: &str =
    "submitted, family, task, job, attempt, LENGTH(record) AS job_bytes, step_bytes, description, description_bytes";

/// Where a row comes in the order of submission, and so where a search goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptKey {
    pub submitted: i64,
    pub family: i64,
    pub task: i64,
    pub job: i64,
    pub attempt: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub key: AttemptKey,
    pub job_bytes: usize,
    /// Of the steps that have ended.
    pub step_bytes: usize,
    /// The digest and the size of a description that is not in `job_bytes`, as other rows may have it too.
    pub description: Option<(i64, usize)>,
}

/// The attempts that existed at some moment between two times, both included.
#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    pub since: Time,
    pub until: Time,
    /// Empty for everyone.
    pub users: &'a [Uid],
}

/// Which rows of one job or array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tasks {
    All,
    /// These tasks, and every row that stands for several.
    Some(BTreeSet<u32>),
}

impl Accounts {
    /// The first `limit` rows after `after`, in the order of [`AttemptKey`].
    pub async fn find_in_window(
        &mut self,
        journal: i64,
        window: Window<'_>,
        after: Option<AttemptKey>,
        limit: usize,
    ) -> Result<Vec<Candidate>, Error> {
        self.find(window_sql(self.connection.dialect(), journal, window, after, limit)).await
    }

    /// The first `limit` rows after `after`, by id, task and attempt. `families` ascends.
    pub async fn find_in_families(
        &mut self,
        journal: i64,
        families: &[(JobId, Tasks)],
        after: Option<AttemptKey>,
        limit: usize,
    ) -> Result<Vec<Candidate>, Error> {
        let begun = |id: JobId| after.filter(|after| after.family == signed(id.0));
        let whole = |(id, tasks): &(JobId, Tasks)| *tasks == Tasks::All && begun(*id).is_none();
        let passed = families.partition_point(|(id, _)| after.is_some_and(|after| signed(id.0) < after.family));
        let groups = families[passed..].chunk_by(|left, right| whole(left) && whole(right));
        let mut found = Vec::new();
        for group in groups.flat_map(|group| group.chunks(1024)) {
            if found.len() >= limit {
                break;
            }
            let sql = families_sql(self.connection.dialect(), journal, group, begun(group[0].0), limit - found.len());
            found.extend(self.find(sql).await?);
        }
        Ok(found)
    }

    /// The array and index of each of these jobs that was split off an array.
    pub async fn find_tasks(&mut self, journal: i64, jobs: &[JobId]) -> Result<Vec<(JobId, Option<u32>)>, Error> {
        let mut tasks = Vec::new();
        for chunk in jobs.chunks(1024) {
            let ids = list(chunk.iter().map(|id| signed(id.0)));
            let sql = format!(
                "SELECT family, task FROM jobs WHERE journal = {journal} AND job IN ({ids}) AND superseded = 0 \
                 AND job <> family"
            );
            for row in self.connection.rows(&sql, &[]).await? {
                let family: i64 = row.get(0)?;
                let task: i64 = row.get(1)?;
                tasks.push((JobId(family.cast_unsigned()), task.try_into().ok()));
            }
        }
        Ok(tasks)
    }

    /// Whether the journal ever gave out this id.
    pub async fn knows(&mut self, journal: i64, job: JobId) -> Result<bool, Error> {
        for column in ["job", "family"] {
            let sql = format!("SELECT 1 FROM jobs WHERE journal = ? AND {column} = ? LIMIT 1");
            if self.connection.row(&sql, &values![journal, signed(job.0)]).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn find(&mut self, sql: String) -> Result<Vec<Candidate>, Error> {
        let rows = self.connection.rows(&sql, &[]).await?;
        let found = rows.iter().map(|row| {
            let at = |column: usize| row.get::<i64>(column);
            let key = AttemptKey { submitted: at(0)?, family: at(1)?, task: at(2)?, job: at(3)?, attempt: at(4)? };
            let description = row.get::<Option<i64>>(7)?.zip(row.get::<Option<i64>>(8)?.map(|bytes| bytes as usize));
            Ok(Candidate { key, job_bytes: at(5)? as usize, step_bytes: at(6)? as usize, description })
        });
        found.collect()
    }
}

/// The table, to be read through this index. MariaDB prefers another whenever its estimates are a little off.
fn jobs_through_index(dialect: Dialect, index: &str) -> String {
    if dialect == Dialect::MariaDb { format!("jobs FORCE INDEX ({index})") } else { "jobs".into() }
}

/// That the `columns`, taken in order, come after `values`, in the form from which the database starts within an index.
fn columns_after(dialect: Dialect, columns: &str, values: &[i64]) -> String {
    if dialect != Dialect::MariaDb {
        return format!("({columns}) > ({})", list(values.iter().copied()));
    }
    let pairs: Vec<_> = columns.split(", ").zip(values).collect();
    pairs.iter().rev().fold("FALSE".into(), |rest, (column, value)| {
        format!("({column} > {value} OR ({column} = {value} AND {rest}))")
    })
}

pub(super) fn window_sql(
    dialect: Dialect,
    journal: i64,
    window: Window<'_>,
    after: Option<AttemptKey>,
    limit: usize,
) -> String {
    const ORDER: &str = "submitted, family, task, job, attempt";
    let Window { since: Time(since), until: Time(until), users } = window;
    let jobs = jobs_through_index(dialect, if users.len() == 1 { "jobs_by_user" } else { "jobs_by_time" });
    let users = match users {
        [] => String::new(),
        [user] => format!("AND uid = {user}"),
        // The sum keeps the database from the index by user, after which it would sort the whole window for each page.
        users => format!("AND uid + 0 IN ({})", list(users.iter().map(|user| user.0.into()))),
    };
    let ranges = SPANS.iter().enumerate().map(|(span, longest)| {
        let earliest = if *longest == i64::MAX { -i64::MAX } else { since.saturating_sub(*longest).max(-i64::MAX) };
        // One lower bound, since the database might start from the lesser of two.
        let from = match after.filter(|after| after.submitted >= earliest) {
            Some(AttemptKey { submitted, family, task, job, attempt }) => {
                columns_after(dialect, ORDER, &[submitted, family, task, job, attempt])
            }
            None => format!("submitted >= {earliest}"),
        };
        format!(
            "SELECT * FROM (SELECT {COLUMNS} FROM {jobs} WHERE journal = {journal} {users} AND span = {span} \
             AND {from} AND submitted <= {until} AND COALESCE(ended, {since}) >= {since} \
             ORDER BY {ORDER} LIMIT {limit}) s{span}"
        )
    });
    format!("{} ORDER BY {ORDER} LIMIT {limit}", ranges.collect::<Vec<_>>().join(" UNION ALL "))
}

/// For whole families, or for one that is only wanted in part or `after` a key.
pub(super) fn families_sql(
    dialect: Dialect,
    journal: i64,
    group: &[(JobId, Tasks)],
    after: Option<AttemptKey>,
    limit: usize,
) -> String {
    let families = list(group.iter().map(|(id, _)| signed(id.0)));
    let jobs = jobs_through_index(dialect, "jobs_by_family");
    let mut sql = format!("SELECT {COLUMNS} FROM {jobs} WHERE journal = {journal} AND family IN ({families})");
    if let [(_, Tasks::Some(tasks))] = group {
        let tasks = tasks.iter().copied().map(i64::from).filter(|task| after.is_none_or(|after| *task >= after.task));
        sql += &format!(" AND task IN ({})", list(tasks.chain([SEVERAL_TASKS])));
    }
    if let Some(AttemptKey { task, job, attempt, .. }) = after {
        sql += &format!(" AND {}", columns_after(dialect, "task, job, attempt", &[task, job, attempt]));
    }
    sql + &format!(" ORDER BY family, task, job, attempt LIMIT {limit}")
}
