//! The audit log's table.

use std::ops::Range;

use model::{AuditEntry, AuditKind, Event, Fact, Time, Uid};
use proto::Message;

use super::{Accounts, list};
use crate::sql::{Connection, Insert, Row};
use crate::{Error, values};

static AUDIT: Insert = Insert::new("audit", "journal number happened kind actor record");

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 512 << 10;

/// An empty list selects all.
pub struct AuditSearch<'a> {
    pub window: Range<Time>,
    pub kinds: &'a [AuditKind],
    pub actors: &'a [Uid],
}

pub struct Audited {
    pub number: i64,
    pub at: Time,
    pub entry: AuditEntry,
}

pub(super) async fn follow(connection: &mut Connection, journal: i64, facts: &[Fact]) -> Result<(), Error> {
    let mut entries = Vec::new();
    for fact in facts {
        if let Event::Audited(entry) = &fact.event {
            entries.push((fact.at, entry));
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    let last = connection.integer("SELECT MAX(number) FROM audit WHERE journal = ?", &values![journal]).await?;
    let rows = (last.unwrap_or(0) + 1..).zip(entries).flat_map(|(number, (at, entry))| {
        let actor = entry.actor.uid.map(|uid| i64::from(uid.0));
        values![journal, number, at.0, entry.kind as i64, actor, entry.encode_to_vec()]
    });
    AUDIT.run(connection, &Vec::from_iter(rows)).await
}

impl Accounts {
    /// One page of the entries after the number `after`. It is empty once there are no more.
    pub async fn audit(&mut self, journal: i64, search: &AuditSearch<'_>, after: i64) -> Result<Vec<Audited>, Error> {
        let mut sql = "SELECT number, happened, record FROM audit \
                       WHERE journal = ? AND number > ? AND happened >= ? AND happened < ?"
            .to_owned();
        if !search.kinds.is_empty() {
            sql += &format!(" AND kind IN ({})", list(search.kinds.iter().map(|kind| *kind as i64)));
        }
        if !search.actors.is_empty() {
            sql += &format!(" AND actor IN ({})", list(search.actors.iter().map(|uid| i64::from(uid.0))));
        }
        sql += &format!(" ORDER BY number LIMIT {PAGE_ROWS}");
        let mut page = Vec::new();
        let mut bytes = 0;
        let mut take = |row: Row| {
            let record: &[u8] = row.get(2)?;
            bytes += record.len();
            page.push(Audited { number: row.get(0)?, at: Time(row.get(1)?), entry: AuditEntry::decode(record)? });
            Ok(bytes < PAGE_BYTES)
        };
        let values = values![journal, after, search.window.start.0, search.window.end.0];
        self.connection.each(&sql, &values, &mut take).await?;
        Ok(page)
    }

    /// The entries about jobs go when the jobs do. The last entry stays, so that no number is given twice.
    pub async fn purge_audit_of_jobs(&mut self, journal: i64, before: Time) -> Result<(), Error> {
        let last =
            self.connection.integer("SELECT MAX(number) FROM audit WHERE journal = ?", &values![journal]).await?;
        let sql = "DELETE FROM audit WHERE journal = ? AND happened < ? AND kind = ? AND number < ?";
        let purged = async {
            let mut transaction = self.connection.begin().await?;
            transaction.execute(sql, &values![journal, before.0, AuditKind::Job as i64, last.unwrap_or(0)]).await?;
            transaction.commit().await
        };
        let result = purged.await;
        self.roll_back_on_error(result).await
    }
}
