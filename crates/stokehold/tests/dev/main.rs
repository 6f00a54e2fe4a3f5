//! Dev mode's contract, from outside.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../cluster/mod.rs"]
mod cluster;
mod command;
mod folder;
mod supervision;
mod users;

use std::process::Command;

fn dev(arguments: &[&str]) -> Command {
    let mut command = Command::new(cluster::STOKEHOLD);
    command.arg("dev").args(arguments);
    command
}

/// What a command that must fail says.
#[track_caller]
fn complaint(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}
