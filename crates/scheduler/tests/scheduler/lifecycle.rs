use model::job_order::Verb;
use model::*;
use stokehold_scheduler::{Command, Report};

use crate::site::{ALICE, BOB, MIN_JOB_AGE, NODE_TIMEOUT, Site, caller};

fn limit(minutes: u64) -> Verb {
    Verb::Update(JobUpdate { time_limit: Some(TimeLimit::from_seconds(minutes * 60)), ..Default::default() })
}

fn mark(site: &mut Site, node: &str, mark: Option<MarkKind>) {
    let order = NodeOrder {
        nodes: vec![node.into()],
        mark,
        resume: mark.is_none(),
        reason: Some("test".into()),
        ..Default::default()
    };
    site.run(Command::NodeOrder { caller: caller(Uid::ROOT), order }).unwrap();
}

#[test]
fn a_job_begins_on_the_second_and_not_before() {
    let mut site = Site::new(1);
    let job = site.submit("begin=60");
    assert_eq!(site.state.next_timer(), Some(Time::from_seconds(60)));
    site.wait(59);
    assert_eq!(site.status(job), "BeginTime");
    site.wait(1);
    assert_eq!(site.status(job), "RUNNING");
}

#[test]
fn a_job_that_can_no_longer_meet_its_deadline_ends() {
    let mut site = Site::new(1);
    let job = site.submit("H t=1 deadline=100");
    site.wait(41);
    assert_eq!(site.status(job), "DEADLINE");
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
        let mut site = Site::new(1);
        let job = site.submit("");
        site.end_step(job, StepId::BATCH, result);
        let ending = site.job(job).ending.as_ref().unwrap();
        assert_eq!(
            (ending.state, ending.reason, ending.exit.is_success()),
            (state, reason, state == JobState::Completed)
        );
    }
}

#[test]
fn a_script_that_its_node_could_not_start_is_requeued_even_with_no_requeue() {
    let mut site = Site::new(1);
    let job = site.submit("no-requeue");
    let result =
        StepResult { launch_failure: Some("no space".into()), is_nodes_fault: Some(true), ..Default::default() };
    site.end_step(job, StepId::BATCH, result);
    let ending = site.job(job).ending.as_ref().unwrap();
    assert_eq!((ending.state, ending.requeue), (JobState::NodeFail, Some(model::Hold::None)));
}

#[test]
fn the_first_cause_of_an_end_stands_and_nodes_are_kept_until_they_are_clear() {
    let mut site = Site::new(1);
    let (job, next) = (site.submit("n=4"), site.submit("n=4"));
    site.report(job, "node1", Report::Cleared);
    assert_eq!(site.status(job), "RUNNING", "a node cannot clear a job that has not ended");
    site.report(job, "node1", Report::TimedOut);
    site.cancel(job);
    site.end_step(job, StepId::BATCH, StepResult { exit: Exit::by_signal(15), ..Default::default() });
    assert_eq!([job, next].map(|job| site.status(job)), ["COMPLETING", "Resources"]);
    site.clear(job);
    assert_eq!([job, next].map(|job| site.status(job)), ["TIMEOUT", "RUNNING"]);
}

#[test]
fn an_id_is_not_given_out_again_after_its_job_is_forgotten() {
    let mut site = Site::new(1);
    let first = site.submit("");
    site.finish(first, 0);
    site.wait(MIN_JOB_AGE);
    assert_eq!((site.state.job_count(), site.submit("")), (0, first.next()));
}

#[test]
fn users_act_only_on_their_own_jobs_and_only_to_their_own_cost() {
    let mut site = Site::new(1);
    let job = site.submit("H t=10");
    assert_eq!(site.order(BOB, job, Verb::Cancel(Nothing {})), [RefusalKind::AccessDenied]);
    let running = site.submit("t=10");
    assert_eq!(site.order(ALICE, running, limit(11)), [RefusalKind::AccessDenied]);
    assert_eq!(site.order(ALICE, job, limit(11)), []);
    assert_eq!(site.order(ALICE, job, limit(9)), []);
    assert_eq!(site.order(Uid::ROOT, job, limit(20)), []);
    assert_eq!(site.order(Uid::ROOT, job, Verb::Hold(false)), []);
    assert_eq!(site.order(ALICE, job, Verb::Hold(true)), []);
    assert_eq!(site.order(ALICE, job, Verb::Release(Nothing {})), [RefusalKind::AccessDenied]);
    assert_eq!((site.status(job), site.job(job).time_limit().seconds()), ("JobHeldAdmin", Some(1200)));
}

#[test]
fn an_update_that_could_never_run_changes_nothing() {
    let mut site = Site::new(1);
    site.submit("H a=1-9");
    let huge = JobUpdate { memory_per_node: Some(Megabytes(9999)), ..Default::default() };
    assert_eq!(site.order(ALICE, "1_[2-3]", Verb::Update(huge)), [RefusalKind::NodeConfiguration]);
    assert_eq!(site.queue(), ["1_[1-9] JobHeldUser"]);
    site.release("1_4");
    assert_eq!(site.queue(), ["1_4 RUNNING", "1_[1-3,5-9] JobHeldUser"]);
}

#[test]
fn a_requeued_job_runs_again_only_once_the_first_attempt_is_gone() {
    let mut site = Site::new(2);
    let job = site.submit("");
    assert_eq!(site.order(ALICE, job, Verb::Requeue(false)), []);
    assert_eq!((site.status(job), site.job(job).attempt), ("COMPLETING", 0));
    site.clear(job);
    let stale = Report::StepEnded { step: StepId::BATCH, result: StepResult::default(), timed_out: false };
    site.run(Command::Report { node: "node1".into(), job, attempt: 0, report: stale }).unwrap();
    assert_eq!((site.status(job), site.job(job).attempt), ("RUNNING", 1));
}

#[test]
fn a_silent_node_keeps_its_jobs_until_the_time_out_and_returns_by_itself() {
    let mut site = Site::new(2);
    let [again, once] = ["", "no-requeue"].map(|words| site.submit(words));
    site.run(Command::Lose { node: "node1".into() }).unwrap();
    let elsewhere = site.submit("");
    assert_eq!(site.job(elsewhere).holding(), ["node2"]);
    site.wait(NODE_TIMEOUT - 1);
    assert_eq!(site.job(again).holding(), ["node1"]);
    site.wait(1);
    assert_eq!((site.job(again).holding(), site.status(once)), (&["node2".to_owned()][..], "NODE_FAIL"));
    site.register("node1", "first");
    assert!(site.state.node("node1").unwrap().takes_work());
}

/// Three nodes, each with a job that cannot be run again, and all silent.
fn cut_off() -> (Site, [JobId; 3]) {
    let mut site = Site::new(3);
    let jobs = [(); 3].map(|()| site.submit("exclusive no-requeue"));
    for node in ["node1", "node2", "node3"] {
        site.run(Command::Lose { node: node.into() }).unwrap();
    }
    (site, jobs)
}

#[test]
fn a_controller_that_has_lost_most_nodes_at_once_keeps_their_jobs_twelve_times_as_long() {
    let (mut site, jobs) = cut_off();
    site.register("node1", "first");
    site.wait(12 * NODE_TIMEOUT - 1);
    assert_eq!(jobs.map(|job| site.status(job)), ["RUNNING"; 3]);
    assert_eq!(site.state.doubts_until(), Some(site.now.plus_seconds(1)));
    site.wait(1);
    assert_eq!(jobs.map(|job| site.status(job)), ["RUNNING", "NODE_FAIL", "NODE_FAIL"]);
}

#[test]
fn when_most_nodes_are_back_the_rest_have_the_whole_time_out_to_follow() {
    let (mut site, jobs) = cut_off();
    site.wait(5 * NODE_TIMEOUT);
    site.register("node1", "first");
    site.register("node2", "first");
    site.wait(NODE_TIMEOUT - 1);
    assert_eq!((site.status(jobs[2]), site.state.doubts_until()), ("RUNNING", None));
    site.wait(1);
    assert_eq!(site.status(jobs[2]), "NODE_FAIL");
}

#[test]
fn a_node_that_was_restarted_does_not_run_an_attempt_twice() {
    let mut site = Site::new(1);
    let job = site.submit("");
    for (incarnation, attempt) in [("first", 0), ("", 0), ("second", 1)] {
        site.register("node1", incarnation);
        assert_eq!(site.job(job).attempt, attempt, "{incarnation:?}");
    }
}

#[test]
fn only_an_administrator_lifts_an_administrators_drain() {
    let mut site = Site::new(1);
    mark(&mut site, "node1", Some(MarkKind::Drain));
    let job = site.submit("w=node1");
    site.run(Command::Lose { node: "node1".into() }).unwrap();
    site.wait(NODE_TIMEOUT);
    site.register("node1", "second");
    assert_eq!(site.status(job), "ReqNodeNotAvail");
    assert!(site.why(job).contains("node1 (test)"), "{}", site.why(job));
    mark(&mut site, "node1", None);
    assert_eq!(site.status(job), "RUNNING");
}

#[test]
fn a_job_ends_when_its_script_did_and_stays_listed_from_when_that_is_known() {
    for (said, recorded) in [(10, 10), (-5, 0), (9999, 1000)] {
        let mut site = Site::new(1);
        let job = site.submit("");
        site.wait(1000);
        site.end_step(job, StepId::BATCH, StepResult { ended: Some(Time::from_seconds(said)), ..Default::default() });
        site.clear(job);
        site.wait(MIN_JOB_AGE - 1);
        assert_eq!(site.job(job).elapsed(site.now), recorded);
    }
}

#[test]
fn only_the_node_that_runs_the_script_can_time_a_batch_job_out() {
    let mut site = Site::new(2);
    let job = site.submit("N=2 t=1");
    site.wait(500);
    site.report(job, "node2", Report::TimedOut);
    assert_eq!(site.status(job), "RUNNING");
    site.report(job, "node1", Report::TimedOut);
    assert_eq!((site.job(job).recorded_state(), site.job(job).elapsed(site.now)), (JobState::Timeout, 60));
}

#[test]
fn a_repeated_change_of_a_time_limit_counts_once() {
    let mut site = Site::new(1);
    let job = site.submit("t=10");
    let verb = Some(Verb::Update(JobUpdate { time_limit_change_seconds: Some(-60), ..Default::default() }));
    let order = JobOrder { filter: JobFilter::of(Selector::of(job)), verb };
    let command = Command::Order { caller: caller(ALICE), token: site.token(), order, recalled: Vec::new() };
    site.run(command.clone()).unwrap();
    site.run(command).unwrap();
    assert_eq!(site.job(job).time_limit().seconds(), Some(540));
}

#[test]
fn of_a_finished_job_only_the_comments_can_be_changed() {
    let mut site = Site::new(1);
    let job = site.submit("t=10");
    site.finish(job, 0);
    let comment = JobUpdate { comment: Some("note".into()), ..Default::default() };
    let renamed = JobUpdate { name: Some("other".into()), ..comment.clone() };
    let shortened = JobUpdate { time_limit_change_seconds: Some(-60), ..Default::default() };
    for update in [renamed, shortened] {
        assert_eq!(site.order(ALICE, job, Verb::Update(update)), [RefusalKind::Finished]);
    }
    assert_eq!(site.order(ALICE, job, Verb::Update(comment)), []);
}

#[test]
fn a_rebooted_node_comes_back_by_itself_until_it_has_done_so_three_times_in_an_hour() {
    let mut site = Site::new(1);
    let in_service = [1000, 3000, 1000, 1000, 9000].map(|seconds| {
        site.wait(seconds);
        let spec = NodeSpec { booted: site.now, ..crate::site::node_spec(&site.now.0.to_string()) };
        site.run(Command::Register { node: "node1".into(), spec, fault: None }).unwrap();
        site.state.node("node1").unwrap().takes_work()
    });
    assert_eq!(in_service, [true, true, true, false, false]);
}

#[test]
fn no_task_has_the_id_of_an_array_of_several() {
    let mut site = Site::new(1);
    let array = site.submit("a=1-2");
    let last = site.one(format!("{array}_2")).id;
    assert_ne!(last, array);
    site.cancel(last);
    assert_eq!(site.status(format!("{array}_1")), "RUNNING");
    let alone = site.submit("a=5");
    assert_eq!(site.job(alone).task(), Some(5));
}

#[test]
fn tasks_keep_one_description_through_dependencies_deadlines_and_requeues() {
    let mut site = Site::new(2);
    let first = site.submit("a=1-2");
    let array = site.submit(&format!("a=1-3 d=aftercorr:{first} deadline=1000"));
    site.finish(format!("{first}_1"), 0);
    site.finish(format!("{first}_2"), 1);
    let started = site.one(format!("{array}_1")).id;
    assert_eq!(site.job(started).time_limit().seconds(), Some(1000));
    site.order(ALICE, started, Verb::Requeue(false));
    site.clear(started);
    let addresses = [1, 2, 3].map(|task| site.one(format!("{array}_{task}")).spec.address());
    assert_eq!(addresses, [addresses[0]; 3]);
}

#[test]
fn a_job_that_keeps_requeueing_itself_waits_longer_each_time_unless_it_has_run_for_long() {
    let mut site = Site::new(1);
    let job = site.submit("");
    let requeue = |site: &mut Site| {
        site.order(ALICE, job, Verb::Requeue(false));
        site.clear(job);
        let mut waited = 0;
        while site.job(job).is_pending() {
            site.wait(1);
            waited += 1;
        }
        waited
    };
    assert_eq!([(); 11].map(|()| requeue(&mut site)), [0, 0, 1, 2, 4, 8, 16, 32, 64, 120, 120]);
    site.wait(120);
    assert_eq!(requeue(&mut site), 0);
}

fn signal(signal: Signal, scope: SignalScope) -> Verb {
    Verb::Signal(SignalOrder { signal, scope })
}

/// For each signal that waits, the nodes that have yet to take it.
fn awaited(site: &Site, job: JobId) -> Vec<String> {
    site.job(job).waiting_signals().iter().map(|signal| signal.nodes.join(",")).collect()
}

#[test]
fn a_signal_waits_for_an_absent_node_until_the_node_takes_it_or_leaves_the_job() {
    let mut site = Site::new(2);
    let job = site.submit("n=8");
    site.step(job, "n=8").unwrap();
    site.run(Command::Lose { node: "node2".into() }).unwrap();
    assert_eq!(site.order(ALICE, job, signal(Signal::TERM, SignalScope::Steps)), []);
    assert_eq!(site.order(ALICE, job, signal(Signal::TERM, SignalScope::Batch)), []);
    assert_eq!(awaited(&site, job), ["node1,node2", "node1"], "the script is on node1");

    site.report(job, "node1", Report::SignalTaken(2));
    assert_eq!(awaited(&site, job), ["node2"]);
    site.register("node2", "first");
    site.report(job, "node2", Report::SignalTaken(1));
    assert!(awaited(&site, job).is_empty());

    site.run(Command::Lose { node: "node2".into() }).unwrap();
    assert_eq!(site.order(ALICE, job, signal(Signal::KILL, SignalScope::Steps)), []);
    assert_eq!(site.status(job), "COMPLETING");
    site.clear(job);
    assert!(awaited(&site, job).is_empty());
}

#[test]
fn a_repeated_request_signals_once() {
    let mut site = Site::new(1);
    let job = site.submit("");
    let filter = JobFilter { jobs: vec![Selector::of(job)], ..Default::default() };
    let order = JobOrder { filter, verb: Some(signal(Signal::TERM, SignalScope::Batch)) };
    let request = Command::Order { caller: caller(ALICE), token: site.token(), order, recalled: Vec::new() };
    let first = site.run(request.clone());
    assert_eq!(awaited(&site, job), ["node1"]);
    site.report(job, "node1", Report::SignalTaken(1));
    assert_eq!(site.run(request), first);
    assert!(awaited(&site, job).is_empty());
}

#[test]
fn a_job_with_too_many_signals_waiting_is_sent_no_more_but_can_be_killed() {
    let mut site = Site::new(1);
    let job = site.submit("");
    site.run(Command::Lose { node: "node1".into() }).unwrap();
    for _ in 0..model::limits::WAITING_SIGNALS {
        assert_eq!(site.order(ALICE, job, signal(Signal::TERM, SignalScope::Batch)), []);
    }
    assert_eq!(site.order(ALICE, job, signal(Signal::TERM, SignalScope::Batch)), [RefusalKind::Other]);
    assert_eq!(site.order(ALICE, job, signal(Signal::KILL, SignalScope::Full)), []);
    assert_eq!(site.status(job), "COMPLETING");
}
