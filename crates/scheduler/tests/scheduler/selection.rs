//! `--prefer`, `--batch`, `--contiguous`, and ranges and lists of node counts.

use model::*;
use stokehold_scheduler::Command;

use crate::associations::{account, user};
use crate::cluster::{ALICE, Cluster, node_spec};

/// A node for each feature.
fn with_features(features: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(0);
    for (number, feature) in (1..).zip(features) {
        let spec = NodeSpec { features: vec![feature.to_string()], ..node_spec("first") };
        cluster.run(Command::Register { node: format!("node{number}"), spec, fault: None }).unwrap();
    }
    cluster
}

#[test]
fn preferred_features_are_tried_in_place_of_the_constraint_and_then_given_up() {
    let mut cluster = with_features(&["other", "old", "new"]);
    let jobs = [(); 3].map(|()| cluster.submit("exclusive C=old prefer=new t=10"));
    assert_eq!(jobs.map(|job| cluster.nodes(job)), ["node3", "node2", ""]);
    cluster.finish(jobs[0], 0);
    assert_eq!(cluster.nodes(jobs[2]), "node3");
    assert_eq!(cluster.try_submit("prefer=nope").unwrap_err().kind, RefusalKind::InvalidPrefer);
}

#[test]
fn the_script_runs_on_a_node_with_its_features_and_the_job_is_told_its_nodes_in_order() {
    let mut cluster = with_features(&["old", "old", "new"]);
    let job = cluster.submit("N=3 C=old|new batch=new");
    assert_eq!(cluster.job(job).step(StepId::BATCH).unwrap().waiting.to_vec(), ["node3"]);
    assert_eq!(Vec::from_iter(cluster.job(job).context().allocation.node_names()), ["node1", "node2", "node3"]);
    assert_eq!(cluster.try_submit("C=old batch=new").unwrap_err().kind, RefusalKind::InvalidBatchFeatures);
}

#[test]
fn a_contiguous_job_waits_for_a_row_and_is_refused_where_there_can_be_none() {
    let mut cluster = with_features(&["a", "b", "a", "b", "a"]);
    assert!(cluster.try_submit("N=2 C=a contiguous").unwrap_err().detail.contains("--contiguous"));
    let first = cluster.submit("exclusive w=node2 t=20");
    cluster.submit("exclusive w=node4 t=30");
    let job = cluster.submit("N=2 exclusive contiguous");
    assert_eq!(cluster.view(job).expected_start, Some(Time::from_seconds(1200)));
    cluster.finish(first, 0);
    assert_eq!(cluster.nodes(job), "node[1-2]");
}

#[test]
fn a_contiguous_range_takes_the_longest_row_and_fills_the_gaps_between_named_nodes() {
    let mut cluster = Cluster::new(6);
    cluster.submit("exclusive w=node3");
    let jobs = ["N=1 max-nodes=4 contiguous", "N=3 w=node4,node6 contiguous"].map(|words| cluster.submit(words));
    assert_eq!(jobs.map(|job| cluster.nodes(job)), ["node[4-6]", "node[4-6]"]);
}

#[test]
fn a_job_gets_one_of_the_node_counts_that_it_lists() {
    for (words, nodes) in [("", 4), ("n=3", 2), ("n=9 fewest", 4), ("n=5 fewest", 2)] {
        let mut cluster = Cluster::new(5);
        let job = cluster.submit(&format!("N=1 max-nodes=8 counts=1,2,4,8 {words}"));
        assert_eq!(cluster.job(job).holding().len(), nodes, "{words}");
    }
}

#[test]
fn a_range_of_nodes_gets_as_many_as_its_limits_allow() {
    for (limit, words, nodes) in [
        ("MaxTRESPerJob=node=3", "", 3),
        ("GrpTRES=node=3", "", 3),
        ("GrpTRES=cpu=7", "c=2", 3),
        ("MaxTRESPerJob=gres/gpu=2", "gres=gpu:1", 2),
        ("MaxTRESPerJob=node=3", "counts=1,2,4", 2),
        ("MaxTRESMinsPerJob=cpu=30", "t=10", 3),
    ] {
        let mut cluster = Cluster::new(5);
        cluster.put([account("small", "root", limit), user(ALICE, "small", "")].concat());
        let job = cluster.submit(&format!("N=1 max-nodes=4 {words}"));
        assert_eq!(cluster.job(job).holding().len(), nodes, "{limit} {words}");
    }
}

#[test]
fn a_jobs_partitions_are_kept_with_the_highest_tier_first() {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| policy.partitions[1].tier = Some(2));
    let job = cluster.submit("p=batch,short t=5 H");
    assert_eq!(cluster.job(job).partition(), "short,batch");
}
