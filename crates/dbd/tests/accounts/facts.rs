//! Facts and questions to try the daemon with.

use api::AccountsQuery;
use model::{
    ArrayPart, Ending, Event, Fact, IndexSet, Job, JobChange, JobFact, JobFilter, JobId, JobState, Policy, Run,
    RunClock, Selector, Split, Step, StepEnd, StepId, Time, Uid,
};

use crate::harness::Outcome;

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
    let at = Time::from_seconds(at);
    let array = (tasks > 0).then_some(array);
    let mut job = Job { id: JobId(id), uid: OWNER, submitted: at, array, ..Job::default() };
    job.spec.options.submit_line = Some("hunter2".into());
    Fact { at, event: Event::Submitted(Box::new(job)) }
}

pub fn changed(id: u64, at: i64, change: JobChange) -> Fact {
    Fact { at: Time::from_seconds(at), event: Event::Job(JobFact { id: JobId(id), change }) }
}

pub fn started(id: u64, at: i64) -> Fact {
    changed(
        id,
        at,
        JobChange::Started(Box::new(Run { clock: RunClock::started_at(Time::from_seconds(at)), ..Run::default() })),
    )
}

pub fn ended(id: u64, at: i64, state: JobState) -> Fact {
    changed(id, at, JobChange::Ended(Ending { state, at: Time::from_seconds(at), ..Ending::default() }))
}

pub fn split(from: u64, id: u64, task: u32) -> Fact {
    let split = Split { from: JobId(from), id: JobId(id), tasks: IndexSet::single(task) };
    Fact { at: Time(0), event: Event::Split(split) }
}

pub fn step(job: u64, id: StepId, bytes: usize, ends: bool) -> Vec<Fact> {
    let mut step = Step { id, ..Step::default() };
    step.spec.submit_line = Some(vec![b'x'; bytes].into());
    let end = ends.then_some(JobChange::StepEnded(StepEnd { step: id, state: JobState::Completed }));
    [JobChange::StepStarted(Box::new(step))].into_iter().chain(end).map(|change| changed(job, 0, change)).collect()
}

pub fn of_cluster(name: &str) -> AccountsQuery {
    AccountsQuery { clusters: vec![name.into()], ..all() }
}

/// The controller remembers a job for ten seconds.
pub fn configured(at: i64, private_jobs: bool) -> Fact {
    let policy = Policy { private_jobs, min_job_age_seconds: 10, ..Policy::default() };
    Fact { at: Time::from_seconds(at), event: Event::Configured(Box::new(policy)) }
}

pub fn submitted_by(id: u64, uid: u32, account: &str) -> Fact {
    let mut fact = submitted(id, 0, 0);
    if let Event::Submitted(job) = &mut fact.event {
        job.uid = Uid(uid);
        job.spec.account = account.into();
    }
    fact
}
