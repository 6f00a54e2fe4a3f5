//! The jobs that wait only for room, in lines of equal requests. If the first of a line does not fit, none of it does,
//! so planning looks at one job a line however long the lines are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use model::{Job, JobId, Resources};

/// Higher priority first; then in order of submission, and an array's tasks by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    priority: Reverse<u32>,
    family: JobId,
    task: u32,
    pub id: JobId,
}

impl Place {
    pub fn of(job: &Job) -> Self {
        let task = job.array.as_ref().and_then(|array| array.tasks.first()).unwrap_or(0);
        Self { priority: Reverse(job.priority), family: job.family(), task, id: job.id }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    lines: BTreeMap<Resources, BTreeSet<Place>>,
    heads: BTreeSet<Place>,
}

impl Queue {
    pub fn heads(&self) -> impl Iterator<Item = Place> {
        self.heads.iter().copied()
    }

    pub fn heads_after(&self, place: Place) -> impl Iterator<Item = Place> {
        self.heads.range((std::ops::Bound::Excluded(place), std::ops::Bound::Unbounded)).copied()
    }

    pub fn insert(&mut self, job: &Job) {
        let (place, resources) = (Place::of(job), &job.spec.resources);
        let line = match self.lines.get_mut(resources) {
            Some(line) => line,
            None => self.lines.entry(resources.clone()).or_default(),
        };
        if line.first().is_none_or(|head| place < *head) {
            line.first().map(|head| self.heads.remove(head));
            self.heads.insert(place);
        }
        line.insert(place);
    }

    pub fn remove(&mut self, job: &Job) {
        let (place, resources) = (Place::of(job), &job.spec.resources);
        let Some(line) = self.lines.get_mut(resources) else { return };
        line.remove(&place);
        if self.heads.remove(&place) {
            self.heads.extend(line.first());
        }
        if line.is_empty() {
            self.lines.remove(resources);
        }
    }
}
