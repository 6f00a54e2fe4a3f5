//! Files that travel with jobs: in a dev cluster, and between hosts that cannot see one another's files.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod apart;
#[path = "../cluster/mod.rs"]
mod cluster;
mod faults;
mod rules;
