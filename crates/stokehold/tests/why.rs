//! `stokehold why` and `sbatch --wait` about jobs that have left the queue's memory, which the lab's clusters keep for
//! too long.

mod cluster;

use cluster::Cluster;

#[test]
fn a_job_and_an_arrays_early_tasks_are_explained_from_the_accounts() {
    let cluster = Cluster::start(&["--nodes", "1", "--set", "controller.min-job-age=1"]);
    let job = cluster.sh("sbatch --parsable -D /no/such/folder -o \"$PWD/out\" --wrap true 2>/dev/null");
    let array = cluster.sh("sbatch --parsable -H -a 1-3 --wrap 'exit 4'");
    cluster.sh(&format!("scontrol release {array}_1"));
    cluster.await_output("squeue -h -t all -o %i", &format!("{array}_[2-3]"));

    let told = cluster.sh(&format!("stokehold why {job}"));
    assert!(told.contains("/no/such/folder: No such file or directory"), "{told}");
    let told = cluster.sh(&format!("stokehold why {array}"));
    assert!(told.starts_with(&format!("Of 3 tasks of array {array}: 2 pending (2-3), 1 failed (1).\n")), "{told}");
    assert!(told.contains("it exited with code 4"), "{told}");
}

#[test]
fn a_wait_gives_the_result_of_a_job_that_is_forgotten_as_it_ends() {
    let cluster = Cluster::start(&["--nodes", "1", "--set", "controller.min-job-age=0"]);
    let script = "for _ in 1 2 3 4 5; do sbatch -QW --wrap true; sbatch -QW --wrap 'exit 3' || echo $?
        sbatch -QW -a 0-4 --wrap 'exit $SLURM_ARRAY_TASK_ID' || echo $?; srun -Q true; salloc -Q true; done | xargs";
    assert_eq!(cluster.sh(script), "3 4 3 4 3 4 3 4 3 4");
}
