//! The controller's prolog and epilog, the site's for tasks, and what steps get by default.

use crate::{Site, start};

#[test]
fn the_controllers_prolog_holds_a_job_back_and_its_epilog_follows_through_a_restart() {
    let site = Site::new();
    let script =
        "echo $SLURM_SCRIPT_CONTEXT $SLURM_JOB_ID $SLURM_JOB_EXIT_CODE2 >>log; until [ -e go ]; do sleep 0.05; done";
    let cluster = start(1, &[&site.program("controller.prolog", script), &site.program("controller.epilog", script)]);
    cluster.sh("sbatch -Q --wrap 'echo ran >>ran; exit 3'");
    site.await_file(&cluster, "log", "prolog_slurmctld 1");
    cluster.kill("controller");
    cluster.await_node("node1", "mixed none");
    assert_eq!(cluster.read("ran"), "");
    site.write("go", "");
    cluster.await_job("1", "FAILED");
    site.await_file(&cluster, "log", "prolog_slurmctld 1\nepilog_slurmctld 1 3:0");
    assert_eq!(cluster.sh("cat ran; srun echo step"), "ran\nstep");
}

#[test]
fn a_job_whose_prolog_fails_on_the_controller_or_that_is_cancelled_meanwhile_never_runs() {
    let site = Site::new();
    let script = "[ $SLURM_JOB_NAME != slow ] || exec sleep 20; echo no quota >&2; exit 1";
    let cluster = start(1, &[&site.program("controller.prolog", script)]);
    cluster.sh("sbatch -Q --no-requeue --wrap 'touch ran'");
    cluster.await_job("1", "NODE_FAIL");
    assert!(cluster.sh("! stokehold status").contains("controller.prolog exited with 1: no quota"));
    cluster.sh("sbatch -Q -J slow --wrap 'touch ran'");
    cluster.await_job("2", "RUNNING");
    cluster.sh("scancel 2");
    cluster.await_job("2", "CANCELLED");
    cluster.await_node("node1", "idle none");
    cluster.sh("test ! -e ran");
}

#[test]
fn the_sites_task_programs_run_around_the_users() {
    let site = Site::new();
    let prolog = site.program("site.task-prolog", "echo export A=$1; echo export B=site") + " first";
    let cluster = start(1, &[&prolog, &site.program("site.task-epilog", "echo site $SLURM_PROCID >>log")]);
    let own = |key, script| site.program(key, script);
    let options = [own("--task-prolog", "echo export B=$A-user"), own("--task-epilog", "echo user >>log")].join(" ");
    assert_eq!(cluster.sh(&format!("srun {options} sh -c 'echo $A $B'")), "first first-user");
    assert_eq!(site.read("log"), "user\nsite 0");
    assert_eq!(cluster.sh("sbatch -Q -W -o out --wrap 'echo $A $B'; cat out"), "first site");
}

#[test]
fn steps_get_the_sites_defaults_unless_they_say_otherwise() {
    let cluster = start(1, &["steps.kill-on-bad-exit=true", "steps.mpi=none", "steps.propagate-except=nofile"]);
    let tasks = "-n2 sh -c '[ $SLURM_PROCID = 1 ] || exit 3; sleep 2; echo outlived' 2>/dev/null";
    assert_eq!(cluster.sh(&format!("! srun {tasks}")), "");
    assert_eq!(cluster.sh(&format!("! srun -K0 {tasks}")), "outlived");
    assert_eq!(cluster.sh("for mpi in '' --mpi=pmi2; do srun $mpi sh -c 'echo ${PMI_RANK-none}'; done"), "none\n0");
    let limits = "ulimit -Sn 99; for all in '' --propagate; do srun $all sh -c '[ $(ulimit -Sn) = 99 ]; echo $?'; done";
    assert_eq!(cluster.sh(limits), "1\n0");
    cluster.sh("stokehold config set steps.kill-on-bad-exit=false steps.wait=1");
    assert_eq!(cluster.sh("! srun -n2 sh -c '[ $SLURM_PROCID = 0 ] || sleep 20; echo $SLURM_PROCID' 2>/dev/null"), "0");
}

#[test]
fn a_health_check_can_keep_to_idle_nodes() {
    let site = Site::new();
    let check = site.program("site.health-check", "test ! -e sick");
    let cluster = start(1, &[&check, "site.health-interval=1", "site.health-idle-only=true"]);
    cluster.await_node("node1", "idle none");
    let sick = site.path("sick");
    assert_eq!(cluster.sh(&format!("srun sh -c 'sleep 1; touch {}; sleep 2; sinfo -ho %t'", sick.display())), "mix");
    cluster.await_output("sinfo -ho %t", "drain");
}
