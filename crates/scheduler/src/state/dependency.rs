//! Whether a job's dependency holds, from the records and outcomes in the state.
//!
//! A dependency is settled by one fact, once its verdict is known. Until then its terms are read afresh each time, so
//! a job that waits for a thousand others costs the journal one record and not a thousand.

use model::{ArrayProgress, Condition, Dependency, DependencyTerm, IndexSet, Job, JobId, JobIdentity, Outcome, Time};

use crate::state::{State, name_key, outcome};

pub enum Move {
    Settle(Dependency),
    /// `aftercorr` has a verdict for these tasks and not for the record's others.
    SplitOff(IndexSet),
}

/// The dependency of a pending job, while it has no verdict.
fn unsettled(job: &Job) -> Option<&Dependency> {
    job.dependency().filter(|dependency| job.is_pending() && !has_verdict(dependency))
}

fn has_verdict(dependency: &Dependency) -> bool {
    dependency.met().is_some() || dependency.failed_by().is_some()
}

/// The jobs and arrays that `job` still waits for, or would wait for again if it were requeued.
pub fn targets(job: &Job) -> impl Iterator<Item = JobId> {
    let open = job.dependency().into_iter().filter(|dependency| !has_verdict(dependency));
    open.flat_map(|dependency| &dependency.terms).filter_map(|term| term.job)
}

/// False if a change in `target` cannot have given `job` a move. It spares a job that waits for thousands of others
/// from judging them all each time that one of them starts or ends.
pub fn may_move(state: &State, job: &Job, target: JobId) -> bool {
    let Some(dependency) = unsettled(job) else { return false };
    let mut has_news = false;
    for term in dependency.terms.iter().filter(|term| term.job == Some(target)) {
        let verdict = judge(state, job, term);
        if counterparts(state, job, term).is_some() || verdict.is_some_and(|verdict| verdict.is_ok() == dependency.any)
        {
            return true;
        }
        has_news |= verdict.is_some();
    }
    // From the end, as jobs mostly finish in the order in which they were named.
    has_news && dependency.terms.iter().rev().all(|term| judge(state, job, term).is_some())
}

pub fn next_move(state: &State, job: &Job) -> Option<Move> {
    let current = current(state, job)?;
    if has_verdict(&current) {
        return Some(Move::Settle(current));
    }
    let own = &job.array.as_ref()?.tasks;
    let open = current.terms.iter().filter(|term| term.met.is_none() && term.failed_by.is_none());
    let ends =
        open.filter_map(|term| counterparts(state, job, term)).flat_map(|(_, ends)| [&ends.succeeded, &ends.failed]);
    ends.map(|ended| own.intersection(ended)).find(|tasks| !tasks.is_empty()).map(Move::SplitOff)
}

/// An unsettled dependency, with each term marked as it stands now.
pub fn current(state: &State, job: &Job) -> Option<Dependency> {
    let mut dependency = unsettled(job)?.clone();
    for term in &mut dependency.terms {
        match judge(state, job, term) {
            Some(Ok(time)) => term.met = Some(time.plus_seconds(u64::from(term.delay_minutes) * 60)),
            Some(Err(root)) => term.failed_by = Some(root),
            None => {}
        }
    }
    Some(dependency)
}

/// How far a job, a task or a whole array has come.
#[derive(Default)]
struct Stage {
    started: Option<Time>,
    /// With the root of its failure, if it failed.
    ended: Option<(Time, Option<JobId>)>,
}

impl Stage {
    fn of_job(job: &Job) -> Self {
        if job.is_over() { Self::of_outcome(&outcome(job)) } else { Self { started: job.started(), ended: None } }
    }

    fn of_outcome(outcome: &Outcome) -> Self {
        Self { started: Some(outcome.started), ended: Some((outcome.ended, outcome.failed_by)) }
    }
}

fn array_outcome(state: &State, id: JobId) -> Option<(&Outcome, &ArrayProgress)> {
    let outcome = state.arrays.get(&id).map(|array| &array.outcome).or_else(|| state.outcomes.get(&id))?;
    Some((outcome, outcome.array.as_ref()?))
}

/// The array whose tasks an `aftercorr` term pairs with the job's own.
fn counterparts<'a>(state: &'a State, job: &Job, term: &DependencyTerm) -> Option<(&'a Outcome, &'a ArrayProgress)> {
    let pairs = term.condition == Condition::AfterCorr && term.task.is_none() && job.array.is_some();
    array_outcome(state, term.job.filter(|_| pairs)?)
}

fn stage_of_tasks(state: &State, whole: &Outcome, progress: &ArrayProgress, tasks: &IndexSet) -> Stage {
    let record =
        tasks.first().filter(|_| tasks.len() == 1).and_then(|task| state.arrays.get(&whole.id)?.singles.get(&task));
    if let Some(job) = record.and_then(|id| state.job(*id)) {
        return Stage::of_job(job);
    }
    let all_in = |set: &IndexSet| set.len() >= tasks.len() && tasks.intersection(set).len() == tasks.len();
    let failure = all_in(&progress.failed).then_some(Some(whole.failed_by.unwrap_or(whole.id)));
    let failure = failure.or_else(|| all_in(&progress.succeeded).then_some(None));
    Stage {
        started: all_in(&progress.started).then_some(whole.started),
        ended: failure.map(|root| (whole.ended, root)),
    }
}

fn stage(state: &State, job: &Job, term: &DependencyTerm, target: JobId) -> Stage {
    let Some((whole, progress)) = array_outcome(state, target) else {
        let stored = || state.outcomes.get(&target).map(Stage::of_outcome);
        return state.job(target).map(Stage::of_job).or_else(stored).unwrap_or_default();
    };
    let paired = counterparts(state, job, term).and(job.array.as_ref()).map(|own| own.tasks.clone());
    // A task with no counterpart waits for the whole array.
    match term.task.map(IndexSet::single).or(paired).filter(|tasks| tasks.intersects(&progress.tasks)) {
        Some(tasks) => stage_of_tasks(state, whole, progress, &tasks),
        None if state.arrays.get(&target).is_none_or(|array| array.unfinished == 0) => Stage::of_outcome(whole),
        None => {
            Stage { started: (progress.started.len() == progress.tasks.len()).then_some(whole.started), ended: None }
        }
    }
}

/// From when the term holds, or the job at the root of its failure.
fn judge(state: &State, job: &Job, term: &DependencyTerm) -> Option<Result<Time, JobId>> {
    let Some(target) = term.job else { return singleton_ahead(state, job).is_none().then_some(Ok(Time(0))) };
    let stage = stage(state, job, term, target);
    match (term.condition, stage.ended) {
        (Condition::After, _) => stage.started.map(Ok),
        (_, None) => None,
        (Condition::AfterOk | Condition::AfterCorr, Some((_, Some(root)))) => Some(Err(root)),
        (Condition::AfterNotOk, Some((_, None))) => Some(Err(target)),
        (_, Some((ended, _))) => Some(Ok(ended)),
    }
}

/// A job of the same owner and name that is older or has started, and so holds a `singleton` back.
pub fn singleton_ahead<'a>(state: &'a State, job: &Job) -> Option<&'a Job> {
    let (uid, hash) = name_key(job);
    let by_name = state.by_name.range((uid, hash, JobId(0))..=(uid, hash, JobId(u64::MAX)));
    let mut others =
        by_name.filter_map(|(.., id)| state.job(*id)).filter(|other| other.spec.options.name == job.spec.options.name);
    others.find(|other| other.family() < job.family() || (other.family() > job.family() && !other.is_pending()))
}
