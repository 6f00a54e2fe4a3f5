//! Preemption, and suspending.

use model::JobAction;
use model::*;

use crate::associations::qos;
use crate::cluster::{ALICE, Cluster};

fn with_qos(nodes: u32, mode: PreemptMode, grace_seconds: u32) -> Cluster {
    let mut cluster = Cluster::new(nodes);
    cluster.add_qos(Qos { preempt_mode: mode, grace_seconds, ..qos("low", "") });
    cluster.add_qos(Qos { preempt: vec!["low".into()], ..qos("high", "") });
    cluster
}

#[test]
fn only_the_jobs_that_are_in_the_way_are_preempted_the_youngest_first_and_they_run_again_afterwards() {
    let mut cluster = with_qos(2, PreemptMode::Requeue, 0);
    let others = ["q=low c=2", "q=low c=2 w=node1", "c=3", "q=low"].map(|words| cluster.submit(words));
    let high = cluster.submit("q=high c=2");
    assert_eq!(others.map(|job| cluster.status(job)), ["RUNNING", "COMPLETING", "RUNNING", "RUNNING"]);
    cluster.clear(others[1]);
    assert_eq!([cluster.status(high), cluster.status(others[1])], ["RUNNING", "Resources"]);
    cluster.finish(high, 0);
    assert_eq!((cluster.status(others[1]), cluster.job(others[1]).attempt), ("RUNNING", 1));
}

#[test]
fn a_job_is_preempted_as_soon_as_its_exemption_ends() {
    let mut cluster = Cluster::new(1);
    cluster.add_qos(Qos { preempt_mode: PreemptMode::Cancel, exempt_seconds: 7, ..qos("low", "") });
    cluster.add_qos(Qos { preempt: vec!["low".into()], ..qos("high", "") });
    let low = cluster.submit("q=low c=4");
    cluster.submit("q=high c=4");
    cluster.wait(6);
    assert_eq!(cluster.status(low), "RUNNING");
    assert_eq!(cluster.state.next_timer(), Some(cluster.now.plus_seconds(1)));
    cluster.wait(1);
    assert_eq!(cluster.status(low), "COMPLETING");
    assert!(cluster.state.next_timer().is_none_or(|time| time > cluster.now));
}

#[test]
fn nothing_is_preempted_in_vain() {
    let mut cluster = with_qos(1, PreemptMode::Cancel, 0);
    let others = ["q=low c=2", ""].map(|words| cluster.submit(words));
    cluster.submit("q=high c=4");
    assert_eq!(others.map(|job| cluster.status(job)), ["RUNNING", "RUNNING"]);
}

#[test]
fn the_grace_runs_for_all_of_an_arrays_victims_at_once_and_one_that_exits_within_it_was_preempted() {
    let mut cluster = with_qos(2, PreemptMode::Cancel, 60);
    let low = ["q=low exclusive"; 2].map(|words| cluster.submit(words));
    let high = cluster.submit("q=high exclusive a=1-2");
    assert!(cluster.why(high).contains("it has preempted (1, 2)"), "{}", cluster.why(high));
    cluster.wait(59);
    cluster.finish(low[0], 0);
    assert_eq!(low.map(|job| cluster.status(job)), ["PREEMPTED", "RUNNING"]);
    cluster.wait(1);
    cluster.clear(low[1]);
    assert_eq!(cluster.queue(), ["3_1 RUNNING", "3_2 RUNNING"]);
}

#[test]
fn a_higher_tier_preempts_a_partition_that_gives_way() {
    let mut cluster = Cluster::new(1);
    cluster.configure(|policy| {
        policy.partitions[0].preempt_mode = PreemptMode::Requeue;
        policy.partitions[1].tier = Some(2);
    });
    let low = cluster.submit("exclusive no-requeue");
    let high = cluster.submit("p=short");
    cluster.clear(low);
    assert_eq!([cluster.status(low), cluster.status(high)], ["PREEMPTED", "RUNNING"]);
}

#[test]
fn a_suspended_job_lends_its_cpus_keeps_its_memory_and_loses_no_time() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("c=4 mem=3000 t=10");
    let large = cluster.submit("mem=2000 H");
    let small = cluster.submit("c=4 mem=500");
    assert_eq!(cluster.order(ALICE, job, JobAction::Suspend(true)), [RefusalKind::AccessDenied]);
    assert_eq!(cluster.order(Uid::ROOT, job, JobAction::Suspend(false)), [RefusalKind::NotSuspended]);
    assert_eq!(cluster.order(Uid::ROOT, job, JobAction::Suspend(true)), []);
    cluster.release(large);
    assert_eq!([job, large, small].map(|job| cluster.status(job)), ["SUSPENDED", "Resources", "RUNNING"]);
    cluster.cancel(large);
    cluster.wait(100);
    assert_eq!(cluster.order(Uid::ROOT, job, JobAction::Suspend(false)), []);
    assert_eq!(cluster.job(job).runs_out(), Time::from_seconds(700));
    cluster.finish(small, 0);
    let next = cluster.submit("mem=1");
    assert_eq!(cluster.status(next), "Resources", "the resumed job has all of the CPUs");
}

#[test]
fn the_room_of_the_first_victim_to_leave_is_kept_for_a_job_that_is_not_first_in_line() {
    let mut cluster = with_qos(3, PreemptMode::Requeue, 0);
    cluster.submit("exclusive t=100");
    let low = ["q=low exclusive t=10"; 2].map(|words| cluster.submit(words));
    cluster.submit("q=high N=3 exclusive t=10");
    let high = cluster.submit("q=high N=2 exclusive t=10");
    cluster.clear(low[0]);
    assert!(cluster.job(low[0]).is_pending() && cluster.job(low[0]).attempt == 1);
    assert_eq!(cluster.try_submit("t=1 immediate").unwrap_err().kind, RefusalKind::NodesBusy);
    cluster.clear(low[1]);
    assert_eq!(cluster.status(high), "RUNNING");
}
