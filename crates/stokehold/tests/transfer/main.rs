//! Files that travel with jobs: in a dev cluster, and between hosts that cannot see one another's files.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod apart;
#[path = "../cluster/mod.rs"]
mod cluster;
mod faults;
mod rules;

/// The names of the bundles in the spool of the controller with this state folder.
fn spooled(folder: &std::path::Path) -> Vec<String> {
    let mut connection = store::sql::Connection::new(store::Location::File(store::spool::SCHEMA.file(folder)));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let rows = runtime.block_on(connection.rows("SELECT name FROM spool_bundles", &[])).unwrap();
    runtime.block_on(connection.close());
    rows.iter().map(|row| row.get(0).unwrap()).collect()
}

fn await_empty_spool(cluster: &cluster::Cluster) {
    cluster::until("the spool is empty", || spooled(&cluster.path("state/controller")).is_empty());
}
