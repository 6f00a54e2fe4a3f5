//! What each search costs a server, as the server itself counts it. SQLite's plans are checked beside the other tests.

use test_server::{Kind, Server};

use super::*;

const JOBS: u64 = 6000;
const TASKS: u32 = 3000;
/// Of one range of an index, for a page of ten.
const ROWS: f64 = 400.0;

/// Jobs of fifty users, one each ten minutes, and then an array whose tasks were all submitted in one moment.
fn many() -> Vec<Fact> {
    let each = (1..=JOBS).flat_map(|id| {
        let at = id.cast_signed() * HOUR / 6;
        [submitted(Job { uid: Uid(id as u32 % 50), ..job(id, at) }), ended(id, at + 1000, JobState::Completed)]
    });
    let tasks = (0..TASKS).map(|task| split(JOBS + 1, JOBS + 2 + u64::from(task), task));
    each.chain([submitted(array(JOBS + 1, 2000 * HOUR, TASKS + 1))]).chain(tasks).collect()
}

/// The index and the number of rows of each read of `jobs`.
async fn reads(kind: Kind, connection: &mut Connection, sql: &str) -> Vec<(String, f64)> {
    if kind == Kind::MySql {
        let plan = connection.row(&format!("EXPLAIN ANALYZE {sql}"), &[]).await.unwrap().unwrap();
        // A look-up of one row by its whole key is made while the query is planned.
        let is_read = |line: &&str| line.contains(" on jobs") || line.contains("Rows fetched before execution");
        let count = |line: &str| line.split_once("(actual")?.1.split_once("rows=")?.1.split(' ').next()?.parse().ok();
        let reads = plan.get::<&str>(0).unwrap().lines().filter(is_read);
        return reads.map(|line| (line.to_owned(), count(line).unwrap_or(0.0))).collect();
    }
    if kind == Kind::MariaDb {
        let plan = connection.rows(&format!("ANALYZE {sql}"), &[]).await.unwrap();
        let text = |row: &crate::sql::Row, column| row.get::<Option<String>>(column).unwrap().unwrap_or_default();
        let reads = plan.iter().filter(|row| text(row, 2) == "jobs");
        return reads.map(|row| (text(row, 5), text(row, 9).parse().unwrap_or(0.0))).collect();
    }
    let mut reads: Vec<(String, f64)> = Vec::new();
    for row in connection.rows(&format!("EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) {sql}"), &[]).await.unwrap() {
        let line: &str = row.get(0).unwrap();
        let count = |after| line.split_once(after)?.1.split(' ').next()?.parse::<f64>().ok();
        if line.contains(" on jobs") {
            reads.push((line.to_owned(), count("rows=").unwrap_or(0.0)));
        } else if let Some((read, removed)) = reads.last_mut().zip(count("Rows Removed by Filter: ")) {
            read.1 += removed;
        }
    }
    reads
}

async fn check(kind: Kind) {
    let server = Server::start(kind);
    let folder = TempDir::new().unwrap();
    let location = Location::new(&server.database("stokehold"), folder.path());
    let database = Database::new(&SCHEMA, location, folder.path()).unwrap();
    let mut accounts = Accounts::under(&database, &database.lead("test").await).await.unwrap();
    let mut follower = accounts.follow("lab", "first").await.unwrap();
    for (position, facts) in (1..).zip(many().chunks(500)) {
        accounts.apply(&mut follower, &batch(facts, position), Time(0)).await.unwrap();
    }
    let mut connection = database.reader();
    let dialect = database.location().dialect();
    // As the servers do by themselves, a little later.
    connection.rows(if kind == Kind::Postgres { "ANALYZE jobs" } else { "ANALYZE TABLE jobs" }, &[]).await.unwrap();
    let family = JobId(JOBS + 1);
    let middle = Some(AttemptKey { submitted: 500 * HOUR, ..AttemptKey::default() });
    let in_array =
        Some(AttemptKey { submitted: 2000 * HOUR, family: signed(family.0), task: 1500, ..AttemptKey::default() });
    let day = Window { since: Time(500 * HOUR), until: Time(524 * HOUR), users: &[] };
    let window = |window, after| find::window_sql(dialect, 1, window, after, 10);
    let families = |run: &[_], after| find::families_sql(dialect, 1, run, after, 10);
    let by_key = read::conditions(1, &[AttemptKey { job: 3000, ..AttemptKey::default() }]).next().unwrap().1;
    for sql in [
        window(day, None),
        window(Window { users: &[Uid(7)], ..day }, None),
        window(Window { users: &[Uid(7), Uid(8)], ..day }, None),
        window(EVER, None),
        window(EVER, middle),
        window(EVER, in_array),
        window(Window { users: &[Uid(1000)], ..EVER }, in_array),
        families(&[(JobId(5), Tasks::All), (JobId(4000), Tasks::All)], None),
        families(&[(family, Tasks::All)], None),
        families(&[(family, Tasks::All)], in_array),
        families(&[(family, Tasks::Some([3, 2900].into()))], None),
        format!("SELECT record FROM jobs WHERE {by_key}"),
    ] {
        let reads = reads(kind, &mut connection, &sql).await;
        assert!(!reads.is_empty() && reads.iter().all(|(_, rows)| *rows <= ROWS), "{sql}: {reads:#?}");
    }
}

#[tokio::test]
#[ignore = "needs a database server"]
async fn no_search_makes_mariadb_read_far_more_than_it_returns() {
    check(Kind::MariaDb).await;
}

#[tokio::test]
#[ignore = "needs a database server"]
async fn no_search_makes_mysql_read_far_more_than_it_returns() {
    check(Kind::MySql).await;
}

#[tokio::test]
#[ignore = "needs a database server"]
async fn no_search_makes_postgres_read_far_more_than_it_returns() {
    check(Kind::Postgres).await;
}
