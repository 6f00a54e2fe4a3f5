//! Which GPUs and shards a job gets, and the cores beside them.

use model::grammar::gres;
use model::{Inventory, RefusalKind};

use crate::associations::{account, user};
use crate::cluster::{ALICE, Cluster, machine, numbers};

fn in_turn(nodes: &[Inventory], jobs: &[(&str, &str)]) {
    let mut cluster = Cluster::with(nodes);
    for (words, expected) in jobs {
        let job = cluster.submit(words);
        assert_eq!(numbers(cluster.job(job).allocated()), *expected, "{words} among {jobs:?}");
    }
}

#[test]
fn a_job_gets_cores_beside_its_gpus() {
    let node = [machine(2, 4, 2, &[0, 1])];
    in_turn(&node, &[("gres=gpu:1 c=4", "node1 0-3 gpu:0"), ("gres=gpu:1 c=4", "node1 8-11 gpu:1")]);
    in_turn(&node, &[("c=6", "node1 0-5"), ("gres=gpu:1 c=4", "node1 8-11 gpu:1")]);
    in_turn(&node, &[("gres=gpu:2 cpus-per-gpu=3", "node1 0-3,8-9 gpu:0-1")]);
    in_turn(&node, &[("gres=gpu:1 cpus-per-gpu=2 threads=1", "node1 0-3 gpu:0")]);
    in_turn(&node, &[("gres=gpu:1 c=12", "node1 0-11 gpu:0")]);
    in_turn(&node, &[("gres=gpu:2 enforce", "node1 0-1,8-9 gpu:0-1")]);
    in_turn(&node, &[("gpus=gpu:2 c=12 enforce", "node1 0-5,8-13 gpu:0-1")]);
    in_turn(&node, &[("gres=gpu:2 c=4 unbound", "node1 0-3 gpu:0-1")]);
}

#[test]
fn enforced_binding_waits_for_cores_beside_the_gpu_and_refuses_more_than_there_are() {
    let mut cluster = Cluster::with(&[machine(2, 4, 1, &[0])]);
    let refusal = cluster.try_submit("gres=gpu:1 c=5 enforce").unwrap_err();
    assert!(refusal.detail.to_string().contains("too few cores lie beside the devices"), "{}", refusal.detail);
    let in_the_way = cluster.submit("n=2 per-socket=1");
    let job = cluster.submit("gres=gpu:1 c=4 enforce");
    assert_eq!(cluster.status(job), "Resources");
    cluster.finish(in_the_way, 0);
    assert_eq!(numbers(cluster.job(job).allocated()), "node1 0-3 gpu:0");
}

#[test]
fn gpus_for_each_socket_lie_on_that_many_sockets() {
    let node = [machine(2, 4, 1, &[0, 0, 1, 1])];
    in_turn(&node, &[("gpus-per-socket=gpu:1 sockets=2 n=2", "node1 0,4 gpu:0,2")]);
    in_turn(&node, &[("gres=gpu:1", "node1 0 gpu:0"), ("gpus-per-socket=gpu:2 sockets=1", "node1 4 gpu:2-3")]);
    let mut cluster = Cluster::with(&node);
    assert_eq!(cluster.try_submit("gpus-per-socket=gpu:3 sockets=1").unwrap_err().kind, RefusalKind::NodeConfiguration);
    assert_eq!(cluster.try_submit("gpus-per-socket=gpu:1").unwrap_err().kind, RefusalKind::InvalidGres);
}

/// Four GPUs, of which 0 and 2 are linked, and 1 and 3.
fn bridged() -> Inventory {
    let mut node = machine(1, 8, 1, &[0; 4]);
    for device in &mut node.devices {
        device.links = (0..4).map(|other| if other == device.index ^ 2 { 4 } else { 0 }).collect();
    }
    node
}

#[test]
fn a_job_gets_gpus_that_are_linked_and_single_gpus_leave_pairs_whole() {
    in_turn(&[bridged()], &[("gres=gpu:2", "node1 0 gpu:0,2"), ("gres=gpu:2", "node1 1 gpu:1,3")]);
    in_turn(&[bridged()], &[("gres=gpu:1", "node1 0 gpu:0"), ("gres=gpu:1", "node1 1 gpu:2")]);
}

#[test]
fn a_job_passes_over_a_node_whose_free_gpus_are_not_linked() {
    let mut cluster = Cluster::with(&[bridged(), bridged()]);
    let singles = [(); 3].map(|()| cluster.submit("w=node1 gres=gpu:1"));
    cluster.finish(singles[0], 0);
    let job = cluster.submit("gres=gpu:2");
    assert_eq!(numbers(cluster.job(job).allocated()), "node2 0 gpu:0,2");
}

#[test]
fn cpu_jobs_use_nodes_without_free_gpus_first_and_then_leave_each_gpu_a_core() {
    let mut cluster = Cluster::with(&[machine(1, 4, 1, &[0, 0]), machine(1, 4, 1, &[0, 0]), machine(1, 2, 1, &[])]);
    let nodes = [(); 7].map(|()| {
        let job = cluster.submit("");
        cluster.nodes(job)
    });
    assert_eq!(nodes, ["node3", "node3", "node1", "node1", "node2", "node2", "node1"]);
}

#[test]
fn a_cpu_job_leaves_a_gpu_its_memory_and_the_cores_of_its_own_socket() {
    let gpu_node = machine(2, 4, 1, &[0]);
    in_turn(&[gpu_node.clone(), gpu_node.clone()], &[("mem=4000", "node1 4"), ("mem=4000", "node2 4")]);
    in_turn(&[gpu_node], &[("c=4", "node1 4-7")]);
}

#[test]
fn a_thousand_nodes_that_cannot_spare_a_core_do_not_hide_one_that_can() {
    let mut cluster = Cluster::new(0);
    for number in 1..=1000 {
        let spec = model::NodeSpec { inventory: machine(1, 2, 1, &[0]), ..Default::default() };
        let register = stokehold_scheduler::Command::Register { node: format!("node{number}"), spec, fault: None };
        cluster.run_without_planning(register).unwrap();
    }
    cluster.submit_unaudited(std::iter::once("a=1-1000".to_owned()));
    for _ in 0..2 {
        cluster.run_without_planning(stokehold_scheduler::Command::Advance).unwrap();
    }
    assert!((1..=1000).all(|number| cluster.state.jobs_on(&format!("node{number}")).count() == 1));
}

fn sharded() -> Inventory {
    Inventory { gres: gres::list("gpu:2,shard:8").unwrap(), ..machine(2, 4, 1, &[0, 1]) }
}

#[test]
fn shards_come_from_one_gpu_and_fill_it_before_the_next() {
    let jobs = [
        ("gres=shard:3", "node1 0 shard:0-2"),
        ("gres=shard:2", "node1 4 shard:4-5"),
        ("gres=shard:1", "node1 1 shard:3"),
    ];
    in_turn(&[sharded()], &jobs);
    in_turn(&[sharded()], &[("n=2 gpus-per-task=shard:1 one-task-per-gpu", "node1 0,4 shard:0,4")]);
    in_turn(&[sharded()], &[("exclusive", "node1 0-7 gpu:0-1")]);
    let mut cluster = Cluster::with(&[sharded()]);
    assert_eq!(cluster.try_submit("gres=shard:5").unwrap_err().kind, RefusalKind::NodeConfiguration);
    assert_eq!(cluster.try_submit("gres=shard:1 gres=gpu:1").unwrap_err().kind, RefusalKind::InvalidGres);
}

#[test]
fn a_gpu_is_given_whole_or_as_shards_and_never_both() {
    let mut cluster = Cluster::with(&[sharded()]);
    let [shard, whole, second] = ["gres=shard:1", "gres=gpu:1", "gres=gpu:1"].map(|words| cluster.submit(words));
    assert_eq!(numbers(cluster.job(whole).allocated()), "node1 4 gpu:1");
    assert_eq!(cluster.status(second), "Resources");
    cluster.finish(shard, 0);
    let late = cluster.submit("gres=shard:1");
    assert_eq!([second, late].map(|job| cluster.status(job)), ["RUNNING", "Resources"]);
}

#[test]
fn a_step_gets_the_jobs_cores_that_are_beside_its_gpu() {
    let mut cluster = Cluster::with(&[machine(2, 4, 1, &[0, 1])]);
    let job = cluster.submit("n=2 c=2 gres=gpu:2");
    let steps = [(); 2].map(|()| {
        let step = cluster.step(job, "n=1 c=2 gres=gpu:1 exact").unwrap();
        numbers(&cluster.job(job).step(step).unwrap().allocation.nodes)
    });
    assert_eq!(steps, ["node1 0-1 gpu:0", "node1 4-5 gpu:1"]);
}

#[test]
fn a_limit_on_shards_keeps_no_whole_gpu_from_a_job() {
    let mut cluster = Cluster::with(&[sharded(), sharded()]);
    cluster.put(
        [account("team", "root", "MaxTRESPerNode=cpu=2 MaxTRESPerNode=gres/shard=2"), user(ALICE, "team", "")].concat(),
    );
    let job = cluster.submit("n=4 gres=gpu:1");
    assert_eq!(cluster.nodes(job), "node[1-2]");
}

#[test]
fn memory_or_cpus_for_each_gpu_need_a_gpu_and_never_come_to_no_memory() {
    let mut cluster = Cluster::with(&[sharded()]);
    for words in ["mem-per-gpu=1G", "cpus-per-gpu=2", "gres=shard:1 mem-per-gpu=1G"] {
        assert_eq!(cluster.try_submit(words).unwrap_err().kind, RefusalKind::InvalidGres, "{words}");
    }
    let job = cluster.submit("gres=gpu:1 mem-per-gpu=0");
    let step = cluster.step(job, "mem-per-gpu=1G").unwrap();
    let memories = [cluster.job(job).allocated(), &cluster.job(job).step(step).unwrap().allocation.nodes];
    assert_eq!(memories.map(|nodes| nodes[0].memory.0), [8000; 2]);
}
