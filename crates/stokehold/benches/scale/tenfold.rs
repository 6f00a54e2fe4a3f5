//! What ten times the size costs: in dependencies, and in the width of a step.

use std::sync::atomic::Ordering;

use api::{Await, StepRequest, Until};
use model::{JobId, Payload, StepSpec};

use crate::cluster::Cluster;
use crate::pool::{ENDLESS, Pool};
use crate::turns::{give_way, in_turns, milliseconds};
use crate::{FEW_TURNS, SETTINGS, cpu_ms, let_dbd_catch_up, patiently, pool, ratio};

const MOST: f64 = 15.0;

const PRELUDE: &str = r#"
    submit() { sbatch --parsable --wrap true "$@"; }
    each() { for _ in $(seq $n); do submit "$@"; done; }
    after() { submit -d afterok:$($order | paste -sd:); }
"#;

/// Jobs end in the order of their ids, and these filters give the order in which a dependency names them.
const ORDERS: [(&str, &str); 3] = [("in order", "cat"), ("in reverse", "tac"), ("shuffled", "shuf")];
const FOR_JOBS: &str = "each -H >ids; after <ids; xargs scontrol release <ids";
const FOR_TASKS: &str = "array=$(submit -H -a 1-$n); seq -f ${array}_%g $n | after; scontrol release $array";
const ON_ONE_ARRAY: &str = "array=$(submit -H -a 1-$n); each -d afterok:$array; scontrol release $array";
const SINGLETONS: &str = "first=$(submit -H -J one); each -J one -d singleton; scontrol release $first";

/// Each task publishes a key, meets the others at a barrier, and reads its neighbour's key.
const PMI_TASK: &str = r#"
    ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD answer; }
    next=$(((PMI_RANK + 1) % PMI_SIZE))
    ask init pmi_version=1 pmi_subversion=1
    ask put kvsname=$PMI_JOBID key=address$PMI_RANK value=port$PMI_RANK
    ask barrier_in
    ask get kvsname=$PMI_JOBID key=address$next
    [[ $answer == *value=port$next ]] && ask finalize
"#;

pub fn dependencies(cluster: &Cluster) {
    let pool = pool(cluster, 10);
    let compare = |what: &str, script: &str, jobs: fn(u64) -> u64| {
        let cpu_for = |size: u64| controller_ms(cluster, &pool, &format!("n={size}; {PRELUDE} {script}"), jobs(size));
        ratio(&format!("the controller's CPU when {what}, 500 and 5000"), (cpu_for(500), cpu_for(5000)), "ms", MOST);
    };
    for (order, filter) in ORDERS {
        compare(&format!("a job waits for jobs {order}"), &format!("order={filter}; {FOR_JOBS}"), |size| size + 1);
        compare(&format!("a job waits for tasks {order}"), &format!("order={filter}; {FOR_TASKS}"), |size| size + 1);
    }
    compare("jobs wait for an array of as many tasks", ON_ONE_ARRAY, |size| 2 * size);
    compare("singletons wait", SINGLETONS, |size| size + 1);
}

/// From the first submission until that many jobs have finished.
fn controller_ms(cluster: &Cluster, pool: &Pool, script: &str, jobs: u64) -> f64 {
    let finished = || pool.counts.finished.load(Ordering::Relaxed);
    give_way();
    let_dbd_catch_up(cluster);
    let before = finished();
    let cpu = cpu_ms(cluster, "controller");
    cluster.sh(script);
    patiently(|| finished() >= before + jobs);
    cpu_ms(cluster, "controller") - cpu
}

pub fn steps() {
    emulated_nodes();
    let cluster =
        Cluster::start(&[&SETTINGS[..], &["--nodes", "100", "--cpus", "1000", "--memory", "100000"]].concat());
    let srun_ms = |nodes: u32, tasks: u32| {
        let mut srun = cluster.command("srun");
        srun.args([&format!("-N{nodes}"), &format!("-n{tasks}"), "--mem=100000", "bash", "-c", PMI_TASK]);
        in_turns(2 * FEW_TURNS, || milliseconds(|| assert!(srun.status().unwrap().success())))
    };
    ratio(
        "srun with a PMI exchange, of 200 and 2000 tasks on 2 nodes",
        (srun_ms(2, 200), srun_ms(2, 2000)),
        "ms",
        MOST,
    );
    ratio("likewise, of a task on each of 10 and 100 nodes", (srun_ms(10, 10), srun_ms(100, 100)), "ms", MOST);
}

fn emulated_nodes() {
    let cluster = Cluster::start(&SETTINGS);
    let pool = pool(&cluster, 2000);
    let cpu_for = |nodes: u64| {
        in_turns(FEW_TURNS, || {
            let cpu = || cpu_ms(&cluster, "controller") + cpu_ms(&cluster, "dbd");
            let before = cpu();
            run_a_step(&cluster, &pool, nodes);
            let_dbd_catch_up(&cluster);
            cpu() - before
        })
    };
    let what = "the CPU of the controller and dbd for a job with a step on 200 and on 2000 emulated nodes";
    ratio(what, (cpu_for(200), cpu_for(2000)), "ms", MOST);
}

fn run_a_step(cluster: &Cluster, pool: &Pool, nodes: u64) {
    let finished = || pool.counts.finished.load(Ordering::Relaxed);
    let before = finished();
    let job = JobId(cluster.sh(&format!("sbatch --parsable -N{nodes} -J {ENDLESS} --wrap true")).parse().unwrap());
    let mut client = cluster.client();
    let token = ipc::random::token().unwrap();
    let request =
        StepRequest { token, job, spec: StepSpec::default(), payload: Payload::default(), wait: false, others: vec![] };
    let step = client.start_step(request).unwrap().step;
    assert_eq!(step.allocation.nodes.len() as u64, nodes);
    client.await_job(Await { step: Some(step.id), ..Await::of(job, Until::Over) }).unwrap();
    cluster.sh(&format!("scancel {job}"));
    patiently(|| finished() >= before + nodes);
}
