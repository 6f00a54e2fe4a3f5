use api::{Await, Reply};
use model::{JobId, JobKind, JobState, StepResult};
use proto::Message;
use scheduler::{Command, Report};
use tokio::sync::mpsc;
use transport::Answered;

use super::harness::{ALICE, Harness, NODE, job_request, settings};
use crate::call::{CallId, LinkId, Responder};
use crate::watermark::LatestWatermark;

/// Until the job is over.
fn wait(harness: &mut Harness, wait: Await) -> mpsc::Receiver<Answered> {
    let (outbox, replies) = mpsc::channel(1);
    let id = CallId { link: LinkId::FIRST, number: harness.new_id() };
    let responder = Responder::new(id, outbox, harness.now.instant, LatestWatermark::default());
    harness.consumers.waiters.wait(ALICE, wait, responder, &harness.state, harness.now);
    replies
}

fn has_ended(harness: &Harness, job: JobId) -> bool {
    harness.state.job(job).unwrap().ending().is_some()
}

#[test]
fn a_caller_hears_of_a_jobs_end_only_once_it_is_committed() {
    let mut harness = Harness::new(settings());
    let job = harness.submit(job_request());
    let mut replies = wait(&mut harness, Await { job, ..Await::default() });
    harness.end_script(job, StepResult::default());
    harness.decide(Command::Report { node: NODE.into(), job, attempt: 0, report: Report::Cleared });
    harness.fail_to_commit();
    harness.commit();
    assert!(replies.try_recv().is_err());

    harness.report(job, Report::Cleared);
    let reply = Reply::decode(&replies.try_recv().unwrap().reply[..]).unwrap();
    assert!(matches!(reply, Reply::Job(view) if view.job.state == JobState::Completed));
}

#[test]
fn after_a_restart_an_allocation_that_nobody_asks_after_is_cancelled_in_two_minutes() {
    let mut harness = Harness::new(settings());
    let mut allocation = job_request();
    allocation.options.kind = JobKind::Allocation;
    let abandoned = harness.submit(allocation.clone());
    let held = harness.submit(allocation);
    harness.advance_clock(100);
    harness.restart();
    harness.connect(NODE);
    let _replies = wait(&mut harness, Await { job: held, tether: true, ..Await::default() });
    harness.wait(119);
    assert!(!has_ended(&harness, abandoned));
    harness.wait(1);
    assert!(has_ended(&harness, abandoned));
    assert!(!has_ended(&harness, held));
}
