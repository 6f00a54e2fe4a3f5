//! However far down the queue a job stands, it gets what it would at the head; and planning skips what cannot start.

use model::ClusterOrder::CreateReservation;
use model::*;
use stokehold_scheduler::{Command, decide};

use crate::associations::{account, qos, user};
use crate::cluster::{ALICE, BOB, Cluster};
use crate::power::thrifty;
use crate::reservations::reservation;

const LINES: u32 = 600;

/// Jobs go in order of submission, and Alice may run one at a time.
fn alice_runs_one_job(nodes: u32) -> Cluster {
    let mut cluster = Cluster::new(nodes);
    cluster.configure(|policy| {
        policy.priority.weights.fair_share = Some(0);
        policy.priority.weights.age = Some(0);
    });
    cluster.put([account("team", "root", "GrpJobs=1"), user(ALICE, "team", "")].concat());
    cluster
}

/// No two of them are in one group of the queue.
fn unlike(words: &str) -> impl Iterator<Item = String> {
    (1..=LINES).map(move |number| format!("{words} requires=Memory>{number}"))
}

#[test]
fn a_wide_job_keeps_its_promise_behind_many_that_wait_for_a_limit() {
    let mut cluster = alice_runs_one_job(1);
    cluster.submit("t=10");
    cluster.submit_unaudited(unlike("t=5"));
    let jobs = ["c=4 t=10", "t=60", "t=5"].map(|words| cluster.submit_as(BOB, words).unwrap());
    assert_eq!(jobs.map(|job| cluster.status(job)), ["Resources", "Priority", "RUNNING"]);
    assert_eq!(cluster.view(jobs[0]).expected_start, Some(Time::from_seconds(600)));
    assert!(cluster.why(jobs[1]).contains(&format!("waits behind job {}", jobs[0])), "{}", cluster.why(jobs[1]));
}

#[test]
fn the_first_job_for_each_of_many_nodes_is_promised_its_start() {
    let mut cluster = Cluster::new(40);
    for words in ["t=10", "c=4 t=10", "t=60"] {
        cluster.submit_unaudited((1..=40).map(|node| format!("w=node{node} {words}")));
    }
    cluster.wait(0);
    assert_eq!(cluster.state.jobs_holding_nodes().count(), 40);
}

#[test]
fn a_job_that_waits_for_one_kind_of_gpu_does_not_use_up_the_promise_for_another() {
    let mut cluster = Cluster::new(2);
    let running = ["gres=gpu:a100:1 N=2 t=100", "gres=gpu:t4:1 t=10"];
    let waiting = ["gres=gpu:a100:1 t=10", "gres=gpu:t4:1 N=2 t=10"];
    for words in running.into_iter().chain(waiting) {
        cluster.submit(words);
    }
    let long = cluster.submit("gres=gpu:t4:1 t=60");
    assert_eq!(cluster.status(long), "Priority");
}

#[test]
fn a_node_is_woken_behind_many_jobs_that_wait_for_another() {
    let mut cluster = Cluster::new(2);
    cluster.submit("w=node1 c=4");
    cluster.configure(|policy| policy.power = thrifty());
    cluster.wait(100);
    cluster.program_ends("node2", None);
    cluster.wait(10);
    cluster.submit_unaudited(unlike("w=node1"));
    cluster.wait(0);
    assert_eq!(cluster.state.node("node2").unwrap().power.state, PowerState::Asleep);
    cluster.submit("");
    assert_eq!(cluster.state.node("node2").unwrap().power.state, PowerState::PoweringUp);
}

#[test]
fn a_job_preempts_behind_many_that_wait_for_another_node() {
    let mut cluster = Cluster::new(2);
    cluster.add_qos(Qos { preempt_mode: PreemptMode::Cancel, ..qos("low", "") });
    cluster.add_qos(Qos { preempt: vec!["low".into()], ..qos("high", "") });
    cluster.submit("w=node1 c=4");
    let low = cluster.submit("q=low c=4");
    cluster.submit_unaudited(unlike("q=high w=node1"));
    let high = cluster.submit("q=high");
    cluster.clear(low);
    assert_eq!([cluster.status(low), cluster.status(high)], ["PREEMPTED", "RUNNING"]);
}

#[test]
fn every_task_of_a_large_array_preempts() {
    let mut cluster = Cluster::new(10);
    cluster.add_qos(Qos { preempt_mode: PreemptMode::Cancel, ..qos("low", "") });
    cluster.add_qos(Qos { preempt: vec!["low".into()], ..qos("high", "") });
    cluster.submit("q=low a=1-40");
    cluster.submit("q=high a=1-35");
    assert_eq!(cluster.state.jobs_holding_nodes().filter(|job| job.is_running()).count(), 5);
}

#[test]
fn licenses_are_kept_for_the_first_job_that_waits_for_them_and_for_no_longer() {
    let mut cluster = Cluster::new(1);
    let jobs = ["L=matlab t=10", "L=matlab:2 t=10", "L=matlab t=60", "t=60", "L=matlab t=5"];
    let jobs = jobs.map(|words| cluster.submit(words));
    assert_eq!(jobs.map(|job| cluster.job(job).is_running()), [true, false, false, true, true]);
    assert_eq!(cluster.view(jobs[1]).expected_start, Some(Time::from_seconds(600)));
    cluster.finish(jobs[0], 0);
    assert!(cluster.why(jobs[2]).contains("waits behind job 2"), "{}", cluster.why(jobs[2]));
    cluster.finish(jobs[4], 0);
    assert_eq!(cluster.status(jobs[1]), "RUNNING");
}

#[test]
fn licenses_that_are_in_use_beyond_a_lowered_count_are_not_promised() {
    let mut cluster = Cluster::new(1);
    let jobs = ["L=matlab t=10", "L=matlab t=20", "L=matlab t=5"].map(|words| cluster.submit(words));
    assert_eq!(cluster.view(jobs[2]).expected_start, Some(Time::from_seconds(600)));
    // Past the cluster's audit, which takes a license in use beyond its count for a fault.
    let policy = Policy { licenses: vec!["matlab:1".parse().unwrap()], ..cluster.state.policy().clone() };
    stokehold_scheduler::apply(
        &mut cluster.state,
        &Fact { at: cluster.now, event: Event::Configured(Box::new(policy)) },
    );
    assert_eq!(cluster.view(jobs[2]).expected_start, Some(Time::from_seconds(1200)));
}

#[test]
fn a_start_is_found_beyond_any_number_of_reservations() {
    let mut cluster = Cluster::new(1);
    for number in 0..50 {
        let order = reservation(&format!("class{number}"), "node1", (10 * number + 5, 10 * number + 10), &[]);
        cluster.arrange(CreateReservation(order)).unwrap();
    }
    let job = cluster.submit("t=60");
    assert_eq!(cluster.view(job).expected_start, Some(Time::from_seconds(500 * 60)));
}

#[test]
fn one_cycle_starts_every_job_that_fits() {
    let mut cluster = Cluster::with(&vec![crate::cluster::machine(1, 4, 1, &[]); 5]);
    cluster.submit_unaudited(["a=1-10", "c=2", "c=4", "a=1-10"].map(String::from).into_iter());
    cluster.run_without_planning(Command::Advance).unwrap();
    assert_eq!(cluster.state.jobs_holding_nodes().count(), 0, "the first decision makes them eligible");
    cluster.run_without_planning(Command::Advance).unwrap();
    assert_eq!(cluster.state.jobs_holding_nodes().count(), 16);
}

#[test]
fn a_cycle_tries_few_of_many_jobs_that_differ_only_in_time_and_memory() {
    let too_wide = |number| format!("c=4 mem={number} t={number}");
    let too_long = |number| format!("mem={number} t={}", 9000 - number);
    for (limit, words) in
        [("", too_wide as fn(u32) -> String), ("", too_long), ("GrpJobs=1", |n| format!("t=1 mem={n}"))]
    {
        let mut cluster = Cluster::new(1);
        cluster.put([account("team", "root", limit), user(ALICE, "team", "")].concat());
        cluster.submit("t=10");
        cluster.submit("exclusive t=10");
        cluster.submit_unaudited((1..=LINES).map(words));
        cluster.wait(0);
        let decision = decide(&cluster.state, Command::Advance, cluster.now).unwrap();
        assert!(decision.depth <= 2, "{} jobs like {} were tried", decision.depth, words(1));
    }
}
