//! Steps within an allocation.

use model::RefusalKind::*;
use model::{JobId, StepResult};

use crate::cluster::{Cluster, layout};

fn ranks(job: &str, step: &str) -> String {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit(job);
    let step = cluster.step(job, step).unwrap();
    let allocation = &cluster.job(job).step(step).unwrap().allocation.nodes;
    allocation.iter().map(|on_node| format!("{}:{}", on_node.node, on_node.tasks)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_step_takes_what_it_does_not_say_from_its_job() {
    assert_eq!(ranks("N=2 per-node=3", ""), "node1:0-2 node2:3-5");
    assert_eq!(ranks("N=2 per-node=2", "N=2 n=2"), "node1:0 node2:1");
    assert_eq!(ranks("N=2 per-node=2", "w=node2"), "node2:0-1");
    assert_eq!(ranks("N=2 exclusive", ""), "node1:0 node2:1");
    assert_eq!(ranks("N=2 exclusive", "n=5"), "node1:0-2 node2:3-4");
    assert_eq!(ranks("N=2 per-node=2", "m=cyclic"), "node1:0,2 node2:1,3");
    assert_eq!(ranks("N=2 per-node=2", "m=arbitrary w=node2,node1,node2"), "node1:1 node2:0,2");
    assert_eq!(ranks("n=1 c=4", "n=4"), "node1:0-3");
}

#[test]
fn a_step_inherits_cpus_per_task() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("n=2 c=2");
    let step = cluster.step(job, "n=1 exact").unwrap();
    assert_eq!(layout(&cluster.job(job).step(step).unwrap().allocation.nodes), "node1:1t/2c/4000M");
}

#[test]
fn a_step_cannot_outgrow_its_job() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("n=2 mem=100");
    let cases = [
        ("n=3", TooManyCpus),
        ("N=2", NodeConfiguration),
        ("w=node2", NodeConfiguration),
        ("mem=101", InvalidMemory),
        ("gres=gpu", InvalidGres),
    ];
    for (words, kind) in cases {
        assert_eq!(cluster.step(job, words).unwrap_err().kind, kind, "{words}");
    }
    assert_eq!(cluster.step(JobId(9), "").unwrap_err().kind, InvalidJob);
}

#[test]
fn steps_share_out_the_jobs_cpus_unless_they_overlap() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("n=2");
    let [first, _] = ["n=1 exact"; 2].map(|words| cluster.step(job, words).unwrap());
    assert_eq!(cluster.step(job, "n=1 exact").unwrap_err().kind, NodesBusy);
    cluster.step(job, "overlap").unwrap();
    cluster.end_step(job, first, StepResult::default());
    assert_eq!(cluster.step(job, "n=1").unwrap().0, 3);
}

#[test]
fn a_jobs_end_closes_the_steps_that_never_reported() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("N=2");
    cluster.step(job, "").unwrap();
    cluster.finish(job, 0);
    assert_eq!((cluster.status(job), cluster.job(job).steps().len()), ("COMPLETED", 0));
}

#[test]
fn a_step_too_large_to_record_is_refused() {
    let mut cluster = Cluster::new(3);
    let job = cluster.submit("N=3");
    let refusal = cluster.step(job, "overcommit n=4000000 m=plane plane=2").unwrap_err();
    assert_eq!((refusal.kind, cluster.job(job).steps().len()), (Limit, 1));
}
