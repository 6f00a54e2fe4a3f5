//! A job opens only the GPUs that it was given. Stand-ins have the numbers of `/dev/full` and `/dev/random`.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "cluster/mod.rs"]
mod cluster;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cluster::{Cluster, open_folder};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};

fn make_gpu(folder: &Path, index: u64) {
    let file = folder.join(format!("gpu{index}"));
    mknod(&file, SFlag::S_IFCHR, Mode::empty(), makedev(1, 7 + index)).unwrap();
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o666)).unwrap();
}

fn start(folder: &Path, gres: &str, more: &[&str]) -> Cluster {
    let gres = format!("compute.gres={gres}");
    let files = format!("compute.gres-files=gpu:{}/gpu[0-1]", folder.display());
    let cluster = Cluster::start(&[&["--nodes", "1", "--cpus", "4", "--set", &gres, "--set", &files], more].concat());
    let each = format!("for gpu in 0 1; do head -c0 {}/gpu$gpu 2>/dev/null && echo $gpu; done", folder.display());
    std::fs::write(cluster.work().join("opens"), format!("echo opens $({each})\n")).unwrap();
    cluster
}

#[test]
#[ignore = "needs root and cgroup v2"]
fn a_job_opens_its_own_gpu_and_is_refused_its_neighbours_also_after_a_restart_of_the_helper() {
    let folder = open_folder();
    make_gpu(folder.path(), 0);
    make_gpu(folder.path(), 1);
    let cluster = start(folder.path(), "gpu:2", &[]);
    let script = "sh opens; until [ -e go ]; do sleep 0.05; done; sh opens; srun sh opens";
    for (name, gres, opens) in [("a", "gpu:1", "opens 0"), ("b", "gpu:1", "opens 1"), ("c", "none", "opens")] {
        cluster.sh(&format!("sbatch -o {name} --mem=50M --gres={gres} --wrap '{script}'"));
        cluster.await_output(&format!("cat {name}"), opens);
    }

    cluster.kill("helper");
    cluster.sh("touch go");
    for (name, opens) in [("a", "opens 0"), ("b", "opens 1"), ("c", "opens")] {
        cluster.await_output(&format!("cat {name}"), &[opens; 3].join("\n"));
    }
    assert_eq!(cluster.sh("srun -Q --gpus=2 sh opens"), "opens 0 1");
    assert_eq!(cluster.sh("srun -Q sh opens"), "opens");
    assert_eq!(cluster.sh("stokehold doctor | grep -c '^ok.*enforced on node1'"), "1");
}

#[test]
#[ignore = "needs root and cgroup v2"]
fn a_shard_opens_the_gpu_that_it_is_part_of_and_a_prolog_opens_all() {
    let folder = open_folder();
    make_gpu(folder.path(), 0);
    make_gpu(folder.path(), 1);
    let prolog = format!("site.prolog=/usr/bin/head -c0 {0}/gpu0 {0}/gpu1", folder.path().display());
    let cluster = start(folder.path(), "gpu:2,shard:4", &["--set", &prolog]);
    assert_eq!(cluster.sh("srun -Q --gres=shard:1 sh opens"), "opens 0");
}

#[test]
#[ignore = "needs root and cgroup v2"]
fn a_jobs_variables_count_only_the_gpus_that_it_can_open_and_its_prologs_count_all() {
    let folder = open_folder();
    make_gpu(folder.path(), 0);
    make_gpu(folder.path(), 1);
    let program = folder.path().join("prolog");
    let told = folder.path().join("told");
    std::fs::write(&told, "").unwrap();
    std::fs::set_permissions(&told, std::fs::Permissions::from_mode(0o666)).unwrap();
    std::fs::write(&program, format!("#!/bin/sh\necho $CUDA_VISIBLE_DEVICES >>{}\n", told.display())).unwrap();
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    let cluster = start(folder.path(), "gpu:2", &["--set", &format!("site.prolog={}", program.display())]);
    let each_task = "srun -Q -n2 --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES | sort | xargs";
    assert_eq!(cluster.sh(each_task), "0 1");

    cluster.sh("salloc -Q --no-shell --mem=50M --gpus=1");
    let script =
        "sh opens; printenv CUDA_VISIBLE_DEVICES SLURM_JOB_GPUS; srun printenv CUDA_VISIBLE_DEVICES SLURM_STEP_GPUS";
    cluster.sh(&format!("sbatch -W -o out --mem=50M --gpus=1 --wrap '{script}'"));
    assert_eq!(cluster.sh("xargs <out"), "opens 1 0 1 0 1");
    cluster.await_output(&format!("grep -cx 1 {}", told.display()), "1");
    assert_eq!(cluster.sh("scontrol show node | grep -o 'GresEnforced=.*'"), "GresEnforced=Yes");
}

#[test]
#[ignore = "needs root and cgroup v2"]
fn a_node_starts_no_job_while_one_of_its_device_files_is_missing() {
    let folder = open_folder();
    make_gpu(folder.path(), 0);
    let cluster = start(folder.path(), "gpu:2", &[]);
    cluster.sh("sbatch -o out --wrap 'sh opens'");
    cluster.await_output("sinfo -hR -o %E | grep -c gpu1", "1");
    assert_eq!(cluster.read("out"), "");
    make_gpu(folder.path(), 1);
    cluster.await_output("cat out", "opens");
}
