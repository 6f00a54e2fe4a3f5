//! Whether a job's dependency holds, from the records and outcomes in the state.
//!
//! A dependency is settled by one fact, once its verdict is known. Until then only an index follows its terms, so
//! a job that waits for a thousand others costs the journal one record and not a thousand.

use model::{ArrayProgress, Condition, Dependency, DependencyTerm, IndexSet, Job, JobId, Outcome, Time};

use super::dependents::{Part, TermKey};
use crate::state::{State, outcome};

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

/// What the job still waits for, or would wait for again if it were requeued.
pub(super) fn open_terms(job: &Job) -> &[DependencyTerm] {
    job.dependency().filter(|dependency| !has_verdict(dependency)).map_or(&[], |dependency| &dependency.terms)
}

/// The jobs and arrays that those name.
pub fn targets(job: &Job) -> impl Iterator<Item = JobId> {
    open_terms(job).iter().filter_map(|term| term.job)
}

/// Whether the term pairs the job's tasks with those of its target, if that is an array too.
pub(super) fn is_paired(job: &Job, term: &DependencyTerm) -> bool {
    term.condition == Condition::AfterCorr && term.task.is_none() && job.array.is_some()
}

/// Whether [`next_move`] would give one, without a look at each term.
pub(super) fn has_a_move(state: &State, job: &Job) -> bool {
    let Some(mut tally) = state.dependents.tally(job.id).filter(|_| job.is_pending()) else { return false };
    if tally.is_paired {
        return next_move(state, job).is_some();
    }
    if state.dependents.has_singleton(job) {
        tally.terms += 1;
        tally.count(singleton_ahead(state, job).is_none().then_some(true), true);
    }
    if job.dependency().is_some_and(|dependency| dependency.any) {
        tally.met > 0 || tally.failed == tally.terms
    } else {
        tally.failed > 0 || tally.met == tally.terms
    }
}

/// Whether a term is met, if that is known and is the same for every task of its job.
pub(super) fn judge_part(state: &State, key: TermKey, condition: Condition) -> Option<bool> {
    let tasks = match key.part {
        Part::Whole => None,
        Part::Task(task) => Some(IndexSet::single(task)),
        Part::Paired => return None,
    };
    stage(state, key.target, tasks.as_ref()).verdict(condition, key.target).map(|verdict| verdict.is_ok())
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

    /// From when the condition holds, or the job at the root of its failure.
    fn verdict(&self, condition: Condition, target: JobId) -> Option<Result<Time, JobId>> {
        match (condition, self.ended) {
            (Condition::After, _) => self.started.map(Ok),
            (_, None) => None,
            (Condition::AfterOk | Condition::AfterCorr, Some((_, Some(root)))) => Some(Err(root)),
            (Condition::AfterNotOk, Some((_, None))) => Some(Err(target)),
            (_, Some((ended, _))) => Some(Ok(ended)),
        }
    }
}

fn array_outcome(state: &State, id: JobId) -> Option<(&Outcome, &ArrayProgress)> {
    let outcome = state.arrays.get(&id).map(|array| &array.outcome).or_else(|| state.outcomes.get(&id))?;
    Some((outcome, outcome.array.as_ref()?))
}

/// The array whose tasks an `aftercorr` term pairs with the job's own.
fn counterparts<'a>(state: &'a State, job: &Job, term: &DependencyTerm) -> Option<(&'a Outcome, &'a ArrayProgress)> {
    array_outcome(state, term.job.filter(|_| is_paired(job, term))?)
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

fn stage(state: &State, target: JobId, tasks: Option<&IndexSet>) -> Stage {
    let Some((whole, progress)) = array_outcome(state, target) else {
        let stored = || state.outcomes.get(&target).map(Stage::of_outcome);
        return state.job(target).map(Stage::of_job).or_else(stored).unwrap_or_default();
    };
    // A task with no counterpart waits for the whole array.
    match tasks.filter(|tasks| tasks.intersects(&progress.tasks)) {
        Some(tasks) => stage_of_tasks(state, whole, progress, tasks),
        None if state.arrays.get(&target).is_none_or(|array| array.unfinished == 0) => Stage::of_outcome(whole),
        None => {
            Stage { started: (progress.started.len() == progress.tasks.len()).then_some(whole.started), ended: None }
        }
    }
}

/// From when the term holds, or the job at the root of its failure.
fn judge(state: &State, job: &Job, term: &DependencyTerm) -> Option<Result<Time, JobId>> {
    let Some(target) = term.job else { return singleton_ahead(state, job).is_none().then_some(Ok(Time(0))) };
    let named = term.task.map(IndexSet::single);
    let paired = job.array.as_ref().filter(|_| is_paired(job, term)).map(|own| &own.tasks);
    stage(state, target, named.as_ref().or(paired)).verdict(term.condition, target)
}

/// A job of the same owner and name that is older or has started, and so holds a `singleton` back.
pub fn singleton_ahead<'a>(state: &'a State, job: &Job) -> Option<&'a Job> {
    let mut others = state.names.ahead_of(job).filter_map(|id| state.job(id));
    others.find(|other| other.spec.options.name == job.spec.options.name)
}
