//! The jobs that wait only for resources or a limit, in order of priority.
//!
//! They are kept as a tree, so that planning can rule many out at once:
//!
//! - A *group* has the jobs that ask for the same but for their *size*: their time limit and memory. If one size has no
//!   room, no larger one has.
//! - A *lane* has those of a group that are charged to one association, and rank alike. They meet the same limits. New
//!   priorities move whole lanes, so they cost no more for longer ones.
//! - A *line* has a lane's jobs of one size. If its first job cannot start, none can.

mod group;
mod lane;
mod size;
mod sized_set;
mod walk;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use model::{Job, JobId, Size};

pub use group::{Branch, Group, GroupKey};
pub use lane::{Entry, Lane, Owner};
pub use size::TooLarge;
pub use walk::{Skip, Walk};

use crate::priority::{Adjustment, Ageing, Class, Grade, Priorities};

/// A job's place in the queue: by class, then higher priority first; then in order of submission, and an array's tasks
/// by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    class: Reverse<Class>,
    score: Reverse<i64>,
    family: JobId,
    task: u32,
    pub id: JobId,
}

impl Place {
    pub(crate) fn new(Entry { since, family, task, id }: Entry, grade: &Grade, ageing: &Ageing) -> Self {
        Self { class: Reverse(grade.class), score: Reverse(grade.score(ageing, since)), family, task, id }
    }

    /// Where the job stands, or would stand if it could start.
    pub(crate) fn of(job: &Job, priorities: &Priorities<'_>) -> Self {
        let ageing = priorities.ageing();
        Self::new(Entry::of(job, &ageing), &priorities.grade_of(job), &ageing)
    }

    pub(crate) fn class(self) -> Class {
        self.class.0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    /// By their first jobs.
    groups: BTreeMap<Place, Box<Group>>,
    /// The first job of each group.
    heads: BTreeMap<GroupKey, Place>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.values().map(Box::as_ref)
    }

    pub fn group(&self, key: &GroupKey) -> Option<&Group> {
        self.groups.get(self.heads.get(key)?).map(Box::as_ref)
    }

    pub fn first(&self) -> Option<JobId> {
        self.groups.keys().next().map(|place| place.id)
    }

    /// Enters the job, or takes it out.
    pub fn toggle(&mut self, job: &Job, present: bool, priorities: &Priorities<'_>) {
        let own = (Size::of(&job.spec.resources), Entry::of(job, &priorities.ageing()));
        self.change_group(job, priorities, |group, owner| group.toggle(owner, own, present, priorities));
    }

    /// Enters jobs that differ from `like` only in these.
    pub fn extend(&mut self, like: &Job, jobs: Vec<(Size, Entry)>, priorities: &Priorities<'_>) {
        self.change_group(like, priorities, |group, owner| group.extend(owner, jobs, priorities));
    }

    fn change_group(
        &mut self,
        job: &Job,
        priorities: &Priorities<'_>,
        change: impl FnOnce(&mut Group, (Owner, Adjustment)),
    ) {
        let key = GroupKey::of(&job.spec);
        let known = self.heads.get(&key).and_then(|head| self.groups.remove(head));
        let mut group = known.unwrap_or_else(|| Box::new(Group::new(key.clone(), priorities)));
        let old_head = group.head();
        change(&mut group, (Owner::of(job), Adjustment::of(&job.spec)));
        let Some(head) = group.head() else {
            self.heads.remove(&key);
            return;
        };
        if old_head != Some(head) {
            self.heads.insert(key, head);
        }
        self.groups.insert(head, group);
    }

    /// After anything that priorities depend on has changed.
    pub fn regrade<'j>(&mut self, priorities: &Priorities<'_>, job: impl Fn(JobId) -> Option<Cow<'j, Job>>) {
        let ageing = priorities.ageing();
        let mut groups = std::mem::take(&mut self.groups);
        for head in self.heads.values_mut() {
            let Some(mut group) = groups.remove(head) else { continue };
            group.regrade(priorities, |entry| job(entry.id).map_or(entry, |job| Entry::of(&job, &ageing)));
            *head = group.head().unwrap_or(*head);
            self.groups.insert(*head, group);
        }
    }
}
