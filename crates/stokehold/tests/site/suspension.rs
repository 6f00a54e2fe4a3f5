//! What a node does for a job that is suspended or preempted.

use crate::cluster::Cluster;
use crate::start;

/// Waits until the processes in the file `pids` are all stopped, or none is.
#[track_caller]
fn await_stopped(cluster: &Cluster, count: &str) {
    cluster.await_output("for pid in $(cat pids); do cat /proc/$pid/status; done | grep -c '^State:.T'", count);
}

#[test]
fn a_suspended_job_stays_stopped_through_a_restart_and_hears_term_when_it_is_cancelled() {
    let cluster = start(1, &[]);
    let task = "echo \\$\\$ >>pids; setsid sleep 600 & echo \\$! >>pids; wait";
    cluster.sh(&format!("sbatch -Q --wrap 'trap \"touch term\" TERM; echo $$ >pids; srun sh -c \"{task}\" & wait'"));
    cluster.await_output("wc -l <pids", "3");
    cluster.sh("scontrol suspend 1");
    await_stopped(&cluster, "3");
    cluster.kill("node1");
    cluster.sh("scontrol resume 1");
    await_stopped(&cluster, "0");
    cluster.kill("node1");
    cluster.sh("scontrol suspend 1");
    await_stopped(&cluster, "3");
    cluster.sh("scancel 1");
    cluster.await_job("1", "CANCELLED");
    cluster.sh("test -e term");
}

#[test]
fn a_time_limit_does_not_run_while_the_job_is_suspended() {
    let cluster = start(1, &[]);
    cluster.sh("sbatch -Q -t 5s --wrap 'sleep 600'; scontrol suspend 1; sbatch -Q -t 6s --wrap 'sleep 600'");
    cluster.await_job("2", "TIMEOUT");
    assert_eq!(cluster.sh("scontrol resume 1; squeue -h -j 1 -o %T"), "RUNNING");
    cluster.await_job("1", "TIMEOUT");
    assert!(cluster.sh("sacct -XnP -j 1 -o ElapsedRaw").parse::<u32>().unwrap() >= 4);
}

#[test]
fn a_preempted_jobs_steps_get_one_term_at_the_start_of_the_grace_time() {
    let cluster = start(1, &[]);
    cluster.sh("scontrol create PartitionName=low Nodes=ALL PreemptMode=CANCEL GraceTime=600
        scontrol create PartitionName=high Nodes=ALL PriorityTier=9
        echo 'trap \"echo $1 >>heard\" TERM; trap \"echo usr1 >>heard\" USR1; touch up; while :; do sleep 0.05; done' >task
        sbatch -Q -p low -c4 --wrap 'trap \"echo script >>heard\" TERM; srun sh task step & wait'");
    cluster.await_output("ls up", "up");
    cluster.sh("sbatch -Q -p high --wrap true");
    cluster.await_output("cat heard", "step");
    cluster.kill("node1");
    // A signal for a node that is away is lost, and one that arrives comes after the assignment.
    cluster.await_output("scancel -s USR1 1; sleep 0.2; grep -m1 usr1 heard", "usr1");
    assert_eq!(cluster.sh("grep -v usr1 heard; squeue -h -j 1 -o %T"), "step\nRUNNING");
}
