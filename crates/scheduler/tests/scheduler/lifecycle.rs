//! A job's way from submission to its end, with the orders and faults that it meets.

use model::JobAction;
use model::*;
use stokehold_scheduler::{Command, Report};

use crate::cluster::{ALICE, BOB, Cluster, MIN_JOB_AGE, NODE_TIMEOUT, caller};

fn limit(minutes: u64) -> JobAction {
    JobAction::Update(Box::new(JobUpdate {
        time_limit: Some(TimeLimit::from_seconds(minutes * 60)),
        ..Default::default()
    }))
}

fn mark(cluster: &mut Cluster, node: &str, mark: Option<MarkKind>) {
    let order = NodeOrder {
        nodes: vec![node.into()],
        mark,
        resume: mark.is_none(),
        reason: Some("test".into()),
        ..Default::default()
    };
    cluster.run(Command::NodeOrder { caller: caller(Uid::ROOT), order }).unwrap();
}

#[test]
fn a_job_begins_on_the_second_and_not_before() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("begin=60");
    assert_eq!(cluster.state.next_timer(), Some(Time::from_seconds(60)));
    cluster.wait(59);
    assert_eq!(cluster.status(job), "BeginTime");
    cluster.wait(1);
    assert_eq!(cluster.status(job), "RUNNING");
}

#[test]
fn a_job_that_can_no_longer_meet_its_deadline_ends() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("H t=1 deadline=100");
    cluster.wait(41);
    assert_eq!(cluster.status(job), "DEADLINE");
}

#[test]
fn the_script_decides_how_a_job_ends() {
    let exit = |exit| StepResult { exit, ..Default::default() };
    let cases = [
        (exit(Exit::with_code(0)), JobState::Completed, Reason::None),
        (exit(Exit::with_code(3)), JobState::Failed, Reason::NonZeroExitCode),
        (exit(Exit::by_signal(9)), JobState::Failed, Reason::LaunchFailure),
        (StepResult { out_of_memory: true, ..exit(Exit::by_signal(9)) }, JobState::OutOfMemory, Reason::OutOfMemory),
        (
            StepResult { launch_failure: Some("/x".into()), ..Default::default() },
            JobState::Failed,
            Reason::LaunchFailure,
        ),
        (StepResult { lost: Some("died".into()), ..Default::default() }, JobState::Failed, Reason::SystemFailure),
    ];
    for (result, state, reason) in cases {
        let mut cluster = Cluster::new(1);
        let job = cluster.submit("");
        cluster.end_step(job, StepId::BATCH, result);
        let ending = cluster.job(job).ending().unwrap();
        assert_eq!(
            (ending.state, ending.reason, ending.exit.is_success()),
            (state, reason, state == JobState::Completed)
        );
    }
}

#[test]
fn a_script_that_its_node_could_not_start_is_requeued_even_with_no_requeue() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("no-requeue");
    let result = StepResult { launch_failure: Some("no space".into()), is_nodes_fault: true, ..Default::default() };
    cluster.end_step(job, StepId::BATCH, result);
    let ending = cluster.job(job).ending().unwrap();
    assert_eq!((ending.state, ending.requeue), (JobState::NodeFail, Some(model::Hold::None)));
}

#[test]
fn the_first_cause_of_an_end_stands_and_nodes_are_kept_until_they_are_clear() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("n=4");
    let next = cluster.submit("n=4");
    cluster.report(job, "node1", Report::Cleared);
    assert_eq!(cluster.status(job), "RUNNING", "a node cannot clear a job that has not ended");
    cluster.report(job, "node1", Report::TimedOut);
    cluster.cancel(job);
    cluster.end_step(job, StepId::BATCH, StepResult { exit: Exit::by_signal(15), ..Default::default() });
    assert_eq!([job, next].map(|job| cluster.status(job)), ["COMPLETING", "Resources"]);
    cluster.clear(job);
    assert_eq!([job, next].map(|job| cluster.status(job)), ["TIMEOUT", "RUNNING"]);
}

#[test]
fn an_id_is_not_given_out_again_after_its_job_is_forgotten() {
    let mut cluster = Cluster::new(1);
    let first = cluster.submit("");
    cluster.finish(first, 0);
    cluster.wait(MIN_JOB_AGE);
    assert_eq!((cluster.state.job_count(), cluster.submit("")), (0, first.next()));
}

#[test]
fn users_act_only_on_their_own_jobs_and_only_to_their_own_cost() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("H t=10");
    assert_eq!(cluster.order(BOB, job, JobAction::Cancel), [RefusalKind::AccessDenied]);
    let running = cluster.submit("t=10");
    assert_eq!(cluster.order(ALICE, running, limit(11)), [RefusalKind::AccessDenied]);
    assert_eq!(cluster.order(ALICE, job, limit(11)), []);
    assert_eq!(cluster.order(ALICE, job, limit(9)), []);
    assert_eq!(cluster.order(Uid::ROOT, job, limit(20)), []);
    assert_eq!(cluster.order(Uid::ROOT, job, JobAction::Hold(false)), []);
    assert_eq!(cluster.order(ALICE, job, JobAction::Hold(true)), []);
    assert_eq!(cluster.order(ALICE, job, JobAction::Release), [RefusalKind::AccessDenied]);
    assert_eq!((cluster.status(job), cluster.job(job).time_limit().seconds()), ("JobHeldAdmin", Some(1200)));
}

#[test]
fn an_update_that_could_never_run_changes_nothing() {
    let mut cluster = Cluster::new(1);
    cluster.submit("H a=1-9");
    let huge = JobUpdate { memory_per_node: Some(Megabytes(9999)), ..Default::default() };
    assert_eq!(cluster.order(ALICE, "1_[2-3]", JobAction::Update(Box::new(huge))), [RefusalKind::NodeConfiguration]);
    assert_eq!(cluster.queue(), ["1_[1-9] JobHeldUser"]);
    cluster.release("1_4");
    assert_eq!(cluster.queue(), ["1_4 RUNNING", "1_[1-3,5-9] JobHeldUser"]);
}

#[test]
fn a_requeued_job_runs_again_only_once_the_first_attempt_is_gone() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("");
    assert_eq!(cluster.order(ALICE, job, JobAction::Requeue(false)), []);
    assert_eq!((cluster.status(job), cluster.job(job).attempt), ("COMPLETING", 0));
    cluster.clear(job);
    let stale = Report::StepEnded { step: StepId::BATCH, result: StepResult::default(), timed_out: false };
    cluster.run(Command::Report { node: "node1".into(), job, attempt: 0, report: stale }).unwrap();
    assert_eq!((cluster.status(job), cluster.job(job).attempt), ("RUNNING", 1));
}

#[test]
fn a_silent_node_keeps_its_jobs_until_the_time_out_and_returns_by_itself() {
    let mut cluster = Cluster::new(2);
    let [again, once] = ["", "no-requeue"].map(|words| cluster.submit(words));
    cluster.run(Command::Lose { node: "node1".into() }).unwrap();
    let elsewhere = cluster.submit("");
    assert_eq!(cluster.job(elsewhere).holding().to_vec(), ["node2"]);
    cluster.wait(NODE_TIMEOUT - 1);
    assert_eq!(cluster.job(again).holding().to_vec(), ["node1"]);
    cluster.wait(1);
    assert_eq!((cluster.job(again).holding().to_vec(), cluster.status(once)), (vec!["node2".to_owned()], "NODE_FAIL"));
    cluster.register("node1", "first");
    assert!(cluster.state.node("node1").unwrap().takes_work());
}

/// Three nodes, each with a job that cannot be run again, and all silent.
fn cut_off() -> (Cluster, [JobId; 3]) {
    let mut cluster = Cluster::new(3);
    let jobs = [(); 3].map(|()| cluster.submit("exclusive no-requeue"));
    for node in ["node1", "node2", "node3"] {
        cluster.run(Command::Lose { node: node.into() }).unwrap();
    }
    (cluster, jobs)
}

#[test]
fn a_controller_that_has_lost_most_nodes_at_once_keeps_their_jobs_twelve_times_as_long() {
    let (mut cluster, jobs) = cut_off();
    cluster.register("node1", "first");
    cluster.wait(12 * NODE_TIMEOUT - 1);
    assert_eq!(jobs.map(|job| cluster.status(job)), ["RUNNING"; 3]);
    assert_eq!(cluster.state.doubts_until(), Some(cluster.now.plus_seconds(1)));
    cluster.wait(1);
    assert_eq!(jobs.map(|job| cluster.status(job)), ["RUNNING", "NODE_FAIL", "NODE_FAIL"]);
}

#[test]
fn when_most_nodes_are_back_the_rest_have_the_whole_time_out_to_follow() {
    let (mut cluster, jobs) = cut_off();
    cluster.wait(5 * NODE_TIMEOUT);
    cluster.register("node1", "first");
    cluster.register("node2", "first");
    cluster.wait(NODE_TIMEOUT - 1);
    assert_eq!((cluster.status(jobs[2]), cluster.state.doubts_until()), ("RUNNING", None));
    cluster.wait(1);
    assert_eq!(cluster.status(jobs[2]), "NODE_FAIL");
}

#[test]
fn a_node_that_was_restarted_does_not_run_an_attempt_twice() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("");
    for (incarnation, attempt) in [("first", 0), ("", 0), ("second", 1)] {
        cluster.register("node1", incarnation);
        assert_eq!(cluster.job(job).attempt, attempt, "{incarnation:?}");
    }
}

#[test]
fn only_an_administrator_lifts_an_administrators_drain() {
    let mut cluster = Cluster::new(1);
    mark(&mut cluster, "node1", Some(MarkKind::Drain));
    let job = cluster.submit("w=node1");
    cluster.run(Command::Lose { node: "node1".into() }).unwrap();
    cluster.wait(NODE_TIMEOUT);
    cluster.register("node1", "second");
    assert_eq!(cluster.status(job), "ReqNodeNotAvail");
    assert!(cluster.why(job).contains("node1 (test)"), "{}", cluster.why(job));
    mark(&mut cluster, "node1", None);
    assert_eq!(cluster.status(job), "RUNNING");
}

#[test]
fn a_job_ends_when_its_script_did_and_stays_listed_from_when_that_is_known() {
    for (said, recorded) in [(10, 10), (-5, 0), (9999, 1000)] {
        let mut cluster = Cluster::new(1);
        let job = cluster.submit("");
        cluster.wait(1000);
        cluster.end_step(
            job,
            StepId::BATCH,
            StepResult { ended: Some(Time::from_seconds(said)), ..Default::default() },
        );
        cluster.clear(job);
        cluster.wait(MIN_JOB_AGE - 1);
        assert_eq!(cluster.job(job).elapsed(cluster.now), recorded);
    }
}

#[test]
fn only_the_node_that_runs_the_script_can_time_a_batch_job_out() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("N=2 t=1");
    cluster.wait(500);
    cluster.report(job, "node2", Report::TimedOut);
    assert_eq!(cluster.status(job), "RUNNING");
    cluster.report(job, "node1", Report::TimedOut);
    assert_eq!((cluster.job(job).recorded_state(), cluster.job(job).elapsed(cluster.now)), (JobState::Timeout, 60));
}

#[test]
fn a_repeated_change_of_a_time_limit_counts_once() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("t=10");
    let verb = JobAction::Update(Box::new(JobUpdate { time_limit_change_seconds: Some(-60), ..Default::default() }));
    let order = JobOrder { filter: JobFilter::of(Selector::of(job)), verb };
    let command = Command::Order { caller: caller(ALICE), token: cluster.token(), order, recalled: Vec::new() };
    cluster.run(command.clone()).unwrap();
    cluster.run(command).unwrap();
    assert_eq!(cluster.job(job).time_limit().seconds(), Some(540));
}

#[test]
fn of_a_finished_job_only_the_comments_can_be_changed() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("t=10");
    cluster.finish(job, 0);
    let comment = JobUpdate { comment: Some("note".into()), ..Default::default() };
    let renamed = JobUpdate { name: Some("other".into()), ..comment.clone() };
    let shortened = JobUpdate { time_limit_change_seconds: Some(-60), ..Default::default() };
    for update in [renamed, shortened] {
        assert_eq!(cluster.order(ALICE, job, JobAction::Update(Box::new(update))), [RefusalKind::Finished]);
    }
    assert_eq!(cluster.order(ALICE, job, JobAction::Update(Box::new(comment))), []);
}

#[test]
fn a_rebooted_node_comes_back_by_itself_until_it_has_done_so_three_times_in_an_hour() {
    let mut cluster = Cluster::new(1);
    let in_service = [1000, 3000, 1000, 1000, 9000].map(|seconds| {
        cluster.wait(seconds);
        let spec = NodeSpec { booted: cluster.now, ..crate::cluster::node_spec(&cluster.now.0.to_string()) };
        cluster.run(Command::Register { node: "node1".into(), spec, fault: None }).unwrap();
        cluster.state.node("node1").unwrap().takes_work()
    });
    assert_eq!(in_service, [true, true, true, false, false]);
}

#[test]
fn no_task_has_the_id_of_an_array_of_several() {
    let mut cluster = Cluster::new(1);
    let array = cluster.submit("a=1-2");
    let last = cluster.one(format!("{array}_2")).id;
    assert_ne!(last, array);
    cluster.cancel(last);
    assert_eq!(cluster.status(format!("{array}_1")), "RUNNING");
    let alone = cluster.submit("a=5");
    assert_eq!(cluster.job(alone).task(), Some(5));
}

#[test]
fn tasks_keep_one_description_through_dependencies_deadlines_and_requeues() {
    let mut cluster = Cluster::new(2);
    let first = cluster.submit("a=1-2");
    let array = cluster.submit(&format!("a=1-3 d=aftercorr:{first} deadline=1000"));
    cluster.finish(format!("{first}_1"), 0);
    cluster.finish(format!("{first}_2"), 1);
    let started = cluster.one(format!("{array}_1")).id;
    assert_eq!(cluster.job(started).time_limit().seconds(), Some(1000));
    cluster.order(ALICE, started, JobAction::Requeue(false));
    cluster.clear(started);
    let addresses = [1, 2, 3].map(|task| cluster.one(format!("{array}_{task}")).spec.address());
    assert_eq!(addresses, [addresses[0]; 3]);
}

#[test]
fn a_job_that_keeps_requeueing_itself_waits_longer_each_time_unless_it_has_run_for_long() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("");
    let requeue = |cluster: &mut Cluster| {
        cluster.order(ALICE, job, JobAction::Requeue(false));
        cluster.clear(job);
        let mut waited = 0;
        while cluster.job(job).is_pending() {
            cluster.wait(1);
            waited += 1;
        }
        waited
    };
    assert_eq!([(); 11].map(|()| requeue(&mut cluster)), [0, 0, 1, 2, 4, 8, 16, 32, 64, 120, 120]);
    cluster.wait(120);
    assert_eq!(requeue(&mut cluster), 0);
}

fn signal(signal: Signal, scope: SignalScope) -> JobAction {
    JobAction::Signal(SignalOrder { signal, scope })
}

/// For each signal that waits, the nodes that have yet to take it.
fn awaited(cluster: &Cluster, job: JobId) -> Vec<String> {
    cluster.job(job).waiting_signals().iter().map(|signal| signal.nodes.join(",")).collect()
}

#[test]
fn a_signal_waits_for_an_absent_node_until_the_node_takes_it_or_leaves_the_job() {
    let mut cluster = Cluster::new(2);
    let job = cluster.submit("n=8");
    cluster.step(job, "n=8").unwrap();
    cluster.run(Command::Lose { node: "node2".into() }).unwrap();
    assert_eq!(cluster.order(ALICE, job, signal(Signal::TERM, SignalScope::Steps)), []);
    assert_eq!(cluster.order(ALICE, job, signal(Signal::TERM, SignalScope::Batch)), []);
    assert_eq!(awaited(&cluster, job), ["node1,node2", "node1"], "the script is on node1");

    cluster.report(job, "node1", Report::SignalTaken(2));
    assert_eq!(awaited(&cluster, job), ["node2"]);
    cluster.register("node2", "first");
    cluster.report(job, "node2", Report::SignalTaken(1));
    assert!(awaited(&cluster, job).is_empty());

    cluster.run(Command::Lose { node: "node2".into() }).unwrap();
    assert_eq!(cluster.order(ALICE, job, signal(Signal::KILL, SignalScope::Steps)), []);
    assert_eq!(cluster.status(job), "COMPLETING");
    cluster.clear(job);
    assert!(awaited(&cluster, job).is_empty());
}

#[test]
fn a_repeated_request_signals_once() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("");
    let filter = JobFilter { jobs: vec![Selector::of(job)], ..Default::default() };
    let order = JobOrder { filter, verb: signal(Signal::TERM, SignalScope::Batch) };
    let request = Command::Order { caller: caller(ALICE), token: cluster.token(), order, recalled: Vec::new() };
    let first = cluster.run(request.clone());
    assert_eq!(awaited(&cluster, job), ["node1"]);
    cluster.report(job, "node1", Report::SignalTaken(1));
    assert_eq!(cluster.run(request), first);
    assert!(awaited(&cluster, job).is_empty());
}

#[test]
fn a_job_with_too_many_signals_waiting_is_sent_no_more_but_can_be_killed() {
    let mut cluster = Cluster::new(1);
    let job = cluster.submit("");
    cluster.run(Command::Lose { node: "node1".into() }).unwrap();
    for _ in 0..model::limits::WAITING_SIGNALS {
        assert_eq!(cluster.order(ALICE, job, signal(Signal::TERM, SignalScope::Batch)), []);
    }
    assert_eq!(cluster.order(ALICE, job, signal(Signal::TERM, SignalScope::Batch)), [RefusalKind::Limit]);
    assert_eq!(cluster.order(ALICE, job, signal(Signal::KILL, SignalScope::Full)), []);
    assert_eq!(cluster.status(job), "COMPLETING");
}
