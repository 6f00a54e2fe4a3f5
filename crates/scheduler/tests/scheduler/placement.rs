//! Which nodes a job gets, and how its tasks lie on them.

use model::{JobId, Time};
use stokehold_scheduler::{Answer, Command};

use crate::cluster::{ALICE, Cluster, layout, node_spec, submission};

#[test]
fn a_request_is_laid_out_as_slurm_would() {
    let cases = [
        ("", "node1:1t/1c/1000M"),
        ("N=2 n=5", "node1:4t/4c/4000M node2:1t/1c/1000M"),
        ("n=5", "node1:4t/4c/4000M node2:1t/1c/1000M"),
        ("N=1 max-nodes=3 n=2", "node1:1t/1c/1000M node2:1t/1c/1000M"),
        ("N=2 c=2 mem=100", "node1:1t/2c/100M node2:1t/2c/100M"),
        ("N=2 per-node=3", "node1:3t/3c/3000M node2:3t/3c/3000M"),
        ("n=5 per-node=2", "node1:2t/2c/2000M node2:2t/2c/2000M node3:1t/1c/1000M"),
        ("exclusive", "node1:1t/4c/4000M/2g"),
        ("N=2 n=4 exclusive", "node1:2t/4c/4000M/2g node2:2t/4c/4000M/2g"),
        ("mem=0", "node1:1t/1c/4000M"),
        ("n=3 mem-per-cpu=2000", "node1:2t/2c/4000M node2:1t/1c/2000M"),
        ("n=9 overcommit", "node1:9t/1c/1000M"),
        ("w=node[2-3]", "node2:1t/1c/1000M node3:1t/1c/1000M"),
        ("x=node[1-2]", "node3:1t/1c/1000M"),
        ("gpus=gpu:3", "node1:1t/1c/1000M/2g node2:1t/1c/1000M/1g"),
        ("gpus=gpu:2 cpus-per-gpu=2", "node1:1t/4c/4000M/2g"),
        ("n=3 gpus-per-task=gpu:1", "node1:2t/2c/2000M/2g node2:1t/1c/1000M/1g"),
        ("gres=gpu:1 gres=gpu:a100:1", "node1:1t/1c/1000M/2g"),
    ];
    for (words, expected) in cases {
        let mut cluster = Cluster::new(3);
        let job = cluster.submit(words);
        assert_eq!(layout(cluster.job(job).allocated()), expected, "{words}");
    }
}

#[test]
fn nodes_are_used_in_the_order_in_which_people_count_them() {
    let mut cluster = Cluster::new(11);
    let job = cluster.submit("N=3");
    assert_eq!(cluster.job(job).nodes().collect::<Vec<_>>(), ["node1", "node2", "node3"]);
}

#[test]
fn nodes_that_are_too_full_are_passed_over_for_ones_that_will_do() {
    let mut cluster = Cluster::new(3);
    cluster.submit("n=3");
    let job = cluster.submit("N=2 n=8");
    assert_eq!(cluster.job(job).nodes().collect::<Vec<_>>(), ["node2", "node3"]);
}

#[test]
fn small_jobs_gather_on_nodes_in_use_and_a_large_one_takes_as_few_nodes_as_it_can() {
    let mut cluster = Cluster::new(4);
    cluster.submit("w=node3");
    for (words, expected) in [("", "node3"), ("n=4", "node1"), ("n=7", "node2 node4")] {
        let job = cluster.submit(words);
        assert_eq!(cluster.job(job).nodes().collect::<Vec<_>>().join(" "), expected, "{words}");
    }
}

#[test]
fn memory_gpus_and_licenses_run_out_like_cpus() {
    for (words, reason) in [("mem=3000", "Resources"), ("gres=gpu:t4:1", "Resources"), ("L=matlab:2", "Licenses")] {
        let mut cluster = Cluster::new(1);
        let first = cluster.submit(words);
        let second = cluster.submit(words);
        assert_eq!(cluster.status(second), reason, "{words}");
        cluster.finish(first, 0);
        assert_eq!(cluster.status(second), "RUNNING", "{words}");
    }
}

#[test]
fn an_exclusive_job_waits_for_an_empty_node_and_then_shares_it_with_nobody() {
    let mut cluster = Cluster::new(1);
    let small = cluster.submit("");
    let whole = cluster.submit("exclusive mem=10");
    assert_eq!(cluster.status(whole), "Resources");
    cluster.finish(small, 0);
    let late = cluster.submit("mem=10");
    assert_eq!((cluster.status(whole), cluster.status(late)), ("RUNNING", "Resources"));
}

#[test]
fn jobs_start_in_order_of_priority_and_then_of_submission() {
    let mut cluster = Cluster::new(1);
    let [running, nice, first, second] = ["n=4", "n=4 nice=5", "n=4", "c=4"].map(|words| cluster.submit(words));
    assert_eq!([first, second, nice].map(|job| cluster.status(job)), ["Resources", "Priority", "Priority"]);
    for (ending, next) in [(running, first), (first, second), (second, nice)] {
        cluster.finish(ending, 0);
        assert_eq!(cluster.status(next), "RUNNING");
    }
}

#[test]
fn backfill_starts_only_what_cannot_delay_the_first_job_that_waits() {
    let mut cluster = Cluster::new(2);
    cluster.submit("w=node1 exclusive t=30");
    let [head, long, endless, short] = ["N=2 exclusive t=30", "t=31", "", "t=30"].map(|words| cluster.submit(words));
    assert_eq!(
        [head, long, endless, short].map(|job| cluster.status(job)),
        ["Resources", "Priority", "Priority", "RUNNING"]
    );
    assert!(cluster.why(head).contains("starts in 30:00 at the latest"), "{}", cluster.why(head));
    assert!(cluster.why(long).contains(&format!("behind job {head}")), "{}", cluster.why(long));
}

#[test]
fn a_long_job_may_use_what_the_first_job_will_not_need() {
    let mut cluster = Cluster::new(1);
    cluster.submit("mem=3000");
    let [head, fits, too_much] = ["mem=3500", "mem=500", "mem=500"].map(|words| cluster.submit(words));
    assert_eq!([head, fits, too_much].map(|job| cluster.status(job)), ["Resources", "RUNNING", "Priority"]);
}

#[test]
fn a_test_gives_the_start_and_leaves_no_job() {
    let mut cluster = Cluster::new(1);
    cluster.submit("n=4 t=10");
    let Ok(Answer::Forecast(forecast)) = cluster.offer(ALICE, submission("test-only c=2")) else { panic!() };
    assert_eq!((forecast.start, forecast.cpus, forecast.job), (Some(Time::from_seconds(600)), 2, JobId(2)));
    assert_eq!(cluster.queue(), ["1 RUNNING"]);
}

#[test]
fn an_array_stays_one_record_and_keeps_to_its_throttle() {
    let mut cluster = Cluster::new(1);
    let array = cluster.submit("a=1-1000000%2");
    assert_eq!(cluster.queue(), ["1_1 RUNNING", "1_2 RUNNING", "1_[3-1000000%2] JobArrayTaskLimit"]);
    cluster.cancel("1_[4-999999]");
    cluster.finish("1_1", 0);
    cluster.finish("1_2", 0);
    assert_eq!(cluster.queue(), ["1_1000000 RUNNING", "1_3 RUNNING"]);
    assert_ne!(cluster.one("1_1000000").id, array, "the last task has an id of its own");
}

#[test]
fn a_job_that_waits_for_other_nodes_is_protected_from_backfill_too() {
    let mut cluster = Cluster::new(2);
    for words in ["w=node1 n=4 t=60", "w=node2 t=1", "w=node1 n=4", "w=node2 n=4"] {
        cluster.submit(words);
    }
    let [long, short] = ["w=node2 t=600", "w=node2 t=1"].map(|words| cluster.submit(words));
    assert_eq!([long, short].map(|job| cluster.status(job)), ["Priority", "RUNNING"]);
}

#[test]
fn a_job_behind_any_number_of_different_requests_is_reached() {
    let mut cluster = Cluster::new(2);
    cluster.submit("w=node1 n=4");
    cluster.submit_unaudited((1..=800).map(|minutes| format!("w=node1 t={minutes}")));
    let last = cluster.submit("w=node2");
    assert_eq!(cluster.status(last), "RUNNING");
}

fn site_with_features(features: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(0);
    for (at, features) in features.iter().enumerate() {
        let spec = model::NodeSpec { features: features.split(',').map(String::from).collect(), ..node_spec("first") };
        cluster.run(Command::Register { node: format!("node{}", at + 1), spec, fault: None }).unwrap();
    }
    cluster
}

#[test]
fn brackets_keep_a_job_to_one_feature_and_counts_take_that_many_nodes() {
    let cases = [
        ("N=2 C=[r1|r2]", Some("node2,node3")),
        ("N=2 C=r1|r2", Some("node1,node2")),
        ("N=3 C=[r1|r2]", None),
        ("N=2 C=[r1|r2] w=node1", None),
        ("C=big*2", Some("node1,node4")),
        ("N=3 C=big*2", Some("node1,node2,node4")),
        ("N=1 C=big*2", None),
        ("C=big*3", None),
        // node1 must stand for r1, although big is named first.
        ("C=[big*1&r1*1]", Some("node1,node4")),
        ("N=2 C=big*1 w=node[2-3]", None),
    ];
    for (words, expected) in cases {
        let mut cluster = site_with_features(&["r1,big", "r2", "r2", "r3,big"]);
        let nodes = cluster.try_submit(words).ok().map(|job| Vec::from_iter(cluster.job(job).nodes()).join(","));
        assert_eq!(nodes.as_deref(), expected, "{words}");
    }
}

#[test]
fn a_count_is_met_by_a_later_node_where_the_first_is_too_full() {
    let mut cluster = site_with_features(&["big", "big", "small"]);
    cluster.submit("n=3 w=node1");
    let job = cluster.submit("N=2 n=8 C=big*1");
    assert_eq!(cluster.job(job).nodes().collect::<Vec<_>>(), ["node2", "node3"]);
}
