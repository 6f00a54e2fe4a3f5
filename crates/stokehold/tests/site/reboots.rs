//! `scontrol reboot`, with a program that only writes a file. `tests/hosts` has the nodes come back.

use crate::{Site, start};

#[test]
fn a_reboot_needs_a_program_and_a_list_of_nodes() {
    let cluster = start(1, &[]);
    assert!(cluster.sh("! scontrol reboot node1 2>&1").contains("node1 has no site.reboot-program"));
    assert!(cluster.sh("! scontrol reboot ASAP 2>&1").contains("a list of nodes, or ALL"));
    assert!(cluster.sh("! scontrol reboot nextstate=idle node1 2>&1").contains("RESUME or DOWN"));
}

#[test]
fn a_busy_node_waits_for_its_jobs_and_is_told_once_through_a_restart_of_the_controller() {
    let site = Site::new();
    let cluster = start(1, &[&site.program("site.reboot-program", "echo $SLURMD_NODENAME >>log")]);
    cluster.sh("sbatch -Q --wrap 'until [ -e stop ]; do sleep 0.05; done'");
    cluster.await_job("1", "RUNNING");
    assert_eq!(
        cluster.sh("scontrol reboot node1; srun true; sinfo -ho %t; scontrol cancel_reboot node1; sinfo -ho %t"),
        "mix@\nmix"
    );
    cluster.sh("scontrol reboot ASAP nextstate=down reason='new kernel' ALL; sbatch -Q --wrap true");
    cluster.await_node("node1", "draining@ new kernel");
    assert_eq!(site.read("log"), "");
    cluster.sh("touch stop");
    site.await_file(&cluster, "log", "node1");
    cluster.kill("controller");
    cluster.await_output(
        "scontrol show node node1 | grep -o '[A-Za-z]*State=[^ ]*'",
        "State=DOWN+DRAIN+REBOOT_ISSUED\nNextState=DOWN",
    );
    assert!(cluster.sh("! scontrol cancel_reboot node1 2>&1").contains("already rebooting"));
    assert_eq!(cluster.sh("sleep 1; sinfo -ho %T; squeue -ho %T"), "reboot^\nPENDING");
    assert_eq!(site.read("log"), "node1");
}

#[test]
fn a_node_that_fails_to_reboot_stops_the_roll_until_it_is_resumed() {
    let site = Site::new();
    let program = site.program("site.reboot-program", "[ $SLURMD_NODENAME != node1 ] || { echo no sudo >&2; exit 1; }");
    let cluster = start(2, &[&program, "reboot.at-once=1", "reboot.timeout=2"]);
    cluster.sh("scontrol reboot ALL");
    cluster.await_node("node1", "drained Reboot failed: site.reboot-program exited with 1: no sudo");
    assert_eq!(cluster.sh("srun printenv SLURMD_NODENAME; scontrol update NodeName=node1 State=RESUME"), "node2");
    cluster.await_node("node2", "drained Reboot failed: it was not back after 2 s");
    assert!(cluster.sh("! stokehold status").contains("it was not back"));
}
