//! `stokehold simulate`, on a log and on a cluster's own history.

use std::process::{Command, Output};

use crate::cluster::{Cluster, STOKEHOLD};

/// On two CPUs: a long job, a wide one that waits for it, and a short one that can pass the wide one.
const LOG: &str = "; MaxProcs: 2
1 0 -1 100 1 -1 -1 1 100 -1 1 1 -1 -1 -1 -1 -1 -1
2 10 -1 100 2 -1 -1 2 100 -1 1 2 -1 -1 -1 -1 -1 -1
3 20 -1 20 1 -1 -1 1 50 -1 1 3 -1 -1 -1 -1 -1 -1
";

fn simulate(log: &str, policy: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, log).unwrap();
    Command::new(STOKEHOLD).arg("simulate").arg(file.path()).args(["--json", "--policy", policy]).output().unwrap()
}

#[test]
fn a_log_gives_the_figures_that_were_worked_out_by_hand() {
    // The waits are 0, 90 and 180 s in turn, and 0, 90 and 0 s with backfill; the work is 320 CPU-seconds.
    for (policy, [slowdown, mean, longest, used]) in [
        ("fcfs", ["4.300", "90.000", "180", "0.7273"]),
        ("easy", ["1.300", "30.000", "90", "0.8000"]),
        ("default", ["1.300", "30.000", "90", "0.8000"]),
    ] {
        let expected = format!(
            "{{\"jobs\": 3, \"mean_bounded_slowdown\": {slowdown}, \"mean_wait_seconds\": {mean}, \
             \"max_wait_seconds\": {longest}, \"utilisation\": {used}}}\n"
        );
        assert_eq!(String::from_utf8(simulate(LOG, policy).stdout).unwrap(), expected, "{policy}");
    }
}

#[test]
fn a_bad_log_is_refused_with_its_line() {
    for (log, cause) in [
        (format!("{LOG}4 x\n"), "line 5: `x` is not a number"),
        (format!("{LOG}4 30 -1\n"), "line 5: a job has 18 fields, and this has 3"),
        ("; nothing\n".into(), "there is no job to replay"),
    ] {
        let Output { status, stderr, .. } = simulate(&log, "easy");
        assert!(!status.success() && String::from_utf8_lossy(&stderr).contains(cause), "{cause}");
    }
}

#[test]
fn the_clusters_own_finished_jobs_are_replayed() {
    let cluster = Cluster::start(&["--cpus", "1"]);
    cluster.sh("sbatch -W -a 1-3 --wrap 'sleep 1'; sbatch -H --wrap true");
    assert!(cluster.sh("stokehold simulate --history --json").starts_with("{\"jobs\": 3, "));
    assert!(cluster.sh("! stokehold simulate --history --to 2020-01-01 2>&1").contains("there is no job to replay"));
}
