//! What is refused at submission, and in what words.

use model::RefusalKind::*;
use stokehold_scheduler::{Answer, Submission};

use crate::cluster::{ALICE, BOB, Cluster, submission};

#[test]
fn a_job_that_could_never_run_is_refused_with_its_request_and_the_limit() {
    let cases = [
        ("mem=1T", NodeConfiguration, "--mem=1T, but the largest node has 4000M"),
        ("c=2 mem-per-cpu=3G", NodeConfiguration, "--mem-per-cpu=3G for 2 CPUs"),
        ("c=64", NodeConfiguration, "64 CPUs on one node, but the largest has 4"),
        ("N=1 n=5", NodeConfiguration, "5 tasks on 1 node"),
        ("gres=gpu:3", NodeConfiguration, "the most that a node has is 2"),
        ("n=9", TooManyCpus, "needs 9 CPUs, but partition batch has 8"),
        ("N=3", InvalidNodeCount, "needs 3 nodes, but partition batch has 2"),
        ("N=1 w=node[1-2]", InvalidNodeCount, "at least 2 nodes"),
        ("N=2 per-node=4000000 overcommit", InvalidTaskCount, "past the limit of 4000000"),
        ("n=0", InvalidTaskCount, "--ntasks is 0"),
        ("p=short t=11", InvalidTimeLimit, "--time=00:11:00, but partition short allows 00:10:00"),
        ("t=10 deadline=300", InvalidTimeLimit, "--deadline"),
        ("p=nowhere", InvalidPartition, "the cluster has batch, short"),
        ("w=node9", InvalidNode, "node9"),
        ("w=node1 x=node1", InvalidNode, "both required and excluded"),
        ("C=slow", InvalidFeature, "`slow`"),
        ("gres=fpga", InvalidGres, "the cluster has gpu"),
        ("L=matlab:2,matlab:1", InvalidLicense, "matlab:3 is asked for, but the cluster has 2"),
        ("nice=-1", AccessDenied, "administrator"),
        ("d=afterok:77", Dependency, "never been a job 77"),
    ];
    let mut cluster = Cluster::new(2);
    for (words, kind, detail) in cases {
        let refusal = cluster.try_submit(words).unwrap_err();
        assert!(refusal.kind == kind && refusal.detail.contains(detail), "{words}: {refusal}");
    }
    assert_eq!(cluster.state.job_count(), 0);
}

#[test]
fn a_repeated_submission_gets_the_first_ones_id() {
    let mut cluster = Cluster::new(1);
    let repeated = Submission { token: cluster.token(), ..submission("a=1-9") };
    let answers = [ALICE, ALICE, BOB].map(|uid| cluster.offer(uid, repeated.clone()).unwrap());
    let ids = answers.map(|answer| if let Answer::Submitted { job, .. } = answer { job.0 } else { 0 });
    assert_eq!(ids, [1, 1, 6], "and another user's token is another submission");
}

#[test]
fn an_immediate_job_starts_at_once_or_leaves_no_trace() {
    let mut cluster = Cluster::new(1);
    let first = cluster.submit("immediate n=3");
    assert_eq!(cluster.try_submit("immediate n=3").unwrap_err().kind, NodesBusy);
    assert_eq!(cluster.queue(), [format!("{first} RUNNING")]);
}
