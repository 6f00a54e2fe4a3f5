use model::job_order::Verb;
use model::{JobUpdate, RefusalKind};

use crate::site::{ALICE, MIN_JOB_AGE, Site};

const NEVER: &str = "DependencyNeverSatisfied";

fn depend(text: &str) -> Verb {
    Verb::Update(JobUpdate { dependency: Some(text.parse().unwrap()), ..Default::default() })
}

#[test]
fn each_kind_is_settled_the_same_way_however_long_ago_the_job_ended() {
    let kinds = ["after", "afterany", "afterok", "afternotok"];
    for (code, expected) in
        [(0, ["RUNNING", "RUNNING", "RUNNING", NEVER]), (1, ["RUNNING", "RUNNING", NEVER, "RUNNING"])]
    {
        let mut site = Site::new(3);
        let parent = site.submit("H");
        let early = kinds.map(|kind| site.submit(&format!("d={kind}:{parent}")));
        assert_eq!(early.map(|job| site.status(job)), ["Dependency"; 4]);
        site.release(parent);
        assert_eq!(early.map(|job| site.status(job)), ["RUNNING", "Dependency", "Dependency", "Dependency"]);
        site.finish(parent, code);
        assert_eq!(early.map(|job| site.status(job)), expected);
        site.wait(MIN_JOB_AGE);
        assert!(!site.state.knows(parent));
        let late = kinds.map(|kind| site.submit(&format!("d={kind}:{parent}")));
        assert_eq!(late.map(|job| site.status(job)), expected);
        assert!(!site.state.knows(parent), "an outcome is dropped once nothing waits for it");
    }
}

#[test]
fn a_parent_that_is_forgotten_while_another_still_runs_is_remembered() {
    let mut site = Site::new(1);
    let (quick, slow) = (site.submit(""), site.submit(""));
    let child = site.submit(&format!("d=afterok:{quick}:{slow}"));
    site.finish(quick, 0);
    site.wait(MIN_JOB_AGE);
    assert_eq!(site.why(child), format!("Job {child} waits for job {slow} to succeed (afterok)."));
    site.finish(slow, 0);
    assert_eq!(site.status(child), "RUNNING");
}

#[test]
fn with_a_question_mark_one_term_is_enough_and_all_must_fail() {
    let mut site = Site::new(1);
    let (first, second) = (site.submit(""), site.submit(""));
    let [hopeful, doomed] =
        ["afterok", "afternotok"].map(|kind| site.submit(&format!("d=afterok:{first}?{kind}:{second}")));
    site.finish(first, 1);
    assert_eq!([hopeful, doomed].map(|job| site.status(job)), ["Dependency"; 2]);
    site.finish(second, 0);
    assert_eq!([hopeful, doomed].map(|job| site.status(job)), ["RUNNING", NEVER]);
}

#[test]
fn a_delay_counts_from_the_start() {
    let mut site = Site::new(1);
    let parent = site.submit("");
    site.wait(100);
    let child = site.submit(&format!("d=after:{parent}+5"));
    site.wait(199);
    assert_eq!(site.status(child), "Dependency");
    site.wait(1);
    assert_eq!(site.status(child), "RUNNING");
}

#[test]
fn an_array_is_waited_for_whole_by_one_task_or_task_by_task() {
    let mut site = Site::new(3);
    site.submit("a=1-3");
    let [whole, task] = ["d=afterany:1", "d=afterok:1_2"].map(|words| site.submit(words));
    let paired = site.submit("a=1-4 d=aftercorr:1");
    let of = |site: &Site| [1, 2, 3, 4].map(|task| site.status(format!("{paired}_{task}")));
    site.finish("1_2", 0);
    site.finish("1_3", 1);
    assert_eq!([whole, task].map(|job| site.status(job)), ["Dependency", "RUNNING"]);
    assert_eq!(of(&site), ["Dependency", "RUNNING", NEVER, "Dependency"]);
    site.finish("1_1", 0);
    assert_eq!((site.status(whole), of(&site)), ("RUNNING", ["RUNNING", "RUNNING", NEVER, NEVER]));
    site.wait(MIN_JOB_AGE);
    let [good, bad, all] = ["d=afterok:1_2", "d=afterok:1_3", "d=afterok:1"].map(|words| site.submit(words));
    assert_eq!([good, bad, all].map(|job| site.status(job)), ["RUNNING", NEVER, NEVER]);
    assert_eq!(site.try_submit("d=afterok:1_9").unwrap_err().detail, "job 1 has no task 9");
}

#[test]
fn singletons_of_one_name_run_one_at_a_time_in_order() {
    let mut site = Site::new(1);
    let [first, second, third, other] =
        ["J=a", "J=a d=singleton", "J=a d=singleton", "J=b d=singleton"].map(|words| site.submit(words));
    assert_eq!([second, third, other].map(|job| site.status(job)), ["Dependency", "Dependency", "RUNNING"]);
    site.finish(first, 1);
    assert_eq!([second, third].map(|job| site.status(job)), ["RUNNING", "Dependency"]);
}

#[test]
fn the_root_of_a_failed_chain_is_named_whether_the_children_wait_or_are_cancelled() {
    let mut site = Site::new(1);
    let root = site.submit("");
    let [killed, _, waiting] =
        ["kill-invalid d=afterok:1", "d=afterok:2", "d=afterok:3"].map(|words| site.submit(words));
    site.finish(root, 3);
    assert_eq!((site.status(killed), site.job(killed).ending.as_ref().unwrap().root), ("CANCELLED", Some(root)));
    assert_eq!(
        site.why(waiting),
        "Job 4 waits for job 3, which can never start, as job 1 ended FAILED with exit code 3:0."
    );
}

#[test]
fn a_dependency_can_be_replaced_but_not_by_a_circle() {
    let mut site = Site::new(1);
    let [first, _, third] = ["H", "d=afterok:1", "d=afterok:2"].map(|words| site.submit(words));
    assert_eq!(site.order(ALICE, first, depend("afterok:3")), [RefusalKind::CircularDependency]);
    assert_eq!(site.order(ALICE, third, depend("")), []);
    assert_eq!(site.status(third), "RUNNING");
}

#[test]
fn a_requeued_job_still_knows_how_its_forgotten_parent_ended() {
    let mut site = Site::new(1);
    let [gone, held, child] = ["", "H", "d=afterok:1:2"].map(|words| site.submit(words));
    site.finish(gone, 0);
    site.wait(MIN_JOB_AGE);
    site.cancel(child);
    assert_eq!(site.order(ALICE, child, Verb::Requeue(false)), []);
    site.release(held);
    site.finish(held, 0);
    assert_eq!(site.status(child), "RUNNING");
}
