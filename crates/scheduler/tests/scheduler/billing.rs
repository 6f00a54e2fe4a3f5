//! What a job is charged, and the priority that its resources give it.

use model::grammar::gres;
use model::{Inventory, JobId, TresWeights, tres};

use crate::associations::{account, user};
use crate::cluster::{ALICE, Cluster, machine};
use crate::fair_share::usage;

/// Two nodes of 64 CPUs, 64,000M and eight GPUs of two shards each.
fn cluster(weights: Option<&str>) -> Cluster {
    let node = Inventory { gres: gres::list("gpu:a100:8,shard:16").unwrap(), ..machine(2, 32, 1, &[]) };
    let mut cluster = Cluster::with(&[node.clone(), node]);
    cluster.configure(|policy| policy.partitions[0].billing_weights = weights.map(|text| text.parse().unwrap()));
    cluster
}

fn bill(cluster: &Cluster, job: JobId) -> u64 {
    tres::billing(cluster.job(job).allocated())
}

#[test]
fn with_no_weights_a_job_is_charged_its_largest_share_of_each_node() {
    let cases = [
        ("c=3", 3),
        ("gres=gpu:8", 64),
        ("gres=gpu:1 c=12", 12),
        ("gres=shard:1", 4),
        ("mem=16000", 16),
        ("N=2 mem=1500", 3),
        ("N=2 gres=gpu:2", 32),
    ];
    for (words, expected) in cases {
        let mut cluster = cluster(None);
        let job = cluster.submit(words);
        assert_eq!(bill(&cluster, job), expected, "{words}");
    }
}

#[test]
fn weights_give_their_sum_or_with_max_tres_the_largest_term_and_the_licenses() {
    let cases = [("c=2 mem=4G gres=gpu:1", 24, 20), ("N=2 mem=1G", 3, 2), ("N=2 mem=1G L=matlab:2", 13, 12)];
    for (words, sum, largest) in cases {
        for (takes_largest, expected) in [(false, sum), (true, largest)] {
            let mut cluster = cluster(Some("CPU=1,Mem=0.5G,GRES/gpu:A100=20,License/matlab=5"));
            cluster.configure(|policy| policy.priority.bills_largest_tres = takes_largest);
            let waiting = cluster.submit(&format!("H {words}"));
            let job = cluster.submit(words);
            assert_eq!([bill(&cluster, job), cluster.view(waiting).billing], [expected; 2], "{words}");
        }
    }
}

#[test]
fn the_bill_counts_for_fair_share_and_limits() {
    let mut cluster = cluster(Some("CPU=0.25,GRES/gpu=10"));
    cluster.configure(|policy| policy.priority.period_seconds = 10);
    cluster.put([account("team", "root", "GrpTRES=billing=25"), user(ALICE, "team", "")].concat());
    let [gpus, cpus, more] = ["gres=gpu:1", "c=40", "gres=gpu:1"].map(|words| cluster.submit(words));
    assert_eq!([gpus, cpus, more].map(|job| cluster.status(job)), ["RUNNING", "RUNNING", "AssocGrpBilling"]);
    cluster.wait(100);
    assert_eq!(usage(&cluster, "team"), 2000.0);
}

#[test]
fn a_job_keeps_the_bill_that_it_started_with() {
    let mut cluster = cluster(Some("GRES/gpu=10"));
    let job = cluster.submit("gres=gpu:1");
    cluster.configure(|policy| policy.partitions[0].billing_weights = None);
    assert_eq!(bill(&cluster, job), 10);
}

#[test]
fn a_job_gains_each_weight_times_its_part_of_the_cluster() {
    let mut cluster = cluster(None);
    cluster
        .configure(|policy| policy.priority.tres_weights = TresWeights::signed("CPU=1280,Mem=-128,GRES/gpu=1600").ok());
    cluster.submit("N=2 exclusive");
    let jobs = ["c=2", "c=2 mem=10000", "gres=gpu:4 cpus-per-gpu=2"].map(|words| cluster.submit(words));
    assert_eq!(jobs.map(|job| cluster.priority(job)), [18, 10, 472]);
    assert_eq!(cluster.status(jobs[2]), "Resources");
    assert_eq!(cluster.view(jobs[2]).factors.unwrap().tres, [0.0625, 0.0625, 0.25]);
}
