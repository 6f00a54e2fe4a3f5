//! Switches, blocks and segments.

use model::{NetworkPlace, RefusalKind};

use stokehold_scheduler::Command;

use crate::associations::{account, user};
use crate::cluster::{ALICE, Cluster, machine};

/// Each path has so many nodes of two CPUs.
fn tree(leaves: &[(&str, usize)]) -> Cluster {
    let places = leaves.iter().flat_map(|(path, nodes)| {
        vec![NetworkPlace { switches: path.split('/').map(String::from).collect(), block: None }; *nodes]
    });
    Cluster::of(places.map(|place| (machine(1, 2, 1, &[]), place)))
}

fn blocks(sizes: &[usize]) -> Cluster {
    let places = sizes.iter().enumerate().flat_map(|(number, nodes)| {
        vec![NetworkPlace { switches: Vec::new(), block: Some(format!("b{number}")) }; *nodes]
    });
    Cluster::of(places.map(|place| (machine(1, 2, 1, &[]), place)))
}

#[test]
fn a_job_gets_as_few_switches_as_it_can() {
    let cases = [
        ("N=2", "node[1-2]"),
        ("N=3", "node[7-9]"),
        ("N=4", "node[3-6]"),
        ("n=6", "node[7-9]"),
        ("N=6", "node[1-6]"),
        ("N=7", "node[3-9]"),
        ("N=2 w=node8", "node[7-8]"),
        ("N=2 max-nodes=4", "node[3-6]"),
    ];
    for (words, expected) in cases {
        let mut cluster = tree(&[("top/a", 2), ("top/b", 4), ("top/c", 3)]);
        let job = cluster.submit(words);
        assert_eq!(cluster.nodes(job), expected, "{words}");
    }
}

#[test]
fn a_job_that_needs_two_leaves_gets_two_of_one_parent() {
    let mut cluster = tree(&[("top/left/a", 2), ("top/right/b", 2), ("top/right/c", 2)]);
    let job = cluster.submit("N=4");
    assert_eq!(cluster.nodes(job), "node[3-6]");
}

#[test]
fn the_one_leaf_with_room_is_found_among_many() {
    let names = Vec::from_iter((0..40).map(|leaf| format!("top/s{leaf}")));
    let mut cluster = tree(&Vec::from_iter(names.iter().map(|name| (name.as_str(), 2))));
    let all_but_one = Vec::from_iter((1..=80).step_by(2).filter(|node| *node != 61).map(|node| format!("node{node}")));
    cluster.submit(&format!("exclusive w={}", all_but_one.join(",")));
    let job = cluster.submit("N=2");
    assert_eq!(cluster.nodes(job), "node[61-62]");
}

#[test]
fn a_job_waits_for_its_switches_until_they_are_free_or_its_wait_is_over() {
    let scattered = || {
        let mut cluster = tree(&[("top/a", 2), ("top/b", 2)]);
        let in_the_way = cluster.submit("exclusive w=node1,node3");
        let job = cluster.submit("N=2 switches=1 switch-wait=60");
        cluster.wait(59);
        assert_eq!(cluster.status(job), "Resources");
        (cluster, in_the_way, job)
    };
    let (mut cluster, in_the_way, job) = scattered();
    assert!(cluster.why(job).contains("--switches=1, in fewer blocks or switches"), "{}", cluster.why(job));
    cluster.finish(in_the_way, 0);
    assert!(["node[1-2]", "node[3-4]"].contains(&cluster.nodes(job).as_str()));

    let (mut cluster, _, job) = scattered();
    assert_eq!(cluster.state.next_timer(), Some(cluster.now.plus_seconds(1)));
    cluster.wait(1);
    assert_eq!(cluster.nodes(job), "node[2,4]");
}

#[test]
fn a_job_does_not_wait_for_fewer_switches_than_it_could_ever_have() {
    let mut cluster = tree(&[("top/a", 2), ("top/b", 2)]);
    let job = cluster.submit("N=3 switches=1");
    assert_eq!(cluster.status(job), "RUNNING");
}

#[test]
fn a_job_waits_rather_than_use_more_blocks_than_it_needs_and_is_promised_one() {
    let mut cluster = blocks(&[3, 3]);
    let short = cluster.submit("exclusive w=node4 t=10");
    cluster.submit("exclusive w=node1 t=60");
    let job = cluster.submit("N=3 exclusive");
    let endless = cluster.submit("N=2 exclusive");
    assert_eq!(cluster.status(job), "Resources");
    assert_eq!(cluster.nodes(endless), "node[2-3]");
    cluster.finish(short, 0);
    assert_eq!(cluster.nodes(job), "node[4-6]");
}

#[test]
fn a_job_that_is_larger_than_a_block_gets_as_few_as_will_do() {
    let mut cluster = blocks(&[3, 3, 3]);
    cluster.submit("exclusive w=node[1-2]");
    let job = cluster.submit("N=5");
    assert_eq!(cluster.nodes(job), "node[4-8]");
}

#[test]
fn segments_lie_each_in_one_block_and_need_not_lie_together() {
    let mut cluster = blocks(&[4, 4, 4]);
    cluster.submit("exclusive w=node[1,5-7,9-10]");
    let job = cluster.submit("N=4 segment=2");
    assert_eq!(cluster.nodes(job), "node[2-3,11-12]");
    assert_eq!(cluster.try_submit("N=3 segment=2").unwrap_err().kind, RefusalKind::InvalidNodeCount);
    assert_eq!(cluster.try_submit("n=4 segment=2").unwrap_err().kind, RefusalKind::InvalidNodeCount);
    assert!(cluster.try_submit("N=5 segment=5").unwrap_err().detail.to_string().contains("--segment"));
}

#[test]
fn a_job_whose_limits_need_two_blocks_does_not_wait_for_one() {
    let mut cluster = blocks(&[2, 2]);
    cluster.put([account("team", "root", "MaxTRESPerNode=cpu=1"), user(ALICE, "team", "")].concat());
    let job = cluster.submit("n=3");
    assert_eq!(cluster.nodes(job), "node[1-3]");
}

#[test]
fn a_job_that_waits_for_one_block_does_not_hide_a_larger_one_that_needs_two() {
    let node = |cores, block: &str| {
        (machine(1, cores, 1, &[]), NetworkPlace { block: Some(block.into()), ..Default::default() })
    };
    let mut cluster = Cluster::of([node(4, "a"), node(1, "a"), node(4, "b"), node(1, "b")]);
    cluster.submit("w=node2 t=60");
    cluster.submit("w=node4 t=60");
    let [small, large] = ["N=2 mem=100 t=1", "N=2 mem=3000 t=2"].map(|words| cluster.submit(words));
    assert_eq!([small, large].map(|job| cluster.status(job)), ["Resources", "RUNNING"]);
}

#[test]
fn a_job_whose_switches_are_out_of_service_leaves_the_promise_to_the_next() {
    let mut cluster = tree(&[("top/a", 2), ("top/b", 2)]);
    for node in ["node2", "node4"] {
        let spec = cluster.state.node(node).unwrap().spec.clone();
        cluster.run(Command::Register { node: node.into(), spec, fault: Some("broken".into()) }).unwrap();
    }
    cluster.submit("w=node3 t=10");
    let jobs = ["N=2 switches=1 switch-wait=100000", "N=2 exclusive t=10", "t=600"].map(|words| cluster.submit(words));
    assert!(jobs.iter().all(|job| cluster.job(*job).is_pending()));
}

#[test]
fn small_jobs_fill_a_block_that_is_in_use_before_they_break_up_another() {
    let mut cluster = blocks(&[4, 4]);
    cluster.submit("exclusive w=node5");
    for (words, expected) in [("exclusive", "node6"), ("N=2 exclusive", "node[7-8]"), ("N=4", "node[1-4]")] {
        let job = cluster.submit(words);
        assert_eq!(cluster.nodes(job), expected, "{words}");
    }
}
