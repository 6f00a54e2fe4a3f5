use std::process::Command;

use crate::cluster::{Cluster, STOKEHOLD, open_folder, stdout};
use crate::start;

#[test]
fn a_dependency_is_settled_from_the_stored_outcome_after_a_restart() {
    let cluster = start(&["controller.min-job-age=1s"]);
    cluster.sh("sbatch -Q --wrap true; sbatch -Q --wrap false; sbatch -Q -a 0-1 --wrap 'exit $SLURM_ARRAY_TASK_ID'");
    cluster.await_output("squeue -h -t all | wc -l", "0");
    cluster.kill("controller");
    cluster.sh("for on in 1 2 3 3_0; do sbatch -Q -J $on -d afterok:$on --wrap 'sleep 600'; done");
    let expected = "1 None\n2 DependencyNeverSatisfied\n3 DependencyNeverSatisfied\n3_0 None";
    cluster.await_output("squeue -h -S i -o '%j %r'", expected);
    assert!(cluster.sh("! sbatch -d afterok:999 --wrap true 2>&1").contains("never been a job 999"));
}

#[test]
fn a_snapshot_keeps_the_queue_and_its_scripts_and_lets_the_rest_go() {
    let cluster = start(&["controller.min-job-age=1s"]);
    let held = cluster.sh("sbatch --parsable -H -a 1-3 -o out%a --wrap 'echo kept'");
    let large = "{ echo '#!/bin/sh'; echo exit; head -c 5000000 /dev/urandom | base64; } >large.sh";
    let size = || {
        cluster
            .sh(&format!("cat {}/journal.db* | wc -c", cluster.path("state/controller").display()))
            .parse::<u64>()
            .unwrap()
    };
    cluster.sh(&format!("{large}; for _ in $(seq 12); do sbatch -Q -H -J same large.sh; done; scancel -n same"));
    assert!(size() < 30_000_000, "one script of 7 MB, submitted twelve times, takes {} bytes", size());
    for _ in 0..12 {
        cluster.await_output("squeue -h -t all -o %F", &held);
        cluster.sh(&format!("{large}; scancel $(sbatch --parsable -H large.sh)"));
    }
    assert!(cluster.log("controller").contains("took a snapshot"));
    assert!(size() < 50_000_000, "thirteen scripts of 7 MB that nothing needs take {} bytes", size());
    cluster.kill("controller");
    cluster.sh(&format!("scontrol release {held}"));
    cluster.await_output("cat out1 out2 out3", "kept\nkept\nkept");
    let states = "sacct -XnP -S now-1hour -o State | cut -c1-9 | sort | uniq -c | xargs";
    cluster.await_output(states, "24 CANCELLED 3 COMPLETED");
}

#[test]
#[ignore = "needs root"]
fn on_a_full_disk_changes_are_refused_with_the_cause_and_service_resumes() {
    let disk = open_folder();
    let work = open_folder();
    let script = r#"
        await() { for _ in $(seq 900); do eval "$1" && return; sleep 0.1; done; echo "never: $1"; false; }
        running=$(sbatch --parsable -o out --wrap 'touch up; until [ -e stop ]; do sleep 0.05; done; exit 7')
        await 'test -e up'
        sbatch --parsable -H -o out --wrap 'echo $SLURM_JOB_ID >>ran' >acknowledged
        cat /dev/zero >"$DISK/filler" 2>/dev/null || true
        sbatch --wrap true 2>&1 | grep -o 'disk is full'
        stokehold status | grep -o 'jobs are refused'
        for round in $(seq 3000); do scontrol update job=$(<acknowledged) comment=$round 2>said || break; done
        grep -o 'disk is full' said
        scancel "$running" 2>&1 | grep -o 'disk is full'
        squeue -h -t PD -S i -o %i | diff - acknowledged
        touch stop
        kill -KILL "$(cat "$DISK/cluster/run/controller.pid")"
        sleep 2
        rm "$DISK/filler"
        await 'sbatch --parsable -H -o out --wrap "echo \$SLURM_JOB_ID >>ran" >>acknowledged'
        scontrol release "$(paste -sd, acknowledged)"
        await 'test -z "$(squeue -h)"'
        sort -n ran | diff - acknowledged
        sacct -XnP -j "$running" -o State,ExitCode
    "#;
    for script in [script.to_owned(), script.replace("kill -KILL", ":")] {
        let mounted = r#"mount -t tmpfs -o size=128m,mode=755 tmpfs "$DISK" && exec "$0" dev --dir "$DISK/cluster" -- bash -ec "$1""#;
        let folder = tempfile::tempdir_in(&work).unwrap();
        let mut lab = Command::new("unshare");
        lab.args(["--mount", "sh", "-c", mounted, STOKEHOLD, &script]).env("DISK", disk.path()).current_dir(&folder);
        assert_eq!(stdout(&mut lab), "disk is full\njobs are refused\ndisk is full\ndisk is full\nFAILED|7:0");
    }
}

fn stopped_without_a_journal() -> Cluster {
    let mut cluster = start(&[]);
    cluster.stop();
    cluster.sh("cd ../cluster/state; rm controller/*.db* dbd/*.db* */*.watermark");
    cluster
}

/// With the node that the journals among the fixtures were made with.
fn started_on(journal: &[u8]) -> Cluster {
    let mut cluster = stopped_without_a_journal();
    std::fs::write(cluster.path("state/controller/journal.db"), journal).unwrap();
    cluster.restart(&["--cpus", "4", "--memory", "4000"]);
    cluster
}

/// `spool-1.tar.gz` was made by `spool-1.sh`. It has the kept output of job 1, and the input of job 2, which is held.
#[test]
#[ignore = "needs root"]
fn a_spool_of_format_1_opens_whole() {
    let mut cluster = stopped_without_a_journal();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/fixtures/spool-1.tar.gz");
    // With their own dates, the outputs would be too old to keep.
    stdout(Command::new("tar").args(["--touch", "-xzf", fixture, "-C"]).arg(cluster.path("state/controller")));
    cluster.restart(&[]);
    let fetched = cluster.sh("stokehold output 1 --into saved >/dev/null; cat saved/result saved/slurm-1.out");
    assert_eq!(fetched, "1\n2\n3\nsaid");
    cluster.sh("scontrol release 2");
    cluster.await_output(&format!("cat {}", cluster.path("run/found").display()), "carried");
}

/// `journal-1.db` was made by `journal-1.sh`. It has a snapshot, commits after that, and stored outcomes.
#[test]
fn a_journal_of_format_1_opens_whole() {
    let cluster = started_on(include_bytes!("fixtures/journal-1.db"));
    let queue = cluster.sh("squeue -h -S i -o '%i|%j|%U|%r|%l|%E|%k'");
    assert_eq!(queue, include_str!("fixtures/journal-1.queue").trim_end());
    assert!(cluster.sh("sinfo -h -o '%T %E'").contains("drained fixture"));
    assert_eq!(
        cluster.sh("squeue -h -j $(sbatch --parsable -d afterok:2 --wrap true) -o '%i %r'"),
        "10 DependencyNeverSatisfied"
    );
}

/// `journal-3.db` was made by `journal-3.sh`. Its snapshot has plain jobs, an array and a dependency.
#[test]
fn a_journal_of_format_3_opens_whole() {
    let cluster = started_on(include_bytes!("fixtures/journal-3.db"));
    let queue = cluster.sh("squeue -h -S i -o '%i|%j|%U|%r|%l|%m|%E|%k'");
    assert_eq!(queue, include_str!("fixtures/journal-3.queue").trim_end());
    assert!(cluster.sh("scontrol write batch_script 4 -").contains("echo plain"));
    let reason = cluster.sh("squeue -h -j $(sbatch --parsable -d afterok:1 --wrap true) -o %r");
    assert_eq!(reason, "DependencyNeverSatisfied");
}

#[test]
fn sbatch_wait_reports_a_failed_task_that_has_left_memory() {
    let cluster = start(&["controller.min-job-age=1s"]);
    let script =
        "[ $SLURM_ARRAY_TASK_ID = 0 ] && exit 3; until [ $(squeue -h -t all | wc -l) = 1 ]; do sleep 0.1; done";
    assert_eq!(cluster.sh(&format!("sbatch -Q --wait -a 0-1 --wrap '{script}' || echo $?")), "3");
}
