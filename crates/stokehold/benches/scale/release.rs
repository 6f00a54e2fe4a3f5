//! A long queue, beside release 0.1.0. The jobs are alike, as that release would take days to queue unlike ones.

use std::path::Path;
use std::process::Stdio;

use crate::cluster::{Cluster, STOKEHOLD};
use crate::pool::Jobs;
use crate::turns::{median, milliseconds};
use crate::{FEW_TURNS, SETTINGS, let_dbd_catch_up, pool, ratio, restart};

pub fn measure(released: &Path, jobs: u64) {
    let clusters = [released, Path::new(STOKEHOLD)].map(|executable| Cluster::start_of(executable, &SETTINGS));
    for cluster in &clusters {
        pool(cluster, 0).submit(jobs, Jobs::Alike);
        let_dbd_catch_up(cluster);
    }
    let side_by_side = |measure: fn(&Cluster) -> f64| {
        let turns = [(); FEW_TURNS].map(|()| clusters.each_ref().map(measure));
        (median(turns.map(|[old, _]| old)), median(turns.map(|[_, new]| new)))
    };
    ratio(&format!("a full squeue of {jobs} jobs, in 0.1.0 and now"), side_by_side(squeue_ms), "ms", 0.2);
    ratio("a restart with them, likewise", side_by_side(restart), "ms", 0.2);
}

fn squeue_ms(cluster: &Cluster) -> f64 {
    milliseconds(|| assert!(cluster.command("squeue").stdout(Stdio::null()).status().unwrap().success()))
}
