//! `srun`'s job and its step start in one commit.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "cluster/mod.rs"]
mod cluster;

use api::{FirstStep, StepRequest, Submit};
use cluster::Cluster;
use model::{JobKind, JobOptions, JobRequest, Resources, StepId, StepSpec};

fn submission(tasks: u32, hold: bool) -> Submit {
    let options = JobOptions { kind: JobKind::Run, name: "true".into(), work_dir: "/".into(), ..JobOptions::default() };
    let spec = StepSpec { resources: Resources { tasks: Some(tasks), ..Resources::default() }, ..StepSpec::default() };
    let submit = Submit::new(JobRequest { options, hold, ..JobRequest::default() }, None).unwrap();
    Submit { first_step: Some(FirstStep { spec, ..FirstStep::default() }), ..submit }
}

#[test]
fn a_job_that_starts_at_once_comes_with_its_step_and_asking_again_makes_no_second() {
    let cluster = Cluster::start(&[]);
    let mut client = cluster.client();
    let submit = submission(1, false);
    let submitted = client.submit(submit.clone()).unwrap();
    let step = submitted.grant.unwrap().step;
    assert_eq!((step.id, step.spec.launch_address.is_some()), (StepId(0), true));

    assert_eq!(client.submit(submit.clone()).unwrap().grant.unwrap().step, step);
    let request = StepRequest { token: submit.token, job: submitted.job, ..StepRequest::default() };
    assert_eq!(client.start_step(request).unwrap().step, step);
}

#[test]
fn a_job_that_waits_or_cannot_hold_its_step_is_taken_without_it() {
    let cluster = Cluster::start(&[]);
    let mut client = cluster.client();
    let held = client.submit(submission(1, true)).unwrap();
    assert_eq!((held.started, held.grant), (false, None));
    let too_small = client.submit(submission(1000, false)).unwrap();
    assert_eq!((too_small.started, too_small.grant), (true, None));
}
