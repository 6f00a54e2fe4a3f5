//! The crates keep to their layers, as `docs/architecture.md` draws them.
#![cfg(test)]

use std::collections::BTreeSet;
use std::process::Command;

/// A crate uses only those on the lines above its own.
const LAYERS: &[&[&str]] = &[
    &["model", "helper"],
    &["proto", "scheduler"],
    &["config", "ipc"],
    &["api", "launch"],
    &["transport", "store", "transfer", "gpus", "rules", "test-server"],
    &["controller", "dbd", "compute", "gateway", "step", "hooks"],
    &["cli"],
    &["stokehold"],
];

fn package(name: &str) -> String {
    if name == "stokehold" { name.into() } else { format!("stokehold-{name}") }
}

/// The packages that `cargo tree` lists with these arguments, ours without their prefix.
fn tree(arguments: &[&str]) -> BTreeSet<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["tree", "--locked", "--offline", "--edges", "normal", "--prefix", "none"]).args(arguments);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout).unwrap();
    let names = lines.lines().filter_map(|line| line.split_whitespace().next());
    names.map(|name| name.trim_start_matches("stokehold-").to_owned()).collect()
}

fn direct_dependencies(name: &str) -> BTreeSet<String> {
    let mut found = tree(&["--package", &package(name), "--depth", "1"]);
    found.remove(name);
    found
}

fn all_dependencies(name: &str) -> BTreeSet<String> {
    tree(&["--package", &package(name)])
}

fn layer_of(name: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&name))
}

#[track_caller]
fn assert_lacks(dependencies: &BTreeSet<String>, user: &str, forbidden: &[&str]) {
    for name in forbidden {
        assert!(!dependencies.contains(*name), "{user} depends on {name}");
    }
}

#[test]
fn every_crate_has_a_layer_and_uses_only_those_above_it() {
    for name in tree(&["--workspace", "--depth", "0"]) {
        let own = layer_of(&name).unwrap_or_else(|| panic!("{name} is in no layer"));
        for used in direct_dependencies(&name) {
            assert!(layer_of(&used).is_none_or(|layer| layer < own), "{name} may not use {used}");
        }
    }
}

#[test]
fn the_domain_and_the_scheduler_know_no_encoding_and_no_runtime() {
    for name in ["model", "scheduler"] {
        assert_lacks(&all_dependencies(name), name, &["prost", "tokio", "rustix", "nix"]);
    }
}

#[test]
fn a_front_end_reaches_the_cluster_through_the_api_alone() {
    assert!(direct_dependencies("cli").contains("api"));
    assert_lacks(&direct_dependencies("cli"), "cli", &["proto", "prost"]);
    assert_lacks(&all_dependencies("cli"), "cli", &["scheduler", "store", "transport", "controller", "dbd"]);
}

#[test]
fn what_starts_once_for_each_job_carries_no_runtime_sql_or_tls() {
    for name in ["cli", "step", "api"] {
        assert_lacks(&all_dependencies(name), name, &["tokio", "sqlx", "rustls"]);
    }
}

#[test]
fn the_helper_uses_no_other_crate_of_the_workspace() {
    let ours: Vec<String> = direct_dependencies("helper").into_iter().filter(|used| layer_of(used).is_some()).collect();
    assert_eq!(ours, [""; 0]);
}
