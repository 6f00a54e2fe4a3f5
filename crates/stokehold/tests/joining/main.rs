//! Hosts that join a cluster: the real daemons, each started from a YAML file, on loopback.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod accounts;
mod authority;
#[path = "../cluster/mod.rs"]
mod cluster;
mod controllers;
mod hosts;
mod members;
mod refusals;
mod roles;
mod settings;
