//! Idle nodes sleep, and the queue wakes them.

use model::PowerState::{Asleep, Awake, PoweringDown, PoweringUp};
use model::*;
use stokehold_scheduler::Command;

use crate::associations::{account, user};
use crate::cluster::{ALICE, Cluster, node_spec};

pub fn thrifty() -> PowerPolicy {
    PowerPolicy {
        idle_after_seconds: Some(100),
        suspend_seconds: 10,
        resume_seconds: 500,
        has_suspend_program: true,
        has_resume_program: true,
        ..Default::default()
    }
}

impl Cluster {
    pub fn power(&self) -> Vec<PowerState> {
        self.state.nodes_after("").map(|node| node.power.state).collect()
    }

    pub fn program_ends(&mut self, node: &str, failure: Option<&str>) {
        let since = self.state.node(node).unwrap().power.since;
        self.run(Command::PowerDone { node: node.into(), since, failure: failure.map(String::from) }).unwrap();
    }
}

/// Its nodes have never joined.
fn cloud(sizes: &[u32]) -> Cluster {
    let mut cluster = Cluster::new(0);
    let pool = |(number, cpus): (usize, &u32)| {
        let name = format!("node{}", number + 1);
        CloudNodes {
            nodes: vec![name.clone()],
            name,
            spec: NodeSpec { inventory: Inventory { cpus: *cpus, ..node_spec("").inventory }, ..node_spec("") },
        }
    };
    cluster.configure(|policy| {
        policy.power = PowerPolicy { pools: sizes.iter().enumerate().map(pool).collect(), ..thrifty() }
    });
    cluster
}

#[test]
fn a_short_job_restarts_the_idle_time_of_its_node_alone() {
    let mut cluster = Cluster::new(3);
    cluster.configure(|policy| policy.power = PowerPolicy { keep_awake: vec!["node3".into()], ..thrifty() });
    cluster.wait(99);
    let job = cluster.submit("w=node1");
    cluster.finish(job, 0);
    cluster.wait(99);
    assert_eq!(cluster.power(), [Awake, PoweringDown, Awake]);
    cluster.wait(1);
    assert_eq!(cluster.power(), [PoweringDown, PoweringDown, Awake]);
}

#[test]
fn a_job_that_is_submitted_during_power_down_runs_when_the_node_is_back() {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| policy.power = thrifty());
    cluster.wait(100);
    let job = cluster.submit("");
    assert!(cluster.why(job).contains("node1 to finish powering down"), "{}", cluster.why(job));
    cluster.run(Command::Lose { node: "node1".into() }).unwrap();
    cluster.wait(1000);
    assert_eq!(cluster.power(), [PoweringDown], "its program has not ended, and it is not taken to have failed");
    cluster.program_ends("node1", None);
    cluster.program_ends("node1", None);
    assert_eq!((cluster.power(), cluster.status(job)), (vec![PoweringUp], "Resources"));
    cluster.register("node1", "second");
    assert_eq!(cluster.status(job), "RUNNING");
}

#[test]
fn the_queue_wakes_as_few_nodes_as_it_can_use() {
    let mut cluster = cloud(&[4, 4, 4, 4]);
    cluster.submit("a=1-100%5");
    assert_eq!(cluster.power(), [PoweringUp, PoweringUp, Asleep, Asleep]);
    let mut cluster = cloud(&[2, 2, 8]);
    cluster.submit("n=4");
    assert_eq!(cluster.power(), [Asleep, Asleep, PoweringUp]);
    let mut cluster = cloud(&[4, 4]);
    cluster.put([account("team", "root", "GrpJobs=1"), user(ALICE, "team", "")].concat());
    for job in &["exclusive", "c=4", "H"].map(|words| cluster.submit(words)) {
        assert!(cluster.job(*job).is_pending());
    }
    assert_eq!(cluster.power(), [PoweringUp, Asleep]);
}

#[test]
fn a_node_that_does_not_wake_gives_way_to_another_and_the_job_says_so() {
    let mut cluster = cloud(&[4, 4, 4]);
    let job = cluster.submit("");
    cluster.wait(500);
    cluster.program_ends("node2", Some("the quota is used up"));
    assert_eq!(cluster.power(), [Asleep, Asleep, PoweringUp]);
    assert_eq!(
        cluster.why(job),
        "Job 1 waits for node3 to power up. Node node1 did not wake (it was not back after 500 s); another is being tried. \
         Node node2 did not wake (the quota is used up); another is being tried."
    );
    cluster.register("node3", "first");
    assert_eq!(cluster.status(job), "RUNNING");
}

#[test]
fn a_node_stays_awake_for_a_job_that_waits_for_another_and_for_a_probes_veto() {
    let mut cluster = cloud(&[4, 4]);
    let job = cluster.submit("N=2");
    cluster.register("node1", "first");
    cluster.wait(400);
    cluster.register("node2", "first");
    cluster.finish(job, 0);
    let probe = |cluster: &mut Cluster, veto: Option<&str>| {
        let probes = ProbeResults {
            vetoes_sleep: veto.map(String::from),
            vetoes_jobs: veto.map(String::from),
            ..Default::default()
        };
        cluster.run(Command::Probe { node: "node1".into(), probes }).unwrap();
    };
    probe(&mut cluster, Some("somebody sits here"));
    let named = cluster.submit("w=node1");
    assert!(cluster.why(named).contains("somebody sits here"), "{}", cluster.why(named));
    cluster.cancel(named);
    cluster.wait(1000);
    probe(&mut cluster, None);
    cluster.wait(99);
    assert_eq!(cluster.power(), [Awake, PoweringDown]);
}

#[test]
fn a_large_array_wakes_the_nodes_that_its_memory_devices_and_limits_call_for() {
    for (limits, words, woken) in [
        ("", "a=1-200 mem=1", 4),
        ("", "a=1-21 mem=400", 3),
        ("", "a=1-5 gres=gpu:1", 3),
        ("GrpJobs=65", "a=1-1000 mem=1", 2),
        ("GrpTRES=cpu=128", "a=1-1000 c=2 mem=1", 2),
        ("GrpTRES=node=3", "a=1-1000 mem=1", 3),
    ] {
        let mut cluster = cloud(&[64; 6]);
        cluster.put([account("team", "root", limits), user(ALICE, "team", "")].concat());
        cluster.submit(words);
        assert_eq!(cluster.power().into_iter().filter(|state| *state == PoweringUp).count(), woken, "{limits} {words}");
    }
}
