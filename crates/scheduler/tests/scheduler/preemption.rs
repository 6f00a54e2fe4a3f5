//! Preemption, and suspending.

use model::job_order::Verb;
use model::*;

use crate::roster::qos;
use crate::site::{ALICE, Site};

fn with_qos(nodes: u32, mode: PreemptMode, grace_seconds: u32) -> Site {
    let mut site = Site::new(nodes);
    site.add_qos(Qos { preempt_mode: mode, grace_seconds, ..qos("low", "") });
    site.add_qos(Qos { preempt: vec!["low".into()], ..qos("high", "") });
    site
}

#[test]
fn only_the_jobs_that_are_in_the_way_are_preempted_the_youngest_first_and_they_run_again_afterwards() {
    let mut site = with_qos(2, PreemptMode::Requeue, 0);
    let others = ["q=low c=2", "q=low c=2", "c=3", "q=low"].map(|words| site.submit(words));
    let high = site.submit("q=high c=2");
    assert_eq!(others.map(|job| site.status(job)), ["RUNNING", "COMPLETING", "RUNNING", "RUNNING"]);
    site.clear(others[1]);
    assert_eq!([site.status(high), site.status(others[1])], ["RUNNING", "Resources"]);
    site.finish(high, 0);
    assert_eq!((site.status(others[1]), site.job(others[1]).attempt), ("RUNNING", 1));
}

#[test]
fn nothing_is_preempted_in_vain() {
    let mut site = with_qos(1, PreemptMode::Cancel, 0);
    let others = ["q=low c=2", ""].map(|words| site.submit(words));
    site.submit("q=high c=4");
    assert_eq!(others.map(|job| site.status(job)), ["RUNNING", "RUNNING"]);
}

#[test]
fn the_grace_runs_for_all_of_an_arrays_victims_at_once_and_one_that_exits_within_it_was_preempted() {
    let mut site = with_qos(2, PreemptMode::Cancel, 60);
    let low = ["q=low exclusive"; 2].map(|words| site.submit(words));
    let high = site.submit("q=high exclusive a=1-2");
    assert!(site.why(high).contains("it has preempted (1, 2)"), "{}", site.why(high));
    site.wait(59);
    site.finish(low[0], 0);
    assert_eq!(low.map(|job| site.status(job)), ["PREEMPTED", "RUNNING"]);
    site.wait(1);
    site.clear(low[1]);
    assert_eq!(site.queue(), ["3_1 RUNNING", "3_2 RUNNING"]);
}

#[test]
fn a_higher_tier_preempts_a_partition_that_gives_way() {
    let mut site = Site::new(1);
    site.configure(|policy| {
        (policy.partitions[0].preempt_mode, policy.partitions[1].tier) = (PreemptMode::Requeue, Some(2))
    });
    let low = site.submit("exclusive no-requeue");
    let high = site.submit("p=short");
    site.clear(low);
    assert_eq!([site.status(low), site.status(high)], ["PREEMPTED", "RUNNING"]);
}

#[test]
fn a_suspended_job_lends_its_cpus_keeps_its_memory_and_loses_no_time() {
    let mut site = Site::new(1);
    let job = site.submit("c=4 mem=3000 t=10");
    let (large, small) = (site.submit("mem=2000 H"), site.submit("c=4 mem=500"));
    assert_eq!(site.order(ALICE, job, Verb::Suspend(true)), [RefusalKind::AccessDenied]);
    assert_eq!(site.order(Uid::ROOT, job, Verb::Suspend(false)), [RefusalKind::NotSuspended]);
    assert_eq!(site.order(Uid::ROOT, job, Verb::Suspend(true)), []);
    site.release(large);
    assert_eq!([job, large, small].map(|job| site.status(job)), ["SUSPENDED", "Resources", "RUNNING"]);
    site.cancel(large);
    site.wait(100);
    assert_eq!(site.order(Uid::ROOT, job, Verb::Suspend(false)), []);
    assert_eq!(site.job(job).runs_out(), Time::from_seconds(700));
    site.finish(small, 0);
    let next = site.submit("mem=1");
    assert_eq!(site.status(next), "Resources", "the resumed job has all of the CPUs");
}
