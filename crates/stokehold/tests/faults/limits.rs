use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::cluster::{is_running, until};
use crate::start;

#[test]
fn a_time_limit_brings_a_warning_then_term_and_after_the_grace_kill() {
    let cluster = start(&["controller.kill-grace=2s"]);
    let script = "trap \"echo warned\" USR1; trap \"echo term\" TERM; while :; do sleep 0.05; done";
    let job = cluster.sh(&format!("sbatch --parsable -t 5s --signal=B:USR1@2 -o out --wrap '{script}'"));
    cluster.await_output(&format!("sacct -nP -j {job} -o State,ExitCode"), "TIMEOUT|0:0\nCANCELLED|0:9");
    assert_eq!(cluster.sh("grep -x -e warned -e term out | xargs; grep -c 'DUE TO TIME LIMIT' out"), "warned term\n1");
}

#[test]
fn a_time_limit_holds_through_a_restart_of_the_node_while_the_controller_is_away() {
    let cluster = start(&[]);
    let job = cluster.sh("sbatch --parsable -t 5s --wrap 'echo $$ >pid; exec sleep 600'");
    cluster.await_output("test -s pid && echo yes", "yes");
    cluster.signal("controller", Signal::SIGSTOP);
    cluster.kill("node1");
    until("the script is stopped", || !is_running(Pid::from_raw(cluster.read("pid").trim().parse().unwrap())));
    cluster.signal("controller", Signal::SIGCONT);
    cluster.await_end(&job, "TIMEOUT|0:0");
}

#[test]
fn a_shortened_time_limit_reaches_a_running_job() {
    let cluster = start(&[]);
    let job = cluster.waiter("-t 60");
    cluster.sh(&format!("scontrol update JobId={job} TimeLimit=1s"));
    cluster.await_end(&job, "TIMEOUT|0:0");
}

#[test]
fn a_user_who_stops_the_step_process_does_not_escape_a_cancel() {
    let cluster = start(&["controller.kill-grace=1s"]);
    let job = cluster.sh("sbatch --parsable --wrap 'kill -STOP $PPID; echo $$ >pid; exec sleep 600'");
    cluster.await_output("test -s pid && echo yes", "yes");
    cluster.sh(&format!("scancel {job}"));
    cluster.await_output("squeue -h | wc -l", "0");
    assert!(!is_running(Pid::from_raw(cluster.read("pid").trim().parse().unwrap())));
}

#[test]
fn a_job_that_ended_in_time_while_the_daemons_were_away_has_not_timed_out() {
    let cluster = start(&[]);
    let job = cluster.waiter("-t 15s");
    for daemon in ["controller", "node1"] {
        cluster.signal(daemon, Signal::SIGSTOP);
    }
    cluster.sh("touch stop; sleep 16");
    for daemon in ["node1", "controller"] {
        cluster.kill(daemon);
    }
    cluster.await_end(&job, "FAILED|7:0");
    assert!(cluster.sh(&format!("sacct -XnP -j {job} -o ElapsedRaw")).parse::<u32>().unwrap() < 15);
}

#[test]
fn a_user_is_held_to_the_queues_quota_until_cancelled_jobs_have_left() {
    let cluster = start(&["controller.queue-quota=2M", "controller.min-job-age=1"]);
    let script = |name: &str| format!("{{ echo '#!/bin/sh'; head -c 600K /dev/urandom | base64; }} >{name}");
    cluster.sh(&["a", "b", "c"].map(script).join("; "));
    cluster.sh("for _ in $(seq 5); do sbatch -Q -H a; done; sbatch -Q -H -a 1-100000 b");
    for _ in ["now", "after a restart"] {
        let said = cluster.sh("! sbatch -H c 2>&1");
        assert!(said.contains("controller.queue-quota, which is 2M"), "{said}");
        cluster.kill("controller");
    }
    cluster.sh("scancel 6");
    cluster.await_output("sbatch --parsable -H c", "7");
}
