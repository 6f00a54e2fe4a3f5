//! What each asker sees of a job.
#![cfg(test)]

use std::sync::Arc;

use model::*;
use proto::Message;
use stokehold_api::{AccountsPage, AccountsRecord, Audience, JobView, JobViews, Reply};

const SECRET: &str = "--password=hunter2";

fn running_job_with_secrets() -> Job {
    let step = Step { spec: StepSpec { submit_line: Some(SECRET.into()), ..StepSpec::default() }, ..Step::default() };
    let progress = RunProgress { steps: vec![step], ..RunProgress::default() };
    let mut job = Job { phase: Phase::Running(Box::new(Run { progress, ..Run::default() })), ..Job::default() };
    job.spec.options.arguments = vec![SECRET.into()];
    job.spec.options.submit_line = Some(SECRET.into());
    job
}

fn secrets_in(bytes: &[u8]) -> usize {
    bytes.windows(SECRET.len()).filter(|window| *window == SECRET.as_bytes()).count()
}

#[test]
fn only_the_owner_is_sent_command_lines_even_where_the_description_is_shared() {
    let job = running_job_with_secrets();
    let sibling = job.clone();
    let mut views = JobViews::default();
    assert_eq!(secrets_in(&views.of(&job, Audience::Owner).encode_to_vec()), 3);
    assert_eq!(secrets_in(&views.of(&sibling, Audience::Others).encode_to_vec()), 0);
}

#[test]
fn a_page_of_the_accounts_carries_a_shared_description_once() {
    let mut task = Job::default();
    task.spec.options.arguments = vec![SECRET.into()];
    let tasks = [task.clone(), Job::default(), task];
    let mut views = JobViews::default();
    let record = |job| AccountsRecord { job: views.of(job, Audience::Owner), ..AccountsRecord::default() };
    let page = AccountsPage { records: tasks.iter().map(record).collect(), ..AccountsPage::default() };

    let bytes = Reply::Accounts(page.clone()).encode_to_vec();
    assert_eq!(secrets_in(&bytes), 1);
    let Ok(Reply::Accounts(read)) = Reply::decode(&bytes) else { panic!("it is not a page") };
    assert_eq!(read, page);
    assert!(Arc::ptr_eq(&read.records[0].job.spec, &read.records[2].job.spec));
}

#[test]
fn a_record_of_many_tasks_narrows_to_those_that_were_named() {
    let array = ArrayPart { id: JobId(7), tasks: IndexSet::counted(1, 9), ..ArrayPart::default() };
    for (asked, expected) in [("7_5,8", "7_5"), ("7_[8-20],7_1", "7_[1,8-9]"), ("7_5,7", "7_[1-9]"), ("", "7_[1-9]")] {
        let mut job = JobView { id: JobId(7), array: Some(array.clone()), ..JobView::default() };
        job.narrow(&Selector::parse_list(asked).unwrap());
        assert_eq!(job.label(), expected);
    }
}
