use model::{BlobId, JobId, Outcome, Uid};
use ring::digest::{SHA256, digest};
use stokehold_store::journal::{Commit, Journal, SCHEMA, SnapshotPiece, StoredCommit};
use stokehold_store::{Error, Location, values};

use crate::daemon;

pub async fn what_is_committed_is_read_again(location: &Location) {
    let (_folder, database) = daemon(&SCHEMA, location);
    let mut journal = Journal::under(&database, &database.lead("first").await).await.unwrap();
    let kept = BlobId(digest(&SHA256, &[1, 2]).as_ref().to_vec());
    let unused = BlobId(vec![255; 32]);
    let outcome = Outcome { id: JobId(1 << 40), uid: Uid(u32::MAX - 1), ..Outcome::default() };
    let commit = Commit {
        rows: (0..7).map(|row| vec![row; 1 << 20]).collect(),
        blobs: vec![(kept.clone(), [1, 2].into()), (unused.clone(), [].into())],
        outcomes: vec![outcome.clone(), outcome.clone()],
    };
    journal.commit(&commit).await.unwrap();
    journal.commit(&Commit { rows: vec![vec![9]], ..Commit::default() }).await.unwrap();
    let pieces = [SnapshotPiece::Part(vec![1]), SnapshotPiece::Part(vec![]), SnapshotPiece::Unused(vec![unused])];
    assert_eq!(journal.save_snapshot(7, 2, pieces.into_iter()).await.unwrap(), 1);
    journal.probe().await.unwrap();
    let id = journal.id().to_owned();

    let mut journal = Journal::under(&database, &database.lead("second").await).await.unwrap();
    assert_eq!((journal.id(), id.len(), journal.position()), (&id[..], 32, 8));
    let page = journal.follower().await.unwrap().after(0).await.unwrap();
    let firsts: Vec<_> = page.into_iter().map(|commit| (commit.position, commit.facts.unwrap()[0])).collect();
    assert_eq!(firsts, [(2, 1), (3, 2), (4, 3), (5, 4)]);
    assert_eq!(journal.after(7).await.unwrap(), [StoredCommit { position: 8, facts: Some(vec![9]) }]);
    assert_eq!(journal.snapshot().await.unwrap().parts, [vec![1], vec![]]);
    assert_eq!(journal.blob(&kept).await.unwrap(), [1, 2]);
    assert_eq!(journal.blob_sizes().await.unwrap(), [(kept.clone(), 2)]);
    assert_eq!(journal.outcome(outcome.id).await.unwrap(), Some(outcome.clone()));

    let mut tamperer = database.reader();
    for (table, column) in [("journal", "facts"), ("blobs", "bytes"), ("outcomes", "record")] {
        tamperer.execute(&format!("UPDATE {table} SET {column} = ?"), &values![vec![8, 1]]).await.unwrap();
    }
    assert_eq!(journal.after(7).await.unwrap(), [StoredCommit { position: 8, facts: None }]);
    assert!(matches!(journal.blob(&kept).await, Err(Error::Corrupt(_))));
    assert!(matches!(journal.outcome(outcome.id).await, Err(Error::Corrupt(_))));
    for change in [
        "UPDATE snapshot SET position = 6",
        "DELETE FROM snapshot WHERE part = 1",
        "DELETE FROM snapshot WHERE part < 0",
    ] {
        journal
            .save_snapshot(7, 2, [SnapshotPiece::Part(vec![1]), SnapshotPiece::Part(vec![2])].into_iter())
            .await
            .unwrap();
        tamperer.execute(change, &[]).await.unwrap();
        assert!(matches!(journal.snapshot().await, Err(Error::Corrupt(_))), "{change}");
    }

    // What a reader sees if another leader replaces the snapshot between two of its parts.
    let parts = || [SnapshotPiece::Part(vec![1]), SnapshotPiece::Part(vec![2])].into_iter();
    journal.save_snapshot(8, 2, parts()).await.unwrap();
    let later = tamperer.integer("SELECT checksum FROM snapshot WHERE part = 1", &[]).await.unwrap().unwrap();
    journal.save_snapshot(7, 2, parts()).await.unwrap();
    tamperer.execute("UPDATE snapshot SET position = 8, checksum = ? WHERE part = 1", &values![later]).await.unwrap();
    assert!(matches!(journal.snapshot().await, Err(Error::Deposed)));
}
