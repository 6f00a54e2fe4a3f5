use model::{JobAction, JobId, JobRequest, Signal, SignalOrder, SignalScope, StepResult, TimeLimit};

use super::rig::{HEAD, Rig, arguments, job_request, settings};

fn rig() -> Rig {
    let mut settings = settings();
    settings.programs.mail = Some(vec!["/mail".into()]);
    Rig::new(settings)
}

/// With a time limit of 100 s.
fn mailing(types: &[&str]) -> JobRequest {
    let mut spec = job_request();
    spec.options.mail_types = types.iter().map(|name| (*name).into()).collect();
    spec.options.mail_user = Some("a@x".into());
    spec.components.first.time_limit = Some(TimeLimit::from_seconds(100));
    spec
}

/// Runs the program for all the mail that waits, and returns what each subject says after the job's name.
fn send_all(rig: &mut Rig) -> Vec<String> {
    let mut subjects = Vec::new();
    loop {
        let runs = rig.programs();
        if runs.is_empty() {
            // Several programs run at once, in no order.
            subjects.sort();
            return subjects;
        }
        for run in runs {
            let subject = run.program.unwrap().argv[2].to_string();
            subjects.push(subject.split_once("Name=test ").unwrap().1.to_owned());
            rig.end_program(run.id, None);
        }
        rig.commit();
    }
}

#[test]
fn mail_is_in_the_commit_of_its_event_and_is_sent_only_after_it() {
    let mut rig = rig();
    let submission = rig.submission(mailing(&["BEGIN"]));
    rig.decide(submission);
    rig.decide_what_is_due();
    assert_eq!(rig.state.mail().waiting.len(), 1);
    assert!(rig.programs().is_empty());
    rig.commit();
    let runs = rig.programs();
    assert_eq!(arguments(&runs[0]), "/mail -s Slurm Job_id=1 Name=test Began, Queued time 00:00:00 a@x");
}

#[test]
fn no_mail_is_sent_for_a_fact_whose_commit_failed() {
    let mut rig = rig();
    let submission = rig.submission(mailing(&["BEGIN"]));
    rig.decide(submission);
    rig.fail_to_commit();
    rig.wait(1);
    assert!(rig.programs().is_empty());
}

#[test]
fn the_next_controller_asks_for_waiting_mail_under_the_same_id_until_it_is_sent() {
    let mut rig = rig();
    let job = rig.submit(mailing(&["END"]));
    rig.end_script(job, StepResult::default());
    let first = rig.programs();
    assert_eq!(first.len(), 1);
    rig.restart();
    rig.wait(1000);
    rig.connect(HEAD);
    assert_eq!(rig.programs(), first);

    rig.end_program(first[0].id, Some("exited with 3"));
    rig.commit();
    assert_eq!(rig.consumers.mail.last_failure(), Some("mail.program exited with 3"));
    rig.restart();
    rig.connect(HEAD);
    assert!(rig.programs().is_empty());
}

#[test]
fn reminders_that_fall_due_while_no_controller_runs_are_sent_late_and_once() {
    let mut rig = rig();
    rig.submit(mailing(&["TIME_LIMIT_50", "TIME_LIMIT_80", "TIME_LIMIT_90"]));
    rig.wait(49);
    assert!(send_all(&mut rig).is_empty());

    rig.advance_clock(36);
    rig.restart();
    rig.connect(HEAD);
    let late = ["Reached 50% of time limit, Run time 00:01:25", "Reached 80% of time limit, Run time 00:01:25"];
    assert_eq!(send_all(&mut rig), late);

    rig.restart();
    rig.connect(HEAD);
    rig.wait(5);
    assert_eq!(send_all(&mut rig), ["Reached 90% of time limit, Run time 00:01:30"]);
}

#[test]
fn a_reminder_is_not_passed_over_when_its_job_changes_just_as_it_falls_due() {
    let mut rig = rig();
    rig.submit(mailing(&["TIME_LIMIT_50"]));
    rig.advance_clock(50);
    rig.order(JobId(1), JobAction::Signal(SignalOrder { signal: Signal::TERM, scope: SignalScope::Batch }));
    assert_eq!(send_all(&mut rig), ["Reached 50% of time limit, Run time 00:00:50"]);
}
