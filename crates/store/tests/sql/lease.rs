use std::time::Duration;

use stokehold_store::sql::Connection;
use stokehold_store::{Error, Location};
use test_server::Server;

use crate::daemon;
use crate::statements::NEW;

const WRITE: &str = "UPDATE tally SET count = 77 WHERE id = 100";
const READ: &str = "SELECT count FROM tally WHERE id = 100";

pub async fn one_leads_and_its_predecessor_cannot_write(location: &Location) {
    let (_here, first) = daemon(&NEW, location);
    let (_there, second) = daemon(&NEW, location);
    let old = first.lead("first").await;
    let mut idle = first.open(&old).await.unwrap();
    let mut frozen = first.open(&old).await.unwrap();
    assert_eq!(second.try_lead("second").await.unwrap().unwrap_err(), "first");
    let mut transaction = frozen.begin().await.unwrap();
    transaction.execute(WRITE, &[]).await.unwrap();
    // As if the server's clock had jumped, so that the leader has no idea.
    let mut plain = Connection::new(location.clone());
    plain.execute("UPDATE leases SET expires = 0 WHERE name = 'test'", &[]).await.unwrap();
    let new = second.lead("second").await;
    assert!(new.epoch() > old.epoch());
    assert!(transaction.commit().await.is_err());
    assert!(matches!(idle.execute(WRITE, &[]).await, Err(Error::Deposed)));
    assert_eq!((old.is_held(), plain.integer(READ, &[]).await.unwrap()), (false, Some(2)));
}

pub async fn a_leader_that_is_idle_between_transactions_keeps_its_connection(location: &Location) {
    let (_folder, database) = daemon(&NEW, location);
    let mut connection = database.open(&database.lead("only").await).await.unwrap();
    connection.execute("CREATE TEMPORARY TABLE mine (id BIGINT PRIMARY KEY)", &[]).await.unwrap();
    // Longer than a transaction may be idle.
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(connection.integer("SELECT COUNT(*) FROM mine", &[]).await.unwrap(), Some(0));
}

pub async fn a_restarted_leader_does_not_wait_for_itself(location: &Location) {
    let (_folder, database) = daemon(&NEW, location);
    let old = database.lead("only").await;
    let mut connection = database.open(&old).await.unwrap();
    let new = database.try_lead("only").await.unwrap().unwrap();
    assert_eq!(new.epoch(), old.epoch() + 1);
    assert!(matches!(connection.execute(WRITE, &[]).await, Err(Error::Deposed)));
}

pub async fn a_lost_server_leaves_a_commit_in_doubt_and_ends_the_lease(server: &mut Server, location: &Location) {
    let (_folder, database) = daemon(&NEW, location);
    let lease = database.lead("only").await;
    let mut connection = database.open(&lease).await.unwrap();
    let mut reader = database.reader();
    reader.integer(READ, &[]).await.unwrap();
    let mut transaction = connection.begin().await.unwrap();
    transaction.execute(WRITE, &[]).await.unwrap();
    server.kill();
    assert!(matches!(transaction.commit().await, Err(Error::Uncertain { .. })));
    assert!(matches!(connection.execute(WRITE, &[]).await, Err(Error::Unreachable { .. } | Error::Deposed)));
    lease.lapsed().await;
    server.resume();
    assert_eq!(reader.integer(READ, &[]).await.unwrap(), Some(2));
    assert!(database.lead("only").await.epoch() > lease.epoch() && !lease.is_held());
}
