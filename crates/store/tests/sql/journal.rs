use model::{BlobId, JobId, Outcome, Time, Token, Uid};
use ring::digest::{SHA256, digest};
use stokehold_store::journal::{Commit, Journal, SCHEMA, Snapshot, StoredCommit};
use stokehold_store::{Database, Error, Location, values};

use crate::daemon;

pub async fn what_is_committed_is_read_again(location: &Location) {
    let (_folder, database) = daemon(&SCHEMA, location);
    let mut journal = Journal::under(&database, &database.lead("first").await).await.unwrap();
    let kept = BlobId(digest(&SHA256, &[1, 2]).as_ref().to_vec());
    let unused = BlobId(digest(&SHA256, &[]).as_ref().to_vec());
    let outcome = Outcome { id: JobId(1 << 40), uid: Uid(u32::MAX - 1), ..Outcome::default() };
    let commit = Commit {
        rows: (0..7).map(|row| vec![row; 1 << 20]).collect(),
        blobs: [(kept.clone(), [1, 2].into()), (unused.clone(), [].into())].into(),
        outcomes: vec![outcome.clone(), outcome.clone()],
    };
    journal.commit(&commit).await.unwrap();
    journal.commit(&Commit { rows: vec![vec![9]], ..Commit::default() }).await.unwrap();
    assert!(!journal.prune(2).await.unwrap());
    journal.remove_blobs(std::slice::from_ref(&unused)).await.unwrap();
    journal.probe().await.unwrap();
    let id = journal.id().to_owned();

    let mut journal = Journal::under(&database, &database.lead("second").await).await.unwrap();
    assert_eq!((journal.id(), id.len(), journal.position()), (&id[..], 32, 8));
    let page = journal.follower().reader().after(0).await.unwrap();
    let firsts: Vec<_> = page.into_iter().map(|commit| (commit.position, commit.facts.unwrap()[0])).collect();
    assert_eq!(firsts, [(2, 1), (3, 2), (4, 3), (5, 4)]);
    assert_eq!(journal.reader().after(7).await.unwrap(), [StoredCommit { position: 8, facts: Some(vec![9]) }]);
    assert_eq!(journal.blob(&kept).await.unwrap(), [1, 2]);
    assert!(journal.blob(&unused).await.is_err());
    assert_eq!(journal.outcome(outcome.id).await.unwrap(), Some(outcome.clone()));
    old_outcomes_are_folded_and_still_answer(&database, &mut journal).await;
    a_snapshot_is_read_whole_or_not_at_all(&database, &mut journal).await;

    let mut tamperer = database.reader();
    for (table, column) in
        [("journal", "facts"), ("blobs", "bytes"), ("outcomes", "record"), ("old_outcomes", "record")]
    {
        tamperer.execute(&format!("UPDATE {table} SET {column} = ?"), &values![vec![8, 1]]).await.unwrap();
    }
    assert_eq!(journal.reader().after(7).await.unwrap()[0], StoredCommit { position: 8, facts: None });
    assert!(matches!(journal.blob(&kept).await, Err(Error::Corrupt(_))));
    for id in [outcome.id, JobId(4000)] {
        assert!(matches!(journal.outcome(id).await, Err(Error::Corrupt(_))));
    }
}

async fn old_outcomes_are_folded_and_still_answer(database: &Database, journal: &mut Journal) {
    let ended = |id: u64| Outcome {
        id: JobId(id),
        ended: Time(id as i64),
        failed_by: id.is_multiple_of(7).then_some(JobId(id)),
        token: Some(Token::default()),
        ..Outcome::default()
    };
    // They span two blocks, and job 4100 is still in the queue.
    let outcomes = (3900..4400).filter(|id| *id != 4100).map(ended).collect();
    journal.commit(&Commit { rows: vec![vec![9]], outcomes, ..Commit::default() }).await.unwrap();
    let mut from = Some(JobId(0));
    while let Some(next) = from {
        from = journal.fold_outcomes(next, JobId(4399)).await.unwrap();
    }
    let rows = database.reader().integer("SELECT COUNT(*) FROM outcomes WHERE id < 5000", &[]).await;
    assert_eq!(rows.unwrap(), Some(1));
    assert_eq!(journal.outcome(JobId(4399)).await.unwrap(), Some(ended(4399)));
    for id in 3890..4399 {
        let found = journal.outcome(JobId(id)).await.unwrap();
        let wanted = (id >= 3900 && id != 4100).then(|| ended(id).failed_by);
        assert_eq!(found.as_ref().map(|outcome| outcome.failed_by), wanted, "{id}");
        assert!(found.is_none_or(|outcome| outcome.ended >= Time(id as i64)), "{id}");
    }
}

async fn a_snapshot_is_read_whole_or_not_at_all(database: &Database, journal: &mut Journal) {
    let read = async |journal: &mut Journal| {
        let mut reader = journal.reader();
        let mut stored = reader.snapshot().await?;
        let mut pieces = Vec::new();
        let mut take = |_, bytes: &[u8]| {
            pieces.extend_from_slice(bytes);
            Ok(())
        };
        stored.pieces(&[1, 3, 40], &mut take).await?;
        let snapshot = stored.snapshot().await?;
        stored.finish().await?;
        Ok::<_, Error>((snapshot, pieces))
    };
    let mut tamperer = database.reader();
    for change in [
        "UPDATE snapshot SET position = 6",
        "DELETE FROM snapshot WHERE part = 0",
        "DELETE FROM snapshot WHERE part = -1",
        "DELETE FROM snapshot WHERE part = -2",
        "DELETE FROM pieces WHERE number = 3",
        "UPDATE pieces SET checksum = 1 WHERE number = 40",
    ] {
        journal.save_pieces(&Vec::from_iter((1..=40).map(|number| (number, vec![number as u8])))).await.unwrap();
        journal.remove_pieces(&[2, 39]).await.unwrap();
        journal.save_snapshot(7, &[1], &[]).await.unwrap();
        let snapshot = Snapshot { position: 7, parts: vec![vec![1]], index: Some(vec![]) };
        assert_eq!(read(journal).await.unwrap(), (snapshot, vec![1, 3, 40]));
        tamperer.execute(change, &[]).await.unwrap();
        assert!(matches!(read(journal).await, Err(Error::Corrupt(_))), "{change}");
    }
}
