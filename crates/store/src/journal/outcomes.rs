//! The outcomes of jobs that have left memory. Recent ones have a row each, and older ones a row for a block of ids.

use model::{JobId, OldOutcomes, Outcome, Token, Uid};
use proto::Message;

use super::{Journal, verified_bytes};
use crate::checksum::checksum;
use crate::sql::{Insert, Value};
use crate::{Corruption, Error, values};

static BLOCKS: Insert = Insert::replacing("old_outcomes", "block", "record checksum");

/// The most that are folded in one go. Each changes another page of the tokens' index.
const FOLDED_AT_ONCE: i64 = 128;

impl Journal {
    pub async fn outcome(&mut self, id: JobId) -> Result<Option<Outcome>, Error> {
        let key = id.0 as i64;
        let sql = "SELECT record, checksum FROM outcomes WHERE id = ?";
        let Some(row) = self.connection.row(sql, &values![key]).await? else {
            return Ok(self.old_outcomes(id).await?.get(id));
        };
        let record = verified_bytes(&row, 0, &[key]).ok_or(Corruption::Outcome(id))?;
        Ok(Some(Outcome { id, ..Outcome::decode(record)? }))
    }

    /// The job that this token submitted, if it has left memory and its outcome has not been folded.
    pub async fn submitted_by(&mut self, uid: Uid, token: Token) -> Result<Option<JobId>, Error> {
        let sql = "SELECT id FROM outcomes WHERE token = ? AND uid = ?";
        let found = self.connection.integer(sql, &values![token.to_bytes().to_vec(), uid.0]).await?;
        let Some(id) = found else { return Ok(None) };
        Ok(self.outcome(JobId(id as u64)).await?.map(|outcome| outcome.id))
    }

    /// Those of the block that has this id.
    async fn old_outcomes(&mut self, id: JobId) -> Result<OldOutcomes, Error> {
        let block = OldOutcomes::block_of(id) as i64;
        let sql = "SELECT record, checksum FROM old_outcomes WHERE block = ?";
        let Some(row) = self.connection.row(sql, &values![block]).await? else { return Ok(OldOutcomes::default()) };
        Ok(OldOutcomes::decode(verified_bytes(&row, 0, &[block]).ok_or(Corruption::Outcome(id))?)?)
    }

    /// Folds a few of the outcomes with ids in this range into their block. Returns the id to go on from, unless there
    /// were none. Whatever is damaged stays as it is, so that a dependency on it is still told so.
    pub async fn fold_outcomes(&mut self, from: JobId, below: JobId) -> Result<Option<JobId>, Error> {
        let sql = "SELECT id, record, checksum FROM outcomes WHERE id >= ? AND id < ? ORDER BY id LIMIT ?";
        let rows = self.connection.rows(sql, &values![from.0 as i64, below.0 as i64, FOLDED_AT_ONCE]).await?;
        let Some(first) = rows.first() else { return Ok(None) };
        let first = JobId(first.get::<i64>(0)? as u64);
        let number = OldOutcomes::block_of(first);
        let mut block = match self.old_outcomes(first).await {
            Err(Error::Corrupt(_)) => return Ok(Some(JobId((number + 1) * OldOutcomes::IDS))),
            block => block?,
        };
        let mut last = first;
        let mut folded = Vec::new();
        for row in &rows {
            let key = row.get::<i64>(0)?;
            if OldOutcomes::block_of(JobId(key as u64)) != number {
                break;
            }
            last = JobId(key as u64);
            if let Some(Ok(outcome)) = verified_bytes(row, 1, &[key]).map(Outcome::decode) {
                block.add(Outcome { id: last, ..outcome });
                folded.push(Value::from(key));
            }
        }
        let record = block.encode_to_vec();
        let sum = checksum(&[number as i64], &record);
        let mut transaction = self.connection.begin().await?;
        BLOCKS.run(&mut transaction, &values![number as i64, record, sum]).await?;
        super::remove(&mut transaction, "outcomes", "id", &folded).await?;
        transaction.commit().await?;
        Ok(Some(last.next()))
    }
}
