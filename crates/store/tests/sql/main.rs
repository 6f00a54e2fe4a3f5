//! The same checks on each of the three databases. A server is started once for all of its checks.
#![allow(clippy::unwrap_used)]

mod journal;
mod lease;
mod spool;
mod statements;

use stokehold_store::sql::Connection;
use stokehold_store::{Database, Location, Schema};
use tempfile::TempDir;
use test_server::{Kind, Server};

/// A daemon's claim, from a folder of its own.
fn daemon(schema: &'static Schema, location: &Location) -> (TempDir, Database) {
    let folder = TempDir::new().unwrap();
    let database = Database::new(schema, location.clone(), folder.path()).unwrap();
    (folder, database)
}

fn location(server: &Server, name: &str) -> Location {
    Location::new(&server.database(name), server.folder())
}

async fn check_statements(location: &Location) {
    statements::values_come_back_as_they_were_written(location).await;
    statements::an_unfinished_transaction_leaves_nothing(location).await;
    statements::a_migration_that_was_cut_short_is_finished(location).await;
}

async fn check_server(kind: Kind) {
    let mut server = Server::start(kind);
    let location = location(&server, "stokehold");
    check_statements(&location).await;
    journal::what_is_committed_is_read_again(&location).await;
    spool::chunks_are_stored_once_and_held_to_the_quota(&location).await;
    statements::a_wrong_password_is_named_and_not_shown(&server).await;
    // MySQL makes itself a certificate.
    if kind != Kind::MySql {
        statements::a_server_without_tls_is_refused_if_that_is_required(&server).await;
    }
    lease::one_leads_and_its_predecessor_cannot_write(&location).await;
    lease::a_leader_that_is_idle_between_transactions_keeps_its_connection(&location).await;
    lease::a_restarted_leader_does_not_wait_for_itself(&location).await;
    lease::a_lost_server_leaves_a_commit_in_doubt_and_ends_the_lease(&mut server, &location).await;
}

#[tokio::test]
async fn sqlite_passes_every_check() {
    let folder = TempDir::new().unwrap();
    check_statements(&Location::File(folder.path().join("test.db"))).await;
    journal::what_is_committed_is_read_again(&Location::File(folder.path().join("journal.db"))).await;
    spool::chunks_are_stored_once_and_held_to_the_quota(&Location::File(folder.path().join("spool.db"))).await;
}

#[tokio::test]
#[ignore = "needs a database server"]
async fn mariadb_passes_every_check() {
    check_server(Kind::MariaDb).await;
}

#[tokio::test]
#[ignore = "needs a database server"]
async fn mysql_passes_every_check() {
    check_server(Kind::MySql).await;
}

#[tokio::test]
#[ignore = "needs a database server"]
async fn postgres_passes_every_check() {
    check_server(Kind::Postgres).await;
}

#[tokio::test]
#[ignore = "needs a database server"]
async fn mysql_takes_a_password_that_it_has_not_cached_with_or_without_tls() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut server = Server::start_with(Kind::MySql, &["127.0.0.1", &port]);
    for (options, is_encrypted) in [("?ssl-mode=disable", false), ("", true)] {
        // A restart empties the cache.
        server.resume();
        let mut settings = server.database("stokehold");
        settings.url = Some(format!("mysql://stokehold@127.0.0.1:{port}/stokehold{options}").parse().unwrap());
        let mut connection = Connection::new(Location::new(&settings, server.folder()));
        let status = connection.row("SHOW SESSION STATUS LIKE 'Ssl_cipher'", &[]).await.unwrap().unwrap();
        assert_eq!(!status.get::<&str>(1).unwrap().is_empty(), is_encrypted);
    }
}
