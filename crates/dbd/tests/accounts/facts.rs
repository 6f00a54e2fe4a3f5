//! Facts and questions to try the daemon with.

use model::fact::Event;
use model::job_fact::Change;
use model::{
    ArrayPart, Ending, Fact, IndexSet, Job, JobFact, JobFilter, JobId, JobState, Policy, Run, Selector, Split, Step,
    StepEnd, StepId, Time, Uid,
};
use wire::AccountsQuery;

use crate::rig::Outcome;

pub const OWNER: Uid = Uid(1000);

pub fn all() -> AccountsQuery {
    AccountsQuery::default()
}

pub fn selecting(jobs: &str) -> Outcome<AccountsQuery> {
    Ok(AccountsQuery { filter: JobFilter { jobs: Selector::parse_list(jobs)?, ..JobFilter::default() }, ..all() })
}

/// Times are in seconds.
pub fn submitted(id: u64, at: i64, tasks: u32) -> Fact {
    let array = ArrayPart { id: JobId(id), tasks: IndexSet::counted(0, tasks.max(1)), ..ArrayPart::default() };
    let (at, array) = (Time::from_seconds(at), (tasks > 0).then_some(array));
    let mut job = Job { id: JobId(id), uid: OWNER, submitted: at, array, ..Job::default() };
    job.spec.submit_line = Some("hunter2".into());
    Fact { at, event: Some(Event::Submitted(Box::new(job))) }
}

pub fn changed(id: u64, at: i64, change: Change) -> Fact {
    Fact { at: Time::from_seconds(at), event: Some(Event::Job(JobFact { id: JobId(id), change: Some(change) })) }
}

pub fn started(id: u64, at: i64) -> Fact {
    changed(id, at, Change::Started(Run { started: Time::from_seconds(at), ..Run::default() }))
}

pub fn ended(id: u64, at: i64, state: JobState) -> Fact {
    changed(id, at, Change::Ended(Ending { state, at: Time::from_seconds(at), ..Ending::default() }))
}

pub fn split(from: u64, id: u64, task: u32) -> Fact {
    let split = Split { from: JobId(from), id: JobId(id), tasks: IndexSet::single(task) };
    Fact { at: Time(0), event: Some(Event::Split(split)) }
}

pub fn step(job: u64, id: StepId, bytes: usize, ends: bool) -> Vec<Fact> {
    let mut step = Step { id, ..Step::default() };
    step.spec.submit_line = Some(vec![b'x'; bytes].into());
    let end = ends.then_some(Change::StepEnded(StepEnd { step: id, state: JobState::Completed }));
    [Change::StepStarted(step)].into_iter().chain(end).map(|change| changed(job, 0, change)).collect()
}

pub fn of_cluster(name: &str) -> AccountsQuery {
    AccountsQuery { clusters: vec![name.into()], ..all() }
}

/// The controller remembers a job for ten seconds.
pub fn configured(at: i64, private_jobs: bool) -> Fact {
    let policy = Policy { private_jobs, min_job_age_seconds: 10, ..Policy::default() };
    Fact { at: Time::from_seconds(at), event: Some(Event::Configured(policy)) }
}

pub fn submitted_by(id: u64, uid: u32, account: &str) -> Fact {
    let mut fact = submitted(id, 0, 0);
    if let Some(Event::Submitted(job)) = &mut fact.event {
        (job.uid, job.spec.account) = (Uid(uid), Some(account.into()));
    }
    fact
}
