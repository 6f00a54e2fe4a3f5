//! Idle nodes sleep, and the queue wakes them.

use model::PowerState::{Asleep, Awake, PoweringDown, PoweringUp};
use model::*;
use stokehold_scheduler::Command;

use crate::roster::{account, user};
use crate::site::{ALICE, Site, node_spec};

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

impl Site {
    fn power(&self) -> Vec<PowerState> {
        self.state.nodes_after("").map(|node| node.power.state).collect()
    }

    pub fn program_ends(&mut self, node: &str, failure: Option<&str>) {
        let since = self.state.node(node).unwrap().power.since;
        self.run(Command::PowerDone { node: node.into(), since, failure: failure.map(String::from) }).unwrap();
    }
}

/// Its nodes have never joined.
fn cloud(sizes: &[u32]) -> Site {
    let mut site = Site::new(0);
    let pool = |(number, cpus): (usize, &u32)| {
        let name = format!("node{}", number + 1);
        Pool { nodes: vec![name.clone()], name, spec: NodeSpec { cpus: *cpus, ..node_spec("") } }
    };
    site.configure(|policy| {
        policy.power = PowerPolicy { pools: sizes.iter().enumerate().map(pool).collect(), ..thrifty() }
    });
    site
}

#[test]
fn a_short_job_restarts_the_idle_time_of_its_node_alone() {
    let mut site = Site::new(3);
    site.configure(|policy| policy.power = PowerPolicy { keep_awake: vec!["node3".into()], ..thrifty() });
    site.wait(99);
    let job = site.submit("w=node1");
    site.finish(job, 0);
    site.wait(99);
    assert_eq!(site.power(), [Awake, PoweringDown, Awake]);
    site.wait(1);
    assert_eq!(site.power(), [PoweringDown, PoweringDown, Awake]);
}

#[test]
fn a_job_that_is_submitted_during_power_down_runs_when_the_node_is_back() {
    let mut site = Site::new(1);
    site.configure(|policy| policy.power = thrifty());
    site.wait(100);
    let job = site.submit("");
    assert!(site.why(job).contains("node1 to finish powering down"), "{}", site.why(job));
    site.run(Command::Lose { node: "node1".into() }).unwrap();
    site.wait(1000);
    assert_eq!(site.power(), [PoweringDown], "its program has not ended, and it is not taken to have failed");
    site.program_ends("node1", None);
    site.program_ends("node1", None);
    assert_eq!((site.power(), site.status(job)), (vec![PoweringUp], "Resources"));
    site.register("node1", "second");
    assert_eq!(site.status(job), "RUNNING");
}

#[test]
fn the_queue_wakes_as_few_nodes_as_it_can_use() {
    let mut site = cloud(&[4, 4, 4, 4]);
    site.submit("a=1-100%5");
    assert_eq!(site.power(), [PoweringUp, PoweringUp, Asleep, Asleep]);
    let mut site = cloud(&[2, 2, 8]);
    site.submit("n=4");
    assert_eq!(site.power(), [Asleep, Asleep, PoweringUp]);
    let mut site = cloud(&[4, 4]);
    site.put([account("team", "root", "GrpJobs=1"), user(ALICE, "team", "")].concat());
    ["exclusive", "c=4", "H"]
        .map(|words| site.submit(words))
        .iter()
        .for_each(|job| assert!(site.job(*job).is_pending()));
    assert_eq!(site.power(), [PoweringUp, Asleep]);
}

#[test]
fn a_node_that_does_not_wake_gives_way_to_another_and_the_job_says_so() {
    let mut site = cloud(&[4, 4, 4]);
    let job = site.submit("");
    site.wait(500);
    site.program_ends("node2", Some("the quota is used up"));
    assert_eq!(site.power(), [Asleep, Asleep, PoweringUp]);
    assert_eq!(
        site.why(job),
        "Job 1 waits for node3 to power up. Node node1 did not wake (it was not back after 500 s); another is being tried. \
         Node node2 did not wake (the quota is used up); another is being tried."
    );
    site.register("node3", "first");
    assert_eq!(site.status(job), "RUNNING");
}

#[test]
fn a_node_stays_awake_for_a_job_that_waits_for_another_and_for_a_probes_veto() {
    let mut site = cloud(&[4, 4]);
    let job = site.submit("N=2");
    site.register("node1", "first");
    site.wait(400);
    site.register("node2", "first");
    site.finish(job, 0);
    let probe = |site: &mut Site, veto: Option<&str>| {
        let findings = Findings {
            vetoes_sleep: veto.map(String::from),
            vetoes_jobs: veto.map(String::from),
            ..Default::default()
        };
        site.run(Command::Probe { node: "node1".into(), findings }).unwrap();
    };
    probe(&mut site, Some("somebody sits here"));
    let named = site.submit("w=node1");
    assert!(site.why(named).contains("somebody sits here"), "{}", site.why(named));
    site.cancel(named);
    site.wait(1000);
    probe(&mut site, None);
    site.wait(99);
    assert_eq!(site.power(), [Awake, PoweringDown]);
}
