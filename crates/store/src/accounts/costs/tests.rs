//! The sums that are made of these tables are checked through dbd, on each database.

use model::JobIdentity;
use tempfile::TempDir;

use super::*;
use crate::Location;
use crate::accounts::Accounts;
use crate::sql::Connection;

async fn upgraded(folder: &TempDir) -> Accounts {
    let path = folder.path().join("accounts.db");
    std::fs::write(&path, "").unwrap();
    let mut plain = Connection::new(Location::File(path.clone()));
    plain.execute(include_str!("../../../tests/accounts-format-1.sql"), &[]).await.unwrap();
    plain.close().await;
    Accounts::open(&path).await.unwrap()
}

#[tokio::test]
async fn the_attempts_that_ran_under_the_first_format_are_found() {
    let folder = TempDir::new().unwrap();
    let mut accounts = upgraded(&folder).await;
    let runs = accounts.runs(1, Time(0)..Time::NEVER).await.unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(model::Job::label)), ["1", "2_0", "4"]);
    let end = runs[2].ended().unwrap();
    assert_eq!(accounts.runs(1, Time(end.0 - 1)..end).await.unwrap(), runs[2..]);
}

#[tokio::test]
async fn a_window_is_read_from_ranges_of_the_indexes_by_time() {
    let folder = TempDir::new().unwrap();
    let mut accounts = upgraded(&folder).await;
    for table in ["runs WHERE journal = 1", "history WHERE journal = 1 AND kind = 1"] {
        let sql = read::overlapping(&format!("SELECT record FROM {table}"), Time(HOUR_MS)..Time(2 * HOUR_MS));
        let plan = accounts.connection.rows(&format!("EXPLAIN QUERY PLAN {sql}"), &[]).await.unwrap();
        let lines = plan.iter().map(|row| row.get::<&str>(3).unwrap());
        let ranges =
            lines.filter(|line| line.contains("_by_time") && line.contains("span=? AND started>? AND started<?"));
        assert_eq!(ranges.count(), SPANS.len(), "{plan:?}");
    }
}
