//! The suites of `tests/lab`, each on a fresh cluster in namespaces of its own, with the users alice and bob.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path).canonicalize().unwrap()
}

/// Whether the lab's program passed. What it prints goes to the test's output.
fn lab(options: &[&str], program: &str, arguments: &[&str]) -> bool {
    let mut lab = Command::new(project("tests/lab/lab"));
    lab.arg(env!("CARGO_BIN_EXE_stokehold")).args(options);
    lab.arg("--").arg(project("tests/lab").join(program)).args(arguments);
    let output = lab.output().unwrap();
    println!("{arguments:?}\n{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    output.status.success()
}

#[test]
#[ignore = "needs root"]
fn every_file_of_cases_passes() {
    let files = std::fs::read_dir(project("tests/cases")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<PathBuf> =
        files.filter(|path| path.extension().is_some_and(|ending| ending == "cases")).collect();
    files.sort();
    assert!(files.iter().any(|path| path.ends_with("batch.cases")));
    // They mostly wait, so two run at a time.
    let (files, failed) = (Mutex::new(files), Mutex::new(Vec::new()));
    let work = || {
        for path in std::iter::from_fn(|| files.lock().unwrap().pop()) {
            if !lab(&[], "conform", &[path.to_str().unwrap()]) {
                failed.lock().unwrap().push(path);
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "cases failed in {failed:?}");
}

#[test]
#[ignore = "needs root"]
fn every_check_of_a_fault_passes() {
    let checks = std::fs::read_dir(project("tests/lab/faults")).unwrap().map(|entry| entry.unwrap().path());
    let mut checks: Vec<PathBuf> = checks.collect();
    checks.sort();
    assert!(!checks.is_empty());
    let mut failed = Vec::new();
    for check in checks {
        // Each starts a lab of its own.
        let output = Command::new(&check).arg(env!("CARGO_BIN_EXE_stokehold")).output().unwrap();
        println!("{check:?}\n{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        if !output.status.success() {
            failed.push(check);
        }
    }
    assert!(failed.is_empty(), "these failed: {failed:?}");
}

#[test]
#[ignore = "needs root"]
fn gpus_are_chosen_by_their_kind() {
    let cases = project("tests/cases/typed/gpus.cases");
    assert!(lab(&["--set", "compute.gres=gpu:a100:2,gpu:v100:1"], "conform", &[cases.to_str().unwrap()]));
}

#[test]
#[ignore = "needs root"]
fn htcondors_commands_run_a_pool_of_four_cpus() {
    let cases = project("tests/cases/pool/condor-ours.cases");
    assert!(lab(&["--cpus", "2"], "conform", &[cases.to_str().unwrap()]));
}

#[test]
#[ignore = "needs root"]
fn no_acknowledged_job_is_lost_or_run_twice_while_each_daemon_is_killed() {
    assert!(lab(&[], "crash", &["--rounds", "5"]));
}

#[test]
#[ignore = "needs root"]
fn no_job_is_lost_with_the_journal_and_the_accounts_on_any_server() {
    std::thread::scope(|scope| {
        for server in ["mariadb", "mysql", "postgres"] {
            scope.spawn(move || assert!(lab(&["--database", server], "crash", &["--rounds", "2"]), "{server}"));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_site_of_many_hosts_survives_each_role_being_killed_frozen_and_cut_off() {
    let output = Command::new(project("tests/hosts/run")).arg(env!("CARGO_BIN_EXE_stokehold")).output().unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success());
}
