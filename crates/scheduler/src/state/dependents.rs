//! Which jobs wait for which, term by term. A job's start or end costs only the terms that name it, however many others
//! their dependencies have, and however many jobs wait for the rest of its array.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use model::{Condition, DependencyTerm, IndexSet, Job, JobId};

use super::dependency::{is_paired, open_terms};

/// The part of a job or array that a term is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Whole,
    /// Whichever tasks the waiting record has itself.
    Paired,
    Task(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TermKey {
    pub target: JobId,
    pub part: Part,
    pub waiter: JobId,
    /// In the waiter's dependency.
    position: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Term {
    condition: Condition,
    /// Whether it is met, once that is known.
    verdict: Option<bool>,
}

/// How many of a job's terms that name a job there are, and how many have each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub terms: u32,
    pub met: u32,
    pub failed: u32,
    /// Some of its tasks may get a verdict before the others, so the counts do not tell.
    pub is_paired: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependents {
    terms: BTreeMap<TermKey, Term>,
    tallies: BTreeMap<JobId, Tally>,
}

/// Of the terms that the job still waits for, or would wait for again if it were requeued.
pub fn keys(job: &Job) -> impl Iterator<Item = (TermKey, &DependencyTerm)> {
    open_terms(job).iter().zip(0..).filter_map(move |(term, position)| {
        let part = term.task.map_or(if is_paired(job, term) { Part::Paired } else { Part::Whole }, Part::Task);
        Some((TermKey { target: term.job?, part, waiter: job.id, position }, term))
    })
}

impl Tally {
    pub fn count(&mut self, verdict: Option<bool>, present: bool) {
        let count = match verdict {
            Some(true) => &mut self.met,
            Some(false) => &mut self.failed,
            None => return,
        };
        *count = if present { *count + 1 } else { *count - 1 };
    }
}

impl Dependents {
    /// Terms are entered with no verdict.
    pub fn index(&mut self, job: &Job, present: bool) {
        if present && !open_terms(job).is_empty() {
            let is_paired = open_terms(job).iter().any(|term| is_paired(job, term));
            self.tallies.insert(job.id, Tally { is_paired, ..Tally::default() });
        } else {
            self.tallies.remove(&job.id);
        }
        for (key, term) in keys(job) {
            if present {
                self.terms.insert(key, Term { condition: term.condition, verdict: None });
                self.tallies.entry(job.id).or_default().terms += 1;
            } else {
                self.terms.remove(&key);
            }
        }
    }

    /// Says whether that is news.
    pub fn set_verdict(&mut self, key: TermKey, verdict: Option<bool>) -> bool {
        let (Some(term), Some(tally)) = (self.terms.get_mut(&key), self.tallies.get_mut(&key.waiter)) else {
            return false;
        };
        tally.count(term.verdict, false);
        tally.count(verdict, true);
        std::mem::replace(&mut term.verdict, verdict) != verdict
    }

    /// Of a job whose dependency has no verdict.
    pub fn tally(&self, waiter: JobId) -> Option<Tally> {
        self.tallies.get(&waiter).copied()
    }

    pub fn on(&self, target: JobId, parts: RangeInclusive<Part>) -> impl Iterator<Item = (TermKey, Condition)> {
        let first = TermKey { target, part: *parts.start(), waiter: JobId(0), position: 0 };
        let last = TermKey { target, part: *parts.end(), waiter: JobId(u64::MAX), position: u32::MAX };
        self.terms.range(first..=last).map(|(key, term)| (*key, term.condition))
    }

    pub fn on_tasks(&self, array: JobId, tasks: &IndexSet) -> impl Iterator<Item = (TermKey, Condition)> {
        let span = tasks.first().zip(tasks.last());
        let terms =
            span.into_iter().flat_map(move |(first, last)| self.on(array, Part::Task(first)..=Part::Task(last)));
        terms.filter(|(key, _)| matches!(key.part, Part::Task(task) if tasks.contains(task)))
    }

    /// A `singleton` is the one kind of term that is not here.
    pub fn has_singleton(&self, job: &Job) -> bool {
        let length = job.dependency().map_or(0, |dependency| dependency.terms.len());
        self.tally(job.id).is_some_and(|tally| length > tally.terms as usize)
    }

    pub fn is_awaited(&self, target: JobId) -> bool {
        self.on(target, Part::Whole..=Part::Task(u32::MAX)).next().is_some()
    }
}
