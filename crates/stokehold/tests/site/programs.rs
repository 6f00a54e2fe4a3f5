//! The prolog, the epilog, the health check and the probes.

use nix::sys::signal::Signal;
use nix::unistd::{Pid, getuid};

use crate::cluster::{is_running, until};
use crate::{Site, start};

#[test]
fn the_prolog_and_the_epilog_run_around_a_job_on_each_node_and_never_as_root() {
    let site = Site::new();
    let script = "echo $SLURM_SCRIPT_CONTEXT $SLURM_JOB_ID $SLURM_JOB_NAME $SLURM_JOB_USER \"$SLURM_JOB_NODELIST\" \
        $SLURM_JOB_EXIT_CODE2 $(id -u) >>$SLURMD_NODENAME";
    let cluster = start(2, &[&site.program("site.prolog", script), &site.program("site.epilog", script)]);
    let seen =
        cluster.sh(&format!("! srun -N2 -J 'a;b' sh -c 'wc -l <{}/$SLURMD_NODENAME; exit 3'", site.0.path().display()));
    assert_eq!(seen, "1\n1");
    cluster.await_job("1", "FAILED");
    let me = cluster.sh("id -un");
    let uid = if getuid().is_root() { 65534 } else { getuid().as_raw() };
    let wanted = format!("prolog_slurmd 1 a;b {me} node[1-2] {uid}\nepilog_slurmd 1 a;b {me} node[1-2] 3:0 {uid}");
    assert_eq!([site.read("node1"), site.read("node2")], [wanted.clone(), wanted]);
}

#[test]
fn a_failed_prolog_drains_its_node_until_it_is_resumed_and_the_job_runs_elsewhere() {
    let site = Site::new();
    let prolog = site.program("site.prolog", "[ $SLURMD_NODENAME != node1 ] || { echo no scratch >&2; exit 3; }");
    let cluster = start(2, &[&prolog]);
    cluster.sh("sbatch -Q -W --wrap 'echo $SLURMD_NODENAME >>ran'");
    assert_eq!(cluster.read("ran"), "node2\n");
    cluster.kill("node1");
    cluster.await_node("node1", "drained Prolog error: for job 1, it exited with 3: no scratch");
    let said =
        cluster.sh("scontrol update NodeName=node1 State=RESUME; ! srun -w node1 touch never 2>&1; test ! -e never");
    assert!(said.contains("the prolog"), "{said}");
    assert!(cluster.sh("stokehold why 2").contains("The prolog on node1 exited with 3"));
}

#[test]
fn a_prolog_that_a_broken_node_cannot_start_loses_no_job_and_needs_no_resume() {
    let site = Site::new();
    let cluster = start(1, &[&site.program("site.prolog", "echo ran >>prologs")]);
    let step = cluster.path("libexec/stokehold-step");
    let away = cluster.path("libexec/away");
    std::fs::rename(&step, &away).unwrap();
    cluster.sh("sbatch -Q --no-requeue --wrap true");
    let fault = "the helper cannot run the step program: No such file or directory (os error 2)";
    cluster.await_node("node1", &format!("drained Cannot launch jobs: {fault}"));
    std::fs::rename(&away, &step).unwrap();
    cluster.await_job("1", "COMPLETED");
    assert_eq!(site.read("prologs"), "ran");
}

#[test]
fn an_epilog_that_takes_too_long_is_killed_and_drains_its_node() {
    let site = Site::new();
    let cluster =
        start(1, &[&site.program("site.epilog", "echo $$ >pid; echo busy; exec sleep 600"), "site.timeout=2"]);
    cluster.sh("sbatch -Q --wrap true");
    cluster.await_job("1", "COMPLETED");
    cluster.await_node("node1", "drained Epilog error: for job 1, it did not end within 2 s: busy");
    until("the epilog is gone", || !is_running(Pid::from_raw(site.read("pid").parse().unwrap())));
}

#[test]
fn a_prolog_and_an_epilog_run_once_through_restarts_of_the_node_daemon() {
    let site = Site::new();
    let script = "echo $SLURM_SCRIPT_CONTEXT >>log; until [ -e $SLURM_SCRIPT_CONTEXT ]; do sleep 0.05; done";
    let cluster = start(1, &[&site.program("site.prolog", script), &site.program("site.epilog", script)]);
    cluster.sh("sbatch -Q --wrap 'echo run >>runs; until [ -e stop ]; do sleep 0.05; done'");
    site.await_file(&cluster, "log", "prolog_slurmd");
    cluster.kill("node1");
    cluster.await_node("node1", "mixed none");
    assert_eq!(cluster.read("runs"), "");
    site.write("prolog_slurmd", "");
    cluster.await_output("cat runs", "run");
    cluster.kill("node1");
    cluster.sh("touch stop");
    site.await_file(&cluster, "log", "prolog_slurmd\nepilog_slurmd");
    cluster.kill("node1");
    cluster.await_job("1", "COMPLETING");
    site.write("epilog_slurmd", "");
    cluster.await_job("1", "COMPLETED");
    assert_eq!(site.read("log"), "prolog_slurmd\nepilog_slurmd");
}

#[test]
fn a_node_that_was_given_up_runs_the_old_attempts_epilog_before_the_new_ones_prolog() {
    let site = Site::new();
    let script = "echo $SLURM_SCRIPT_CONTEXT $SLURM_JOB_RESTART_COUNT >>log";
    let prolog = site.program("site.prolog", script);
    let epilog = site.program("site.epilog", script);
    let cluster = start(1, &[&prolog, &epilog, "controller.node-timeout=1"]);
    cluster.sh("sbatch -Q --wrap 'echo run >>runs; sleep 600'");
    cluster.await_output("cat runs", "run");
    cluster.signal("node1", Signal::SIGSTOP);
    cluster.await_job("1", "PENDING");
    cluster.signal("node1", Signal::SIGCONT);
    cluster.await_output("cat runs", "run\nrun");
    assert_eq!(site.read("log"), "prolog_slurmd 0\nepilog_slurmd 0\nprolog_slurmd 1");
}

#[test]
fn a_failing_health_check_drains_the_node_and_recovery_lifts_that_drain_alone() {
    let site = Site::new();
    let check = site.program("site.health-check", "[ ! -e hang ] || sleep 600; ! cat ill 2>/dev/null");
    let cluster = start(1, &[&check, "site.health-interval=1", "site.check-timeout=3"]);
    site.write("ill", "/scratch is full\nib0 is down\n");
    cluster.await_node("node1", "drained Health check: /scratch is full; ib0 is down");
    cluster.sh("sbatch -Q --wrap true");
    cluster.await_job("1", "PENDING");
    site.remove("ill");
    cluster.await_job("1", "COMPLETED");
    site.write("hang", "");
    cluster.await_node("node1", "drained Health check did not end within 3 s");
    cluster.sh("scontrol update NodeName=node1 State=DRAIN Reason=mine");
    site.remove("hang");
    until("the check has passed", || cluster.node("node1").fault.is_none());
    cluster.await_node("node1", "drained mine");
}

#[test]
fn what_probes_print_becomes_the_nodes_features_and_vetoes() {
    let site = Site::new();
    site.write("lines", "Rack=7\n");
    let cluster =
        start(1, &[&site.program("site.probes", "cat lines; yes | head -c 1000000"), "site.probe-interval=1"]);
    until("the probe has run", || cluster.node("node1").probes.attributes.len() == 1);
    site.write("lines", "Features=ssd\nVetoJobs=alice is typing\n");
    until("the veto stands", || cluster.node("node1").probes.vetoes_jobs.as_deref() == Some("alice is typing"));
    cluster.sh("sbatch -Q -C ssd --wrap true");
    cluster.await_job("1", "PENDING");
    site.write("lines", "Features=ssd\n");
    cluster.await_job("1", "COMPLETED");
}
