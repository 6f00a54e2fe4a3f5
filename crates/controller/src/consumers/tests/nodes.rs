use model::{JobAction, JobId, Signal, SignalOrder, SignalScope, StepResult};
use scheduler::Report;
use transport::NodeCommand;

use super::rig::{NODE, Rig, job_request, settings};
use crate::compute_links::Outgoing;

fn orders(rig: &mut Rig) -> Vec<String> {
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
    rig.received(NODE).into_iter().map(describe).collect()
}

fn signal(rig: &mut Rig, job: JobId, signal: Signal) {
    rig.order(job, JobAction::Signal(SignalOrder { signal, scope: SignalScope::Full }));
}

#[test]
fn a_node_hears_of_each_commit_once_and_forgets_a_job_that_has_left_it() {
    let mut rig = Rig::new(settings());
    let job = rig.submit(job_request());
    assert_eq!(orders(&mut rig), ["assign 1"]);
    rig.end_script(job, StepResult::default());
    assert_eq!(orders(&mut rig), ["assign 1"]);
    rig.report(job, Report::Cleared);
    assert_eq!(orders(&mut rig), ["forget 1"]);
    assert_eq!(rig.consumers.counters.totals().jobs.completed, 1);
}

#[test]
fn a_start_whose_commit_failed_is_neither_launched_nor_counted() {
    let mut rig = Rig::new(settings());
    let submission = rig.submission(job_request());
    rig.decide(submission);
    rig.fail_to_commit();
    rig.wait(1);
    assert!(orders(&mut rig).is_empty());
    assert_eq!(rig.consumers.counters.totals().jobs, api::JobCounts::default());
}

#[test]
fn signals_wait_for_an_absent_node_through_a_restart_and_follow_its_assignments() {
    let mut rig = Rig::new(settings());
    let job = rig.submit(job_request());
    rig.disconnect(NODE);
    signal(&mut rig, job, Signal::TERM);
    signal(&mut rig, job, Signal::CONT);
    rig.restart();
    rig.connect(NODE);
    assert_eq!(orders(&mut rig), ["assign 1", "synced", "signal 1", "signal 2"]);

    rig.report(job, Report::SignalTaken(1));
    rig.connect(NODE);
    assert_eq!(orders(&mut rig), ["assign 1", "synced", "signal 2"]);
}

#[test]
fn of_the_signals_for_a_job_that_ends_before_its_node_is_back_only_sigkill_is_sent() {
    let mut rig = Rig::new(settings());
    let job = rig.submit(job_request());
    rig.disconnect(NODE);
    signal(&mut rig, job, Signal::CONT);
    rig.order(job, JobAction::Cancel);
    signal(&mut rig, job, Signal::KILL);
    rig.connect(NODE);
    assert_eq!(orders(&mut rig), ["assign 1", "synced", "signal 2"]);
}
