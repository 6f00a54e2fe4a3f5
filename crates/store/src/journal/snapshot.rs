//! The snapshot: a head and an index, which are replaced together, and pieces that never change. A piece is written
//! before any index names it, and removed after the last has ceased to, so each of these writes can be a short one.

use super::{Journal, TIMEOUT, verified_bytes};
use crate::checksum::checksum;
use crate::sql::{Connection, Insert, Transaction, Value};
use crate::{Corruption, Error, values};

static PARTS: Insert = Insert::new("snapshot", "part position bytes checksum");
static PIECES: Insert = Insert::replacing("pieces", "number", "bytes checksum");

/// The row of a snapshot that holds the number of its parts, so that none can go missing unnoticed.
const COUNT_OF_PARTS: i64 = -1;
const INDEX: i64 = -2;
/// How many pieces are read at once. The driver's thread keeps the memory that it has once needed for them.
const PAGE_PIECES: i64 = 16;

/// The state after the commit at `position`, but for its pieces.
#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    pub position: u64,
    /// The head. Before format 3, lists of jobs follow it.
    pub parts: Vec<Vec<u8>>,
    /// Absent before format 3.
    pub index: Option<Vec<u8>>,
}

/// Sees one snapshot whole, whatever the leader does meanwhile.
pub struct SnapshotReader<'c>(pub(super) Transaction<'c>);

impl SnapshotReader<'_> {
    pub async fn snapshot(&mut self) -> Result<Snapshot, Error> {
        let mut snapshot = Snapshot::default();
        let mut count = None;
        let mut has_checksums = false;
        let sql = "SELECT part, position, bytes, checksum FROM snapshot WHERE part >= ? ORDER BY part LIMIT 1";
        let mut next = INDEX;
        while let Some(row) = self.0.row(sql, &values![next]).await? {
            let part = row.get(0)?;
            let position = row.get::<i64>(1)?;
            let bytes = verified_bytes(&row, 2, &[part, position]).ok_or(Corruption::SnapshotPart(part))?;
            has_checksums |= row.get::<Option<i64>>(3)?.is_some();
            snapshot.position = position as u64;
            match part {
                INDEX => snapshot.index = Some(bytes.to_vec()),
                COUNT_OF_PARTS => count = bytes.first_chunk().map(|count| u64::from_be_bytes(*count)),
                _ => snapshot.parts.push(bytes.to_vec()),
            }
            next = part + 1;
        }
        if has_checksums && count != Some(snapshot.parts.len() as u64 + u64::from(snapshot.index.is_some())) {
            return Err(Corruption::MissingSnapshotPart.into());
        }
        Ok(snapshot)
    }

    /// Shows `take` the pieces with these numbers, which must ascend.
    pub async fn pieces(
        &mut self,
        numbers: &[u64],
        take: &mut (impl FnMut(u64, &[u8]) -> Result<(), Error> + Send),
    ) -> Result<(), Error> {
        let sql = "SELECT number, bytes, checksum FROM pieces WHERE number >= ? ORDER BY number LIMIT ?";
        let mut wanted = numbers.iter().map(|number| *number as i64).peekable();
        while let Some(&first) = wanted.peek() {
            let mut take_row = |row: crate::sql::Row| {
                let number = row.get::<i64>(0)?;
                if wanted.next_if_eq(&number).is_some() {
                    take(number as u64, verified_bytes(&row, 1, &[number]).ok_or(Corruption::SnapshotPart(number))?)?;
                }
                Ok(true)
            };
            self.0.each(sql, &values![first, PAGE_PIECES], &mut take_row).await?;
            if wanted.peek() == Some(&first) {
                return Err(Corruption::MissingSnapshotPart.into());
            }
        }
        Ok(())
    }

    /// Of all that are stored, whether or not the index names them.
    pub async fn piece_numbers(&mut self) -> Result<Vec<u64>, Error> {
        let rows = self.0.rows("SELECT number FROM pieces", &[]).await?;
        rows.iter().map(|row| Ok(row.get::<i64>(0)? as u64)).collect()
    }

    pub async fn finish(self) -> Result<(), Error> {
        self.0.commit().await
    }
}

impl Journal {
    pub async fn save_pieces(&mut self, pieces: &[(u64, Vec<u8>)]) -> Result<(), Error> {
        let mut rows = Vec::new();
        for (number, bytes) in pieces {
            rows.extend(values![*number as i64, bytes, checksum(&[*number as i64], bytes)]);
        }
        self.connection.execute_together(&PIECES.statements(self.connection.dialect(), &rows)?).await
    }

    /// Replaces the snapshot with one whose pieces have all been saved.
    pub async fn save_snapshot(&mut self, position: u64, head: &[u8], index: &[u8]) -> Result<(), Error> {
        // One of an earlier format has all of its jobs in this table, and takes a server a while to delete.
        self.connection.set_timeout(12 * TIMEOUT);
        let replaced = replace(&mut self.connection, position as i64, head, index).await;
        self.connection.set_timeout(TIMEOUT);
        replaced
    }

    pub async fn remove_pieces(&mut self, numbers: &[u64]) -> Result<(), Error> {
        let numbers = Vec::from_iter(numbers.iter().map(|number| Value::from(*number as i64)));
        super::remove(&mut self.connection, "pieces", "number", &numbers).await
    }
}

async fn replace(connection: &mut Connection, position: i64, head: &[u8], index: &[u8]) -> Result<(), Error> {
    let mut transaction = connection.begin().await?;
    transaction.execute("DELETE FROM snapshot", &[]).await?;
    for (part, bytes) in [(0, head), (INDEX, index), (COUNT_OF_PARTS, &2_u64.to_be_bytes())] {
        PARTS.run(&mut transaction, &values![part, position, bytes, checksum(&[part, position], bytes)]).await?;
    }
    transaction.commit().await
}
