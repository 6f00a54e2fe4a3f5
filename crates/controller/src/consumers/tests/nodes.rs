use model::{JobAction, JobId, Signal, SignalOrder, SignalScope, StepResult};
use scheduler::Report;
use transport::NodeCommand;

use super::harness::{Harness, NODE, job_request, settings};
use crate::compute_links::Outgoing;

fn orders(harness: &mut Harness) -> Vec<String> {
    let describe = |message| match message {
        Outgoing::Assign { assignment, .. } => format!("assign {}", assignment.job.id),
        Outgoing::Plain(message) => match *message {
            NodeCommand::Forget(key) => format!("forget {}", key.job),
            NodeCommand::Signal(signal) => format!("signal {}", signal.number),
            NodeCommand::Synced => "synced".into(),
            other => panic!("unexpected: {other:?}"),
        },
        Outgoing::Sample { .. } => panic!("unexpected: a sample"),
    };
    harness.received(NODE).into_iter().map(describe).collect()
}

fn signal(harness: &mut Harness, job: JobId, signal: Signal) {
    harness.order(job, JobAction::Signal(SignalOrder { signal, scope: SignalScope::Full }));
}

#[test]
fn a_node_hears_of_each_commit_once_and_forgets_a_job_that_has_left_it() {
    let mut harness = Harness::new(settings());
    let job = harness.submit(job_request());
    assert_eq!(orders(&mut harness), ["assign 1"]);
    harness.end_script(job, StepResult::default());
    assert_eq!(orders(&mut harness), ["assign 1"]);
    harness.report(job, Report::Cleared);
    assert_eq!(orders(&mut harness), ["forget 1"]);
    assert_eq!(harness.consumers.counters.totals().jobs.completed, 1);
}

#[test]
fn a_start_whose_commit_failed_is_neither_launched_nor_counted() {
    let mut harness = Harness::new(settings());
    let submission = harness.submission(job_request());
    harness.decide(submission);
    harness.fail_to_commit();
    harness.wait(1);
    assert!(orders(&mut harness).is_empty());
    assert_eq!(harness.consumers.counters.totals().jobs, api::JobCounts::default());
}

#[test]
fn signals_wait_for_an_absent_node_through_a_restart_and_follow_its_assignments() {
    let mut harness = Harness::new(settings());
    let job = harness.submit(job_request());
    harness.disconnect(NODE);
    signal(&mut harness, job, Signal::TERM);
    signal(&mut harness, job, Signal::CONT);
    harness.restart();
    harness.connect(NODE);
    assert_eq!(orders(&mut harness), ["assign 1", "synced", "signal 1", "signal 2"]);

    harness.report(job, Report::SignalTaken(1));
    harness.connect(NODE);
    assert_eq!(orders(&mut harness), ["assign 1", "synced", "signal 2"]);
}

#[test]
fn of_the_signals_for_a_job_that_ends_before_its_node_is_back_only_sigkill_is_sent() {
    let mut harness = Harness::new(settings());
    let job = harness.submit(job_request());
    harness.disconnect(NODE);
    signal(&mut harness, job, Signal::CONT);
    harness.order(job, JobAction::Cancel);
    signal(&mut harness, job, Signal::KILL);
    harness.connect(NODE);
    assert_eq!(orders(&mut harness), ["assign 1", "synced", "signal 2"]);
}
