//! Jobs that wait for other jobs.

use model::{JobAction, JobUpdate, RefusalKind};

use crate::cluster::{ALICE, Cluster, MIN_JOB_AGE};

const NEVER: &str = "DependencyNeverSatisfied";

fn depend(text: &str) -> JobAction {
    JobAction::Update(Box::new(JobUpdate { dependency: Some(text.parse().unwrap()), ..Default::default() }))
}

#[test]
fn each_kind_is_settled_the_same_way_however_long_ago_the_job_ended() {
    let kinds = ["after", "afterany", "afterok", "afternotok"];
    for (code, expected) in
        [(0, ["RUNNING", "RUNNING", "RUNNING", NEVER]), (1, ["RUNNING", "RUNNING", NEVER, "RUNNING"])]
    {
        let mut cluster = Cluster::new(3);
        let parent = cluster.submit("H");
        let early = kinds.map(|kind| cluster.submit(&format!("d={kind}:{parent}")));
        assert_eq!(early.map(|job| cluster.status(job)), ["Dependency"; 4]);
        cluster.release(parent);
        assert_eq!(early.map(|job| cluster.status(job)), ["RUNNING", "Dependency", "Dependency", "Dependency"]);
        cluster.finish(parent, code);
        assert_eq!(early.map(|job| cluster.status(job)), expected);
        cluster.wait(MIN_JOB_AGE);
        assert!(!cluster.state.knows(parent));
        let late = kinds.map(|kind| cluster.submit(&format!("d={kind}:{parent}")));
        assert_eq!(late.map(|job| cluster.status(job)), expected);
        assert!(!cluster.state.knows(parent), "an outcome is dropped once nothing waits for it");
    }
}

#[test]
fn a_parent_that_is_forgotten_while_another_still_runs_is_remembered() {
    let mut cluster = Cluster::new(1);
    let quick = cluster.submit("");
    let slow = cluster.submit("");
    let child = cluster.submit(&format!("d=afterok:{quick}:{slow}"));
    cluster.finish(quick, 0);
    cluster.wait(MIN_JOB_AGE);
    assert_eq!(cluster.why(child), format!("Job {child} waits for job {slow} to succeed (afterok)."));
    cluster.finish(slow, 0);
    assert_eq!(cluster.status(child), "RUNNING");
}

#[test]
fn with_a_question_mark_one_term_is_enough_and_all_must_fail() {
    let mut cluster = Cluster::new(1);
    let first = cluster.submit("");
    let second = cluster.submit("");
    let [hopeful, doomed] =
        ["afterok", "afternotok"].map(|kind| cluster.submit(&format!("d=afterok:{first}?{kind}:{second}")));
    cluster.finish(first, 1);
    assert_eq!([hopeful, doomed].map(|job| cluster.status(job)), ["Dependency"; 2]);
    cluster.finish(second, 0);
    assert_eq!([hopeful, doomed].map(|job| cluster.status(job)), ["RUNNING", NEVER]);
}

#[test]
fn a_delay_counts_from_the_start() {
    let mut cluster = Cluster::new(1);
    let parent = cluster.submit("");
    cluster.wait(100);
    let child = cluster.submit(&format!("d=after:{parent}+5"));
    cluster.wait(199);
    assert_eq!(cluster.status(child), "Dependency");
    cluster.wait(1);
    assert_eq!(cluster.status(child), "RUNNING");
}

#[test]
fn an_array_is_waited_for_whole_by_one_task_or_task_by_task() {
    let mut cluster = Cluster::new(3);
    cluster.submit("a=1-3");
    let [whole, task] = ["d=afterany:1", "d=afterok:1_2"].map(|words| cluster.submit(words));
    let paired = cluster.submit("a=1-4 d=aftercorr:1");
    let of = |cluster: &Cluster| [1, 2, 3, 4].map(|task| cluster.status(format!("{paired}_{task}")));
    cluster.finish("1_2", 0);
    cluster.finish("1_3", 1);
    assert_eq!([whole, task].map(|job| cluster.status(job)), ["Dependency", "RUNNING"]);
    assert_eq!(of(&cluster), ["Dependency", "RUNNING", NEVER, "Dependency"]);
    cluster.finish("1_1", 0);
    assert_eq!((cluster.status(whole), of(&cluster)), ("RUNNING", ["RUNNING", "RUNNING", NEVER, NEVER]));
    cluster.wait(MIN_JOB_AGE);
    let [good, bad, all] = ["d=afterok:1_2", "d=afterok:1_3", "d=afterok:1"].map(|words| cluster.submit(words));
    assert_eq!([good, bad, all].map(|job| cluster.status(job)), ["RUNNING", NEVER, NEVER]);
    assert_eq!(cluster.try_submit("d=afterok:1_9").unwrap_err().detail, "job 1 has no task 9");
}

#[test]
fn singletons_of_one_name_run_one_at_a_time_in_order() {
    let mut cluster = Cluster::new(1);
    let [first, second, third, other] =
        ["J=a", "J=a d=singleton", "J=a d=singleton", "J=b d=singleton"].map(|words| cluster.submit(words));
    assert_eq!([second, third, other].map(|job| cluster.status(job)), ["Dependency", "Dependency", "RUNNING"]);
    cluster.finish(first, 1);
    assert_eq!([second, third].map(|job| cluster.status(job)), ["RUNNING", "Dependency"]);
}

#[test]
fn a_singleton_task_goes_although_another_task_of_its_array_never_can() {
    let mut cluster = Cluster::new(2);
    let [earlier, paired, array] =
        ["J=x", "a=0-1", "J=x a=0-1 d=aftercorr:2,singleton"].map(|words| cluster.submit(words));
    cluster.finish(format!("{paired}_0"), 0);
    cluster.finish(format!("{paired}_1"), 1);
    cluster.finish(earlier, 0);
    assert_eq!([0, 1].map(|task| cluster.status(format!("{array}_{task}"))), ["RUNNING", "DependencyNeverSatisfied"]);
}

#[test]
fn the_root_of_a_failed_chain_is_named_whether_the_children_wait_or_are_cancelled() {
    let mut cluster = Cluster::new(1);
    let root = cluster.submit("");
    let [killed, _, waiting] =
        ["kill-invalid d=afterok:1", "d=afterok:2", "d=afterok:3"].map(|words| cluster.submit(words));
    cluster.finish(root, 3);
    assert_eq!((cluster.status(killed), cluster.job(killed).ending().unwrap().root), ("CANCELLED", Some(root)));
    assert_eq!(
        cluster.why(waiting),
        "Job 4 waits for job 3, which can never start, as job 1 ended FAILED with exit code 3:0."
    );
}

#[test]
fn a_dependency_can_be_replaced_but_not_by_a_circle() {
    let mut cluster = Cluster::new(1);
    let [first, _, third] = ["H", "d=afterok:1", "d=afterok:2"].map(|words| cluster.submit(words));
    assert_eq!(cluster.order(ALICE, first, depend("afterok:3")), [RefusalKind::CircularDependency]);
    assert_eq!(cluster.order(ALICE, third, depend("")), []);
    assert_eq!(cluster.status(third), "RUNNING");
}

#[test]
fn a_requeued_job_still_knows_how_its_forgotten_parent_ended() {
    let mut cluster = Cluster::new(1);
    let [gone, held, child] = ["", "H", "d=afterok:1:2"].map(|words| cluster.submit(words));
    cluster.finish(gone, 0);
    cluster.wait(MIN_JOB_AGE);
    cluster.cancel(child);
    assert_eq!(cluster.order(ALICE, child, JobAction::Requeue(false)), []);
    cluster.release(held);
    cluster.finish(held, 0);
    assert_eq!(cluster.status(child), "RUNNING");
}
