//! Upgrades from release 0.1.0, by the checks in `tests/lab/upgrade`.
//!
//! `STOKEHOLD_OLD_EXECUTABLES` names a folder with that release's executables. `tests/lab/upgrade/build-old` makes one.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::Path;
use std::process::Command;

#[track_caller]
fn run_check(name: &str, arguments: &[&str]) {
    let old = std::env::var_os("STOKEHOLD_OLD_EXECUTABLES")
        .expect("set STOKEHOLD_OLD_EXECUTABLES to the folder that `tests/lab/upgrade/build-old` prints");
    let new = Path::new(env!("CARGO_BIN_EXE_stokehold")).parent().unwrap();
    let check = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/lab/upgrade").join(name);
    let output = Command::new(check).arg(old).arg(new).args(arguments).output().unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());
}

#[test]
#[ignore = "needs root and the old release's executables"]
fn state_that_the_old_release_stored_as_commits_opens_whole() {
    run_check("stored-state", &["commits"]);
}

#[test]
#[ignore = "needs root and the old release's executables"]
fn state_that_the_old_release_stored_as_a_snapshot_opens_whole() {
    run_check("stored-state", &["snapshot"]);
}

#[test]
#[ignore = "needs root and the old release's executables"]
fn jobs_under_the_old_releases_step_survive_a_refresh_and_stay_controllable() {
    run_check("running-jobs", &[]);
}

#[test]
#[ignore = "needs root and the old release's executables"]
fn a_node_of_the_old_release_is_told_that_it_is_too_old_and_keeps_its_job() {
    run_check("old-node", &[]);
}
