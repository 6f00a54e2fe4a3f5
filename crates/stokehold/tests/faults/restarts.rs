use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::cluster::{is_running, until};
use crate::start;

#[test]
fn a_running_job_outlives_every_daemon_and_its_exit_code_is_recorded() {
    let cluster = start(&[]);
    let job = cluster.waiter("");
    for daemon in ["controller", "node1", "helper", "gateway", "dbd"] {
        cluster.kill(daemon);
    }
    assert_eq!(cluster.sh("squeue -h -o %T; touch stop"), "RUNNING");
    cluster.await_end(&job, "FAILED|7:0");
    assert_eq!(cluster.read("runs"), "run\n");
}

#[test]
fn a_result_survives_the_death_of_the_daemon_that_was_holding_it() {
    let cluster = start(&[]);
    let job =
        cluster.sh("sbatch --parsable -o out --wrap 'echo $$ >pid; until [ -e stop ]; do sleep 0.05; done; exit 7'");
    cluster.await_output("test -s pid && echo yes", "yes");
    cluster.signal("controller", Signal::SIGSTOP);
    cluster.sh("touch stop");
    until("the script has ended", || !is_running(Pid::from_raw(cluster.read("pid").trim().parse().unwrap())));
    cluster.kill("node1");
    cluster.kill("controller");
    cluster.await_end(&job, "FAILED|7:0");
}

#[test]
fn a_submission_to_a_frozen_controller_waits_and_makes_one_job() {
    let cluster = start(&[]);
    cluster.signal("controller", Signal::SIGSTOP);
    let mut sbatch = cluster.command("sbatch").args(["-Q", "-H", "--wrap", "true"]).spawn().unwrap();
    // The gateway gives the silent link up, so the request is both in the controller's socket and sent again.
    until("the gateway has given the link up", || cluster.log("gateway").contains("silent for"));
    cluster.signal("controller", Signal::SIGCONT);
    assert!(sbatch.wait().unwrap().success());
    assert_eq!(cluster.sh("squeue -h -o %i"), "1");
}

#[test]
fn a_submission_that_was_given_up_says_so_and_never_becomes_a_job() {
    let cluster = start(&[]);
    cluster.signal("controller", Signal::SIGSTOP);
    let said = cluster.sh("! STOKEHOLD_TIMEOUT=1 sbatch -H -J stale --wrap true 2>&1");
    assert!(said.contains("The outcome is unknown"), "{said}");
    cluster.signal("controller", Signal::SIGCONT);
    assert_eq!(cluster.sh("sbatch -Q -H -J fresh --wrap true; squeue -h -o %j"), "fresh");
}

#[test]
fn jobs_run_while_dbd_is_away_and_it_catches_up() {
    let cluster = start(&[]);
    cluster.signal("dbd", Signal::SIGSTOP);
    cluster.sh("sbatch -Q --wait -a 1-20 -o /dev/null --wrap true");
    cluster.kill("dbd");
    assert_eq!(cluster.sh("sacct -XnP -j 1 -o State | uniq -c | xargs"), "20 COMPLETED");
}

#[test]
fn a_job_whose_step_process_dies_fails_and_says_so_and_leaves_nothing() {
    let cluster = start(&[]);
    let job = cluster.sh("sbatch --parsable -o out --wrap 'echo $PPID $$ >pids; exec sleep 600'");
    cluster.await_output("test -s pids && echo yes", "yes");
    let pids: Vec<Pid> =
        cluster.read("pids").split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect();
    kill(pids[0], Signal::SIGKILL).unwrap();
    cluster.await_end(&job, "FAILED|0:9");
    assert!(!is_running(pids[1]));
    assert!(cluster.sh(&format!("stokehold why {job}")).contains("step process on node1 died"));
}

#[test]
fn after_a_reboot_a_job_is_requeued_or_fails_with_its_node() {
    let mut cluster = start(&[]);
    let again = cluster.waiter("");
    let once = cluster.sh("sbatch --parsable --no-requeue --wrap 'touch up; sleep 600'");
    cluster.await_output("ls up", "up");
    cluster.restart(&["--cpus", "4", "--memory", "4000"]);
    cluster.await_output("cat runs", "run\nrun");
    assert_eq!(
        cluster.sh(&format!("sacct -XnPD -j {again},{once} -o JobID,State | sort")),
        "1|NODE_FAIL\n1|RUNNING\n2|NODE_FAIL"
    );
}

#[test]
fn a_node_that_was_given_up_kills_its_old_attempt_when_it_returns() {
    let cluster = start(&["controller.node-timeout=1s"]);
    let job = cluster.sh("sbatch --parsable --no-requeue --wrap 'echo $$ >pid; exec sleep 600'");
    cluster.await_output("test -s pid && echo yes", "yes");
    cluster.signal("node1", Signal::SIGSTOP);
    cluster.await_end(&job, "NODE_FAIL|0:0");
    assert_eq!(cluster.sh("sinfo -h -o '%T %E'"), "down* Not responding");
    cluster.signal("node1", Signal::SIGCONT);
    until("the old attempt is gone", || !is_running(Pid::from_raw(cluster.read("pid").trim().parse().unwrap())));
    cluster.await_output("sinfo -h -o %T", "idle");
}

#[test]
fn the_allocation_of_a_killed_srun_is_released_even_after_a_restart_of_the_gateway() {
    let cluster = start(&[]);
    let mut srun = cluster.command("srun").args(["sh", "-c", "touch up; exec sleep 600"]).spawn().unwrap();
    cluster.await_output("ls up", "up");
    cluster.kill("gateway");
    assert_eq!(cluster.sh("sleep 1; squeue -h -o %T"), "RUNNING");
    srun.kill().unwrap();
    srun.wait().unwrap();
    // If it died before it had tethered again, it takes the two minutes' grace.
    cluster.sh("for _ in $(seq 1500); do [ -n \"$(squeue -h)\" ] || exit 0; sleep 0.1; done; false");
}

#[test]
fn an_acknowledged_signal_arrives_once_though_its_link_and_the_controller_were_lost() {
    let cluster = start(&[]);
    let script = r#"for name in USR1 USR2; do trap "echo $name" $name; done; echo ready; while :; do sleep 0.05; done"#;
    cluster.sh(&format!("sbatch -o out --wrap '{script}'"));
    cluster.await_output("cat out", "ready");
    cluster.signal("node1", Signal::SIGSTOP);
    cluster.sh("scancel -b -s USR1 1");
    cluster.kill("controller");
    cluster.kill("node1");
    cluster.await_output("cat out", "ready\nUSR1");
    cluster.kill("controller");
    cluster.await_output("scancel -b -s USR2 1 && echo sent", "sent");
    cluster.await_output("cat out", "ready\nUSR1\nUSR2");
}
