//! `compute.job-tmp`: a folder for each job, which goes with it.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::cluster::{Cluster, open_folder, until};

fn start(disk: &TempDir, nodes: &str) -> Cluster {
    let folder = format!("--set=compute.tmp-folder={}", disk.path().display());
    Cluster::start(&["--nodes", nodes, "--cpus=2", "--set=compute.job-tmp=true", &folder])
}

fn folders(disk: &TempDir) -> Vec<PathBuf> {
    fs::read_dir(disk).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Submits a job that runs `script` and then waits, and gives its id.
fn hold(cluster: &Cluster, script: &str) -> String {
    fs::write(cluster.work().join("job.sh"), format!("#!/bin/bash -e\n{script}\necho $PPID >ready\nsleep 600\n"))
        .unwrap();
    let job = cluster.sh("rm -f ready; sbatch --parsable --no-requeue job.sh");
    until("the job is ready", || cluster.read("ready").ends_with('\n'));
    job
}

#[test]
fn a_jobs_steps_share_a_private_folder_that_has_one_name_on_every_node() {
    let disk = open_folder();
    let cluster = start(&disk, "2");
    let script = "echo kept >$TMPDIR/note; srun cat $TMPDIR/note; srun sh -c \"stat -c %a \\$TMPDIR\"; dirname $TMPDIR";
    cluster.sh(&format!("TMPDIR=/absent/login sbatch -W -N2 -o out --wrap '{script}'"));
    assert_eq!(cluster.read("out"), format!("kept\nkept\n700\n700\n{}\n", disk.path().display()));
    assert_ne!(cluster.sh("srun printenv TMPDIR"), cluster.sh("srun printenv TMPDIR"));
    until("the folders are gone", || folders(&disk).is_empty());
}

#[test]
fn locked_and_deep_folders_go_and_what_a_link_leads_to_stays() {
    let disk = open_folder();
    let cluster = start(&disk, "1");
    let script = "mkdir keep; touch keep/file; ln -s $PWD/keep $TMPDIR/link
        (cd $TMPDIR; deep=$(printf 'folder/%.0s' {1..400}); for _ in 1 2 3; do mkdir -p $deep; cd $deep; done)
        mkdir $TMPDIR/locked; touch $TMPDIR/locked/file; chmod 0 $TMPDIR/locked $TMPDIR";
    let job = hold(&cluster, script);
    cluster.sh(&format!("scancel {job}"));
    cluster.await_output("sinfo -h -o %T", "idle");
    assert_eq!(folders(&disk), [] as [PathBuf; 0]);
    assert!(cluster.work().join("keep/file").exists());
}

#[test]
fn the_folder_goes_after_its_step_was_killed_and_after_a_reboot() {
    let disk = open_folder();
    let mut cluster = start(&disk, "1");
    hold(&cluster, "touch $TMPDIR/file");
    cluster.kill("node1");
    assert_eq!(folders(&disk).len(), 1);
    cluster.sh("kill -KILL $(cat ready)");
    until("the folder is gone", || folders(&disk).is_empty());

    hold(&cluster, "touch $TMPDIR/file");
    cluster.stop();
    assert_eq!(folders(&disk).len(), 1);
    cluster.restart(&[]);
    until("the folder is gone", || folders(&disk).is_empty());
}

#[test]
fn a_link_in_the_folders_place_is_neither_used_nor_emptied() {
    let disk = open_folder();
    let cluster = start(&disk, "1");
    let job = hold(
        &cluster,
        "mkdir keep; touch keep/file; rmdir $TMPDIR; ln -s $PWD/keep $TMPDIR; srun printenv TMPDIR &>said",
    );
    let said = cluster.read("said");
    assert!(said.contains("cannot make TMPDIR") && said.lines().any(|line| line == "/tmp"), "{said}");
    cluster.sh(&format!("scancel {job}"));
    cluster.await_output("sinfo -h -o %T", "idle");
    assert!(cluster.work().join("keep/file").exists());
}

#[test]
#[ignore = "needs root, to mount"]
fn what_is_mounted_in_the_folder_or_on_it_keeps_its_files() {
    let disk = open_folder();
    let script = r#"for place in in .; do
            mkdir -p keep; touch keep/file; rm -f own go
            sbatch -Q --wrap 'echo $TMPDIR >own; until [ -e go ]; do sleep 0.05; done'
            until [ -s own ]; do sleep 0.05; done
            mkdir -p "$(cat own)/$place"; mount --bind keep "$(cat own)/$place"; touch go
            until [ "$(sinfo -h -o %T)" = idle ]; do sleep 0.05; done
            ls keep
        done"#;
    let output = std::process::Command::new("unshare")
        .args(["--mount", env!("CARGO_BIN_EXE_stokehold"), "dev", "--set=compute.job-tmp=true"])
        .arg(format!("--set=compute.tmp-folder={}", disk.path().display()))
        .args(["--", "timeout", "120", "sh", "-ec", script])
        .current_dir(disk.path())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "file\nfile\n", "{output:?}");
}
