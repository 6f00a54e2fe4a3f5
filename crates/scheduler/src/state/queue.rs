//! The jobs that wait only for room, in lines of equal requests from one claimant. If the first of a line cannot start,
//! none of it can, and a new reckoning moves whole lines: neither planning nor priority costs more for longer lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::{Job, JobId, Resources, Time};

use super::Records;
use super::priority::{Ageing, Claimant, Class, Grade, Scale};

/// By class, then higher priority first; then in order of submission, and an array's tasks by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    worth: Reverse<(Class, i64)>,
    family: JobId,
    task: u32,
    pub id: JobId,
}

impl Place {
    pub(crate) fn class(self) -> Class {
        self.worth.0.0
    }
}

/// A job's place within its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    /// When it became eligible, where age counts.
    since: Time,
    family: JobId,
    task: u32,
    id: JobId,
}

impl Entry {
    fn of(job: &Job, ageing: &Ageing) -> Self {
        let task = job.array.as_ref().and_then(|array| array.tasks.first()).unwrap_or(0);
        let since = if ageing.weight == 0 { Time(0) } else { job.eligible.unwrap_or(Time::NEVER) };
        Self { since, family: job.family(), task, id: job.id }
    }

    fn place(&self, grade: &Grade, ageing: &Ageing) -> Place {
        let Self { since, family, task, id } = *self;
        Place { worth: Reverse((grade.class, grade.score(ageing, since))), family, task, id }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Line {
    grade: Grade,
    entries: BTreeSet<Entry>,
}

impl Line {
    fn head(&self, ageing: &Ageing) -> Option<Place> {
        self.entries.first().map(|entry| entry.place(&self.grade, ageing))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    lines: BTreeMap<Resources, BTreeMap<Claimant, Line>>,
    heads: BTreeSet<Place>,
    ageing: Ageing,
}

impl Scale<'_> {
    pub fn place(&self, job: &Job) -> Place {
        let ageing = self.ageing();
        Entry::of(job, &ageing).place(&self.grade(&job.spec.resources, &Claimant::of(job)), &ageing)
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn heads(&self) -> impl Iterator<Item = Place> {
        self.heads.iter().copied()
    }

    pub fn heads_after(&self, place: Place) -> impl Iterator<Item = Place> {
        self.heads.range((std::ops::Bound::Excluded(place), std::ops::Bound::Unbounded)).copied()
    }

    /// All of the line that the job is in.
    pub fn line(&self, job: &Job) -> impl Iterator<Item = Place> + use<'_> {
        let line = self.lines.get(&job.spec.resources).and_then(|lines| lines.get(&Claimant::of(job)));
        line.into_iter().flat_map(|line| line.entries.iter().map(|entry| entry.place(&line.grade, &self.ageing)))
    }

    pub fn insert(&mut self, job: &Job, scale: &Scale<'_>) {
        let (entry, resources) = (Entry::of(job, &self.ageing), &job.spec.resources);
        let lines = match self.lines.get_mut(resources) {
            Some(lines) => lines,
            None => self.lines.entry(resources.clone()).or_default(),
        };
        let new = |claimant: &Claimant| Line { grade: scale.grade(resources, claimant), entries: BTreeSet::new() };
        let line = lines.entry(Claimant::of(job)).or_insert_with_key(new);
        if line.entries.first().is_none_or(|head| entry < *head) {
            line.head(&self.ageing).map(|head| self.heads.remove(&head));
            self.heads.insert(entry.place(&line.grade, &self.ageing));
        }
        line.entries.insert(entry);
    }

    pub fn remove(&mut self, job: &Job) {
        let (entry, resources, claimant) = (Entry::of(job, &self.ageing), &job.spec.resources, Claimant::of(job));
        let Some(lines) = self.lines.get_mut(resources) else { return };
        let Some(line) = lines.get_mut(&claimant) else { return };
        line.entries.remove(&entry);
        if self.heads.remove(&entry.place(&line.grade, &self.ageing)) {
            self.heads.extend(line.head(&self.ageing));
        }
        if line.entries.is_empty() {
            lines.remove(&claimant);
        }
        if lines.is_empty() {
            self.lines.remove(resources);
        }
    }

    /// After anything that priorities depend on has changed.
    pub(super) fn regrade(&mut self, scale: &Scale<'_>, jobs: &Records) {
        let ageing = scale.ageing();
        let reorders = (ageing.weight == 0) != (self.ageing.weight == 0);
        (self.ageing, self.heads) = (ageing, BTreeSet::new());
        for (resources, lines) in &mut self.lines {
            for (claimant, line) in lines {
                line.grade = scale.grade(resources, claimant);
                if reorders {
                    let jobs = line.entries.iter().filter_map(|entry| jobs.peek(entry.id));
                    line.entries = jobs.map(|job| Entry::of(&job, &ageing)).collect();
                }
                self.heads.extend(line.head(&ageing));
            }
        }
    }
}
