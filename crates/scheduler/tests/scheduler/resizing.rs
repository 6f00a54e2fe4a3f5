//! Running jobs that give nodes up, outlive them, and have them replaced.

use model::*;
use stokehold_scheduler::{Command, Report};

use crate::associations::{account, user};
use crate::cluster::{ALICE, Cluster, caller, layout};
use crate::fair_share::usage;

fn shrink(cluster: &mut Cluster, job: JobId, nodes: u32) {
    let update = JobUpdate { min_nodes: Some(nodes), max_nodes: Some(nodes), ..Default::default() };
    assert_eq!(cluster.order(ALICE, job, JobAction::Update(update.into())), []);
}

fn set_down(cluster: &mut Cluster, node: &str) {
    let reason = Some("broken".into());
    let order = NodeOrder { nodes: vec![node.into()], mark: Some(MarkKind::Down), reason, ..Default::default() };
    cluster.run(Command::NodeOrder { caller: caller(Uid::ROOT), order }).unwrap();
}

/// A job with a step that resumes.
fn training(cluster: &mut Cluster, words: &str) -> JobId {
    let job = cluster.submit(words);
    cluster.step(job, "auto-resume").unwrap();
    job
}

#[test]
fn a_node_that_is_given_up_stops_counting_at_once_and_is_free_once_it_is_clear() {
    let mut cluster = Cluster::new(2);
    cluster.configure(|policy| policy.priority.period_seconds = 10);
    cluster.put([account("team", "root", ""), user(ALICE, "team", "")].concat());
    let job = cluster.submit("N=2 exclusive");
    let next = cluster.submit("");
    cluster.wait(20);
    cluster.wait(5);
    shrink(&mut cluster, job, 1);
    cluster.wait(75);
    assert_eq!((cluster.status(next), usage(&cluster, "team")), ("Resources", 8.0 * 25.0 + 4.0 * 75.0));
    cluster.report(job, "node1", Report::Cleared);
    cluster.report(job, "node2", Report::Cleared);
    assert_eq!((cluster.nodes(next), cluster.job(job).holding().to_vec()), ("node2".into(), vec!["node1".to_owned()]));
}

#[test]
fn the_failure_of_a_node_that_was_given_up_does_not_touch_the_job() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("N=2");
    shrink(&mut cluster, job, 1);
    set_down(&mut cluster, "node2");
    assert_eq!((cluster.status(job), cluster.job(job).attempt, cluster.job(job).holding().len()), ("RUNNING", 0, 1));
}

#[test]
fn with_no_kill_only_an_allocation_outlives_its_first_node_and_none_its_last() {
    let mut cluster = Cluster::new(2);
    let [batch, allocation] = ["N=2 no-kill no-requeue", "N=2 no-kill salloc"].map(|words| cluster.submit(words));
    set_down(&mut cluster, "node1");
    assert_eq!([batch, allocation].map(|job| cluster.job(job).recorded_state().name()), ["NODE_FAIL", "RUNNING"]);
    set_down(&mut cluster, "node2");
    assert_eq!(cluster.status(allocation), "NODE_FAIL");
}

#[test]
fn a_replacement_has_what_the_lost_node_had_and_takes_its_place_among_the_ranks() {
    for words in ["N=2 n=3 c=2 mem=500", "N=2 gpus=gpu:3", "N=2 per-node=2 gpus-per-task=gpu:1", "N=2 exclusive"] {
        let mut cluster = Cluster::new(3);
        let job = training(&mut cluster, &format!("w=node[2-3] {words}"));
        let before = layout(cluster.job(job).allocated());
        set_down(&mut cluster, "node3");
        assert_eq!(layout(cluster.job(job).allocated()), before.replace("node3", "node1"), "{words}");
        cluster.end_step(job, StepId(0), StepResult::default());
        let step = cluster.step(job, "auto-resume w=node[2-3]").unwrap();
        let first = &cluster.job(job).step(step).unwrap().allocation.nodes[0];
        assert_eq!((first.node.as_str(), first.tasks.first()), ("node2", Some(0)), "{words}");
    }
}

#[test]
fn the_node_that_is_free_soonest_is_kept_for_the_job_and_so_is_its_room_under_a_limit() {
    let mut cluster = Cluster::new(4);
    cluster.put([account("team", "root", "GrpTRES=cpu=11"), user(ALICE, "team", "")].concat());
    let job = training(&mut cluster, "N=2 c=4");
    let [_, short] = ["w=node3 t=50", "w=node4 t=5"].map(|words| cluster.submit(words));
    set_down(&mut cluster, "node2");
    cluster.end_step(job, StepId(0), StepResult::default());
    assert_eq!(cluster.step(job, "auto-resume").unwrap_err().kind, RefusalKind::NodesBusy);
    let [on_kept, on_other, over] = ["w=node4", "w=node3", "w=node3"].map(|words| cluster.submit(words));
    assert_eq!([on_kept, on_other, over].map(|job| cluster.job(job).is_running()), [false, true, false]);
    cluster.finish(short, 0);
    assert_eq!(cluster.nodes(job), "node[1,4]");
    cluster.step(job, "auto-resume").unwrap();
}

#[test]
fn a_sleeping_node_is_woken_to_replace_a_lost_one() {
    let mut cluster = Cluster::new(3);
    cluster.configure(|policy| policy.power = crate::power::thrifty());
    let job = training(&mut cluster, "N=2");
    cluster.wait(100);
    cluster.program_ends("node3", None);
    cluster.wait(10);
    set_down(&mut cluster, "node2");
    assert_eq!(cluster.power()[2], PowerState::PoweringUp);
    cluster.register("node3", "second");
    assert_eq!(cluster.nodes(job), "node[1,3]");
}

#[test]
fn a_job_that_gets_no_replacement_in_time_gives_up_its_nodes() {
    let mut cluster = Cluster::new(2);
    let job = training(&mut cluster, "N=2 exclusive");
    let small = cluster.submit("");
    set_down(&mut cluster, "node2");
    cluster.wait(limits::REPLACEMENT_WAIT_SECONDS - 1);
    assert_eq!(cluster.status(job), "RUNNING");
    cluster.wait(1);
    cluster.clear(job);
    assert_eq!((cluster.job(job).is_pending(), cluster.status(small)), (true, "RUNNING"));
}

#[test]
fn a_job_that_loses_its_script_starts_again_ahead_of_the_queue_though_its_nodes_are_cleared_one_by_one() {
    let mut cluster = Cluster::new(4);
    let job = training(&mut cluster, "N=3 exclusive nice=100");
    let busy = cluster.submit("exclusive t=5");
    let queued = cluster.submit("exclusive");
    set_down(&mut cluster, "node1");
    cluster.clear(job);
    assert!(cluster.job(queued).is_pending());
    cluster.finish(busy, 0);
    assert_eq!((cluster.nodes(job), cluster.job(job).attempt), ("node[2-4]".into(), 1));
}

#[test]
fn a_job_loses_its_place_ahead_of_the_queue_when_its_owner_holds_it_or_asks_for_more() {
    let update = |update: JobUpdate| JobAction::Update(update.into());
    let orders = [
        (JobAction::Hold(false), false),
        (update(JobUpdate { time_limit: "600".parse().ok(), ..Default::default() }), false),
        (update(JobUpdate { begin: Some(Time::from_seconds(86_400)), ..Default::default() }), false),
        (update(JobUpdate { comment: Some("again".into()), ..Default::default() }), true),
    ];
    for (order, is_ahead) in orders {
        let mut cluster = Cluster::new(2);
        let job = training(&mut cluster, "N=2 t=5");
        set_down(&mut cluster, "node1");
        cluster.clear(job);
        assert_eq!(cluster.order(ALICE, job, order.clone()), []);
        assert_eq!(cluster.job(job).is_recovering(), is_ahead, "{order:?}");
    }
}

#[test]
fn a_step_that_is_started_on_a_drained_node_gains_nothing_by_failing() {
    let mut cluster = Cluster::new(3);
    let job = cluster.submit("N=2");
    cluster.run(Command::Fault { node: "node2".into(), reason: Some("a GPU has gone".into()) }).unwrap();
    cluster.wait(1);
    let step = cluster.step(job, "auto-resume").unwrap();
    cluster.end_step(job, step, StepResult { exit: Exit::with_code(1), ..Default::default() });
    assert_eq!(cluster.nodes(job), "node[1-2]");
}

#[test]
fn a_step_that_srun_gave_up_for_a_silent_node_resumes_and_one_that_its_owner_cancelled_does_not() {
    for (verb, attempt) in [(JobAction::Relinquish(Exit::default()), "RUNNING"), (JobAction::Cancel, "COMPLETING")] {
        let mut cluster = Cluster::new(3);
        let job = training(&mut cluster, "N=2");
        assert_eq!(cluster.order(ALICE, format!("{job}.0"), verb), []);
        set_down(&mut cluster, "node2");
        assert_eq!(cluster.status(job), attempt);
    }
}

#[test]
fn a_drained_node_is_replaced_only_once_a_step_fails_on_it() {
    let cases = [
        ("node2", 0, "node[1-2]", 0),
        ("node2", 1, "node[1,3]", 0),
        ("node3", 1, "node[1-2]", 0),
        ("node1", 1, "node[2-3]", 1),
    ];
    for (drained, code, nodes, attempt) in cases {
        let mut cluster = Cluster::new(3);
        let job = training(&mut cluster, "N=2");
        cluster.run(Command::Fault { node: drained.into(), reason: Some("a GPU has gone".into()) }).unwrap();
        assert_eq!(cluster.nodes(job), "node[1-2]");
        cluster.end_step(job, StepId(0), StepResult { exit: Exit::with_code(code), ..Default::default() });
        cluster.clear(job);
        assert_eq!((cluster.nodes(job), cluster.job(job).attempt), (nodes.into(), attempt), "{drained} {code}");
    }
}

#[test]
fn a_special_exit_does_not_lift_an_administrators_hold() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("");
    assert_eq!(cluster.order(Uid::ROOT, job, JobAction::Hold(false)), []);
    assert_eq!(cluster.order(ALICE, job, JobAction::RequeueAsSpecialExit), []);
    cluster.clear(job);
    assert_eq!(cluster.order(ALICE, job, JobAction::Release), [RefusalKind::AccessDenied]);
}
