use launch::Occasion;
use model::{BlobId, JobId, JobState, StepResult, Token, Transfer, TransferMode};
use scheduler::{Command, Progress, Report};
use store::spool::Bundle;

use super::harness::{ALICE, HEAD, Harness, NODE, job_request, settings};
use crate::consumers::transfer::{BundleUse, SpoolAccess};

/// With a job whose outputs are in the spool.
fn delivering() -> (Harness, JobId) {
    let mut settings = settings();
    settings.policy.transfer.time_limit_seconds = 100;
    settings.policy.transfer.keep_seconds = 1000;
    let mut harness = Harness::new(settings);
    let mut spec = job_request();
    let transfer = Transfer { bundle: Token(1, 1), origin: HEAD.into(), ..Transfer::default() };
    spec.options.transfer = Some(transfer.into());
    let job = harness.submit(spec);
    harness.end_script(job, StepResult { is_sending: true, ..StepResult::default() });
    let progress = Progress::Sent { root: Some(BlobId(vec![1; 32])), fault: None };
    harness.run(Command::OutputProgress { job, attempt: 0, progress });
    harness.report(job, Report::Cleared);
    (harness, job)
}

fn use_of_outputs(harness: &mut Harness, job: JobId) -> BundleUse {
    let spool = SpoolAccess { state: &harness.state, transfers: &mut harness.consumers.transfers };
    spool.use_of(ALICE.uid, Bundle::Outputs(job, 0))
}

#[test]
fn the_next_controller_asks_for_a_delivery_under_the_same_id() {
    let (mut harness, job) = delivering();
    let first = harness.programs();
    assert_eq!(first.len(), 1);
    harness.restart();
    harness.connect(HEAD);
    assert_eq!(harness.programs().iter().map(|run| run.id).collect::<Vec<_>>(), [first[0].id]);
    assert_eq!(use_of_outputs(&mut harness, job), BundleUse::InUse);

    harness.end_program(first[0].id, None);
    harness.commit();
    assert_eq!(harness.state.job(job).unwrap().state(), JobState::Completed);
    assert_eq!(use_of_outputs(&mut harness, job), BundleUse::Finished);
}

#[test]
fn outputs_stay_in_the_spool_if_their_delivery_cannot_be_committed() {
    let (mut harness, job) = delivering();
    let id = harness.programs()[0].id;
    harness.end_program(id, None);
    harness.fail_to_commit();
    assert_eq!(use_of_outputs(&mut harness, job), BundleUse::InUse);
}

#[test]
fn a_job_fails_and_its_outputs_are_kept_if_its_submit_host_stays_away() {
    let (mut harness, job) = delivering();
    harness.disconnect(HEAD);
    harness.wait(99);
    assert!(harness.state.job(job).unwrap().is_sending_outputs());
    harness.wait(1);
    let failed = harness.state.job(job).unwrap();
    assert_eq!(failed.state(), JobState::Failed);
    let cause = failed.outputs().unwrap().fault.as_ref().unwrap().to_string();
    assert_eq!(cause, "head could not be reached within transfer.time-limit, which is 100 s");
    assert_eq!(use_of_outputs(&mut harness, job), BundleUse::Unclaimed);
}

/// With a running job that has a log, and whose submit host is away.
fn logged_job() -> (Harness, JobId) {
    let mut settings = settings();
    settings.policy.transfer.keep_seconds = 1000;
    let mut harness = Harness::new(settings);
    harness.disconnect(HEAD);
    let mut request = job_request();
    let transfer = Transfer { mode: TransferMode::Never, logged: true, origin: HEAD.into(), ..Transfer::default() };
    request.options.transfer = Some(transfer.into());
    let job = harness.submit(request);
    (harness, job)
}

fn finish(harness: &mut Harness, job: JobId) {
    harness.end_script(job, StepResult::default());
    harness.report(job, Report::Cleared);
}

/// Plays the submit host until it is asked for nothing more.
fn write_records(harness: &mut Harness) -> Vec<Occasion> {
    harness.connect(HEAD);
    let mut written = Vec::new();
    while let Some(call) = harness.programs().pop() {
        written.push(call.program.unwrap().transfer.unwrap().occasion);
        harness.end_program(call.id, None);
        harness.commit();
    }
    written
}

#[test]
fn a_log_gets_its_records_after_a_restart_however_long_ago_the_job_ended() {
    let (mut harness, job) = logged_job();
    finish(&mut harness, job);
    harness.wait(900);
    harness.restart();
    assert_eq!(write_records(&mut harness), [Occasion::Start, Occasion::End]);
    assert!(harness.state.job(job).is_none());
}

#[test]
fn a_record_that_was_written_is_not_asked_for_again() {
    let (mut harness, job) = logged_job();
    assert_eq!(write_records(&mut harness), [Occasion::Start]);
    harness.restart();
    assert_eq!(write_records(&mut harness), []);
    harness.connect(NODE);
    finish(&mut harness, job);
    assert_eq!(write_records(&mut harness), [Occasion::End]);
    harness.restart();
    assert_eq!(write_records(&mut harness), []);
}

#[test]
fn a_job_leaves_memory_when_its_submit_host_has_been_away_for_too_long() {
    let (mut harness, job) = logged_job();
    finish(&mut harness, job);
    harness.wait(999);
    assert!(harness.state.job(job).is_some());
    harness.wait(1);
    harness.commit();
    assert!(harness.state.job(job).is_none());
}
