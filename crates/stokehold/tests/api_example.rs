//! The example in the `api` crate's documentation, run on a real cluster.

extern crate api as stokehold_api;

mod cluster;
#[path = "../../api/examples/submit.rs"]
mod example;

use cluster::{Cluster, stdout};

/// The example finds its cluster and folder as any program does, so it runs in a copy of this process that has this
/// set.
const AS_EXAMPLE: &str = "RUN_AS_EXAMPLE";

#[test]
fn the_example_runs_a_job_with_the_defaults_of_sbatch() {
    if std::env::var_os(AS_EXAMPLE).is_some() {
        return example::main().unwrap();
    }
    let cluster = Cluster::start(&["--nodes", "1"]);
    let this_test = std::env::current_exe().unwrap();
    let said = stdout(cluster.command(this_test.to_str().unwrap()).arg("--nocapture").env(AS_EXAMPLE, "1"));
    assert!(said.contains("job 1 (greeting) is COMPLETED"), "{said}");
    assert_eq!(cluster.read("slurm-1.out"), format!("hello from {}\n", cluster.sh("sinfo -h -o %N")));

    cluster.sh("sbatch -W --wrap true");
    let origin =
        |id| cluster.sh(&format!("squeue -h -t all -j {id} -O allocnodes:200,workdir:200; stat -c %a slurm-{id}.out"));
    assert_eq!(origin(1), origin(2));
}
