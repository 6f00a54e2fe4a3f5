//! Whom a cluster serves. The accounts `daemon` (1) and `bin` (2) are on every Linux host.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::cluster::{Cluster, STOKEHOLD, held, open_folder, stdout};
use crate::complaint;

fn as_user(id: u32, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.uid(id).gid(id).current_dir("/").env_clear().env("PATH", "/usr/bin:/bin");
    command
}

/// As `cargo install` leaves them.
fn install(folder: &Path, mode: &str) {
    let programs = ["", "-daemon", "-step", "-helper"].map(|ending| format!("{STOKEHOLD}{ending}"));
    stdout(Command::new("install").args(["-D", "-m", mode, "-t"]).arg(folder).args(programs));
}

#[test]
#[ignore = "needs root"]
fn roots_cluster_serves_users_who_cannot_read_the_build_whatever_the_umask_and_hides_its_state() {
    let home = open_folder();
    let build = home.path().join("build");
    let folder = home.path().join("new/cluster");
    install(&build, "700");
    let mut dev = Command::new("sh");
    dev.args(["-c", r#"umask 077; exec "$0" "$@""#]).arg(build.join("stokehold")).arg("dev").arg("--dir").arg(&folder);
    let mut dev = held(&mut dev);
    assert_eq!(stdout(as_user(1, folder.join("bin/srun")).args(["id", "-u"])), "1");
    assert_eq!(stdout(as_user(0, folder.join("bin/srun")).args(["id", "-u"])), "0");
    for closed in ["state", "log"] {
        assert!(!as_user(1, "ls").arg(folder.join(closed)).output().unwrap().status.success(), "{closed}");
    }
    assert!(dev.wait().unwrap().success());
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_administers_a_cluster_that_refuses_everybody_else() {
    let home = open_folder();
    let build = home.path().join("build");
    let folder = home.path().join("cluster");
    install(&build, "755");
    fs::create_dir(&folder).unwrap();
    chown(&folder, Some(1), Some(1)).unwrap();
    let mut dev = held(as_user(1, build.join("stokehold")).arg("dev").arg("--dir").arg(&folder));
    let command = |id, name: &str| as_user(id, folder.join("bin").join(name));
    assert_eq!(stdout(command(1, "srun").args(["id", "-u"])), "1");
    stdout(command(1, "scontrol").args(["update", "NodeName=node1", "State=DRAIN", "Reason=mine"]));
    let said = complaint(command(2, "sbatch").args(["--wrap", "true"]));
    assert!(said.contains("serves only the user who started it"), "{said}");
    let said = complaint(as_user(2, build.join("stokehold")).arg("dev").arg("--dir").arg(&folder));
    assert!(said.contains("belongs to another user"), "{said}");
    assert!(dev.wait().unwrap().success());
}

#[test]
#[ignore = "needs root"]
fn a_job_that_the_helper_refuses_fails_with_the_helpers_reason_and_the_node_goes_on() {
    let cluster = Cluster::start(&[]);
    let mut unknown = cluster.command("sbatch");
    stdout(unknown.uid(3_999_999).gid(3_999_999).args(["-o", "/dev/null", "--wrap", "true"]));
    cluster.await_output("stokehold why 1 | grep -o 'knows no such user'", "knows no such user");
    assert_eq!(cluster.sh("srun echo fine"), "fine");
}
