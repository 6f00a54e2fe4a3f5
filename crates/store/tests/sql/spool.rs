use model::{BlobId, JobId, Time, Token, Uid};
use stokehold_store::Location;
use stokehold_store::spool::{Bundle, Offer, Put, SCHEMA, Spool};

use crate::daemon;

const ALICE: Uid = Uid(u32::MAX - 1);
const QUOTA: u64 = 1 << 20;

fn id(number: u8) -> BlobId {
    BlobId(vec![number; 32])
}

async fn put(spool: &mut Spool, bundle: Bundle, number: u8, bytes: Option<usize>) -> Put {
    let content = bytes.map(|bytes| vec![number; bytes]);
    let offer = Offer { uid: ALICE, bundle, id: &id(number), content: content.as_deref() };
    spool.put(offer, QUOTA, Time(5)).await.unwrap()
}

async fn remove(spool: &mut Spool, bundle: Bundle) {
    while !spool.remove_some(ALICE, bundle).await.unwrap() {}
}

pub async fn chunks_are_stored_once_and_held_to_the_quota(location: &Location) {
    let (_folder, database) = daemon(&SCHEMA, location);
    let lease = database.lead("first").await;
    let spool = &mut Spool::under(&database, &lease).await.unwrap();
    let inputs = Bundle::Inputs(Token(1, 2));
    let first = Bundle::Outputs(JobId(7), 1);
    let second = Bundle::Outputs(JobId(8), 0);
    let large = Some(600 << 10);

    assert_eq!(put(spool, inputs, 1, None).await, Put::Unknown);
    assert_eq!(put(spool, inputs, 1, large).await, Put::Stored);
    assert_eq!(spool.get(ALICE, first, &id(1)).await.unwrap(), None);
    assert_eq!(spool.get(Uid(5), inputs, &id(1)).await.unwrap(), None);
    assert_eq!(put(spool, first, 1, None).await, Put::Stored);
    assert_eq!(put(spool, inputs, 2, large).await, Put::OverQuota);

    // One bundle of outputs at a time may pass the quota.
    assert_eq!(put(spool, first, 2, large).await, Put::Stored);
    assert_eq!(put(spool, second, 3, large).await, Put::OverQuota);
    for number in 100..170 {
        assert_eq!(put(spool, first, number, Some(10)).await, Put::Stored);
    }
    spool.seal(ALICE, first, b"first").await.unwrap();
    spool.seal(ALICE, first, b"again").await.unwrap();
    assert_eq!(spool.record(ALICE, first).await.unwrap().unwrap(), b"first");
    assert_eq!(spool.bundles(ALICE).await.unwrap(), [(inputs, Time(5)), (first, Time(5))]);

    remove(spool, inputs).await;
    assert_eq!(spool.get(ALICE, first, &id(1)).await.unwrap().map(|chunk| chunk.len()), large);
    let recounted = Spool::under(&database, &lease).await.unwrap().used(ALICE).await.unwrap();
    assert_eq!((spool.used(ALICE).await.unwrap(), spool.users().await.unwrap()), (recounted, vec![ALICE]));
    remove(spool, first).await;
    assert_eq!(put(spool, second, 1, None).await, Put::Unknown);
    assert_eq!((spool.used(ALICE).await.unwrap(), spool.users().await.unwrap()), (0, vec![]));
    if let Some(file) = spool.file() {
        database.reader().execute("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await.unwrap();
        assert!(file.metadata().unwrap().len() < 100_000, "the room is given back");
    }
}
