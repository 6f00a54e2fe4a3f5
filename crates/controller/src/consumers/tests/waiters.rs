use api::{Await, Reply};
use model::{JobId, JobKind, JobState, StepResult};
use proto::Message;
use scheduler::{Command, Report};
use tokio::sync::mpsc;
use transport::Answered;

use super::rig::{ALICE, NODE, Rig, job_request, settings};
use crate::call::{CallId, LinkId, Responder};
use crate::watermark::LatestWatermark;

/// Until the job is over.
fn wait(rig: &mut Rig, wait: Await) -> mpsc::Receiver<Answered> {
    let (outbox, replies) = mpsc::channel(1);
    let id = CallId { link: LinkId::FIRST, number: rig.new_id() };
    let responder = Responder::new(id, outbox, rig.now.instant, LatestWatermark::default());
    rig.consumers.waiters.wait(ALICE, wait, responder, &rig.state, rig.now);
    replies
}

fn has_ended(rig: &Rig, job: JobId) -> bool {
    rig.state.job(job).unwrap().ending().is_some()
}

#[test]
fn a_caller_hears_of_a_jobs_end_only_once_it_is_committed() {
    let mut rig = Rig::new(settings());
    let job = rig.submit(job_request());
    let mut replies = wait(&mut rig, Await { job, ..Await::default() });
    rig.end_script(job, StepResult::default());
    rig.decide(Command::Report { node: NODE.into(), job, attempt: 0, report: Report::Cleared });
    rig.fail_to_commit();
    rig.commit();
    assert!(replies.try_recv().is_err());

    rig.report(job, Report::Cleared);
    let reply = Reply::decode(&replies.try_recv().unwrap().reply[..]).unwrap();
    assert!(matches!(reply, Reply::Job(view) if view.job.state == JobState::Completed));
}

#[test]
fn after_a_restart_an_allocation_that_nobody_asks_after_is_cancelled_in_two_minutes() {
    let mut rig = Rig::new(settings());
    let mut allocation = job_request();
    allocation.options.kind = JobKind::Allocation;
    let abandoned = rig.submit(allocation.clone());
    let held = rig.submit(allocation);
    rig.advance_clock(100);
    rig.restart();
    rig.connect(NODE);
    let _replies = wait(&mut rig, Await { job: held, tether: true, ..Await::default() });
    rig.wait(119);
    assert!(!has_ended(&rig, abandoned));
    rig.wait(1);
    assert!(has_ended(&rig, abandoned));
    assert!(!has_ended(&rig, held));
}
