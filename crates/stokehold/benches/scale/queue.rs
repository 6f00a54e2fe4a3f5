//! A long queue of unlike jobs, on a cluster that is full.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::Ordering;

use crate::cluster::Cluster;
use crate::pool::{Jobs, Pool};
use crate::turns::{in_turns, median, milliseconds};
use crate::{
    FEW, FEW_TURNS, MANY_TURNS, at_most, beside, command_ms, in_journal, let_dbd_catch_up, megabytes, patiently, pool,
    ratio, restart,
};

pub fn measure(cluster: &Cluster, jobs: u64) {
    let pool = pool(cluster, 1);
    let commands = || {
        let_dbd_catch_up(cluster);
        ["sbatch --wrap true", "squeue -j 500"].map(|words| in_turns(MANY_TURNS, || command_ms(cluster, words)))
    };
    pool.submit(FEW, Jobs::Unlike);
    let few = commands();
    let refill_among_few = refill_ms(cluster, &pool);
    pool.submit(jobs - FEW, Jobs::Unlike);
    let many = commands();
    ratio(&format!("sbatch with {FEW} pending, and with {jobs}"), (few[0], many[0]), "ms", 2.0);
    ratio("squeue -j likewise", (few[1], many[1]), "ms", 2.0);
    ratio("filling a freed slot likewise", (refill_among_few, refill_ms(cluster, &pool)), "ms", 3.0);
    ratio("the median sbatch during a snapshot, and the slowest", during_a_snapshot(cluster, jobs), "ms", 10.0);
    let list = || assert!(cluster.command("squeue").stdout(Stdio::null()).status().unwrap().success());
    let sbatch = || median((0..MANY_TURNS).map(|_| command_ms(cluster, "sbatch --wrap true")));
    let mut beside_list = Vec::new();
    let list_ms = in_turns(FEW_TURNS, || milliseconds(|| beside_list.push(beside(1, list, sbatch))));
    ratio("sbatch alone, and beside a full squeue", (many[0], median(beside_list)), "ms", 5.0);
    println!("that squeue: {:.1} s", list_ms / 1000.0);
    let peak = || megabytes(cluster, "controller", "status", "VmHWM:");
    at_most(&format!("the controller's peak memory with {jobs} pending jobs"), peak(), "MB", 1024.0);
    println!("a restart with them: {:.1} s", in_turns(FEW_TURNS, || restart(cluster)) / 1000.0);
    at_most("its peak after that restart", peak(), "MB", 1024.0);
}

/// From when a node says that it is free until it has its next job.
fn refill_ms(cluster: &Cluster, pool: &Pool) -> f64 {
    in_turns(3 * MANY_TURNS, || {
        cluster.sh(&format!("scancel {}", pool.counts.running.load(Ordering::Relaxed)));
        let mut refill = None;
        patiently(|| {
            refill = pool.counts.refills.lock().unwrap().pop();
            refill.is_some()
        });
        refill.unwrap().as_secs_f64() * 1000.0
    })
}

/// The median and the slowest `sbatch`, during a snapshot that has to write every job.
fn during_a_snapshot(cluster: &Cluster, jobs: u64) -> (f64, f64) {
    cluster.sh(&format!("seq {FEW} 500 {jobs} | xargs -n 100 scontrol hold"));
    let position = || in_journal(cluster, "SELECT MAX(position) FROM snapshot");
    let last_piece = || in_journal(cluster, "SELECT MAX(number) FROM pieces");
    let position_before = position();
    let piece_before = last_piece();
    while last_piece() == piece_before {
        cluster.sh("{ echo '#!/bin/sh'; head -c 750K /dev/urandom | base64; } | sbatch -Q -H");
    }
    let mut times = Vec::new();
    while times.is_empty() || position() == position_before {
        let mut sbatch = cluster.command("sbatch");
        sbatch.args(["-Q", "--wrap", "true"]).uid(65534);
        times.extend((0..10).map(|_| milliseconds(|| assert!(sbatch.status().unwrap().success()))));
    }
    println!("submissions during that snapshot: {}", times.len());
    (median(times.clone()), times.into_iter().fold(0.0, f64::max))
}
