//! What happens to jobs when daemons die or freeze, the disk fills, or a peer oversteps.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod backups;
#[path = "../cluster/mod.rs"]
mod cluster;
mod damage;
mod journal;
mod limits;
mod peers;
mod restarts;
mod servers;

use cluster::Cluster;

/// Runs until the file `stop` appears, and then exits with 7. Each run adds a line to `runs`.
const WAITER: &str = "echo run >>runs; until [ -e stop ]; do sleep 0.05; done; exit 7";

fn start(settings: &[&str]) -> Cluster {
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    Cluster::start(&["--cpus", "4", "--memory", "4000"].into_iter().chain(settings).collect::<Vec<_>>())
}

impl Cluster {
    /// Submits [`WAITER`], and returns its id once it runs.
    fn waiter(&self, options: &str) -> String {
        let job = self.sh(&format!("sbatch --parsable -o out {options} --wrap '{WAITER}'"));
        self.await_output("cat runs", "run");
        job
    }

    fn await_end(&self, job: &str, state_and_exit: &str) {
        self.await_output(&format!("sacct -XnP -j {job} -o State,ExitCode"), state_and_exit);
    }
}
