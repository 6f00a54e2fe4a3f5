//! Starts the next job: in order of priority, or out of turn where that cannot delay the first job that waits.
//!
//! This is EASY backfill. The first job that does not fit is promised the earliest start that the running jobs' time
//! limits allow, and so is the first that waits for other nodes than those. A later job starts only if, for each
//! promise, it ends by then or uses nothing that is promised. Of the jobs that can, the one that is likely to be
//! shortest goes first, which lowers the mean wait and cannot lengthen that of the first.

use std::collections::BTreeSet;

use model::job_fact::Change;
use model::{Backfill, Job, JobKind, QosFlag, Resources, Run, Step, StepId, StepSpec, Time, TimeLimit};

use super::{Answer, Draft};
use crate::limits;
use crate::outlook::{Overlay, Placement, Promise, Search, stands_in_the_way};
use crate::state::{Place, State};

/// One decision looks at this many lines from the head of the queue, and as many from where the last one paused.
pub(super) const DEPTH: usize = 250;
/// The most jobs that are promised a start.
const PROMISES: usize = 16;

/// A job that did not fit.
struct Ahead<'a> {
    job: &'a Job,
    /// It waits for a reservation to start or end, so those behind it do not wait for it.
    is_fenced: bool,
    /// Worked out only when it matters.
    promise: Option<Option<Promise<'a>>>,
}

/// The jobs ahead that did not fit, and the promise to each.
pub(super) struct Turn<'a> {
    state: &'a State,
    now: Time,
    ahead: Vec<Ahead<'a>>,
    /// Requests for which there is no room, whoever makes them.
    misfits: BTreeSet<(&'a Resources, &'a [QosFlag])>,
}

impl<'a> Turn<'a> {
    pub fn new(state: &'a State, now: Time) -> Self {
        Self { state, now, ahead: Vec::new(), misfits: BTreeSet::new() }
    }

    /// Jobs must be offered in order of priority.
    pub fn offer(&mut self, job: &'a Job) -> Option<Placement> {
        let (state, now, search) = (self.state, self.now, Search::new(self.state, &job.spec));
        if search.missing_license().is_some() || self.is_out_of_turn(job) {
            return None;
        }
        let shape = (search.resources, search.flags);
        let free = (!self.misfits.contains(&shape)).then(|| search.now(now, &Overlay::new(), |_| true));
        let Some(placement) = free.flatten() else {
            self.misfits.insert(shape);
            self.wait(job, &search);
            return None;
        };
        let spare = self.spare(job);
        if spare.is_empty() && !state.books.digest.has_limits {
            Some(placement)
        } else {
            limits::place(state, now, job, &spare)
        }
    }

    /// Whether it must wait for a job ahead whatever room there is: for its outputs, or as the site has no backfill.
    pub fn is_out_of_turn(&self, job: &Job) -> bool {
        self.state.stalled_ahead_of(job).is_some()
            || (self.state.policy.backfill == Backfill::Off && self.is_behind(job))
    }

    fn is_behind(&self, job: &Job) -> bool {
        self.ahead.iter().any(|first| !first.is_fenced && stands_in_the_way(first.job, job))
    }

    /// The job to start, of these in order of priority. `depth` counts those that were tried.
    fn choose(&mut self, heads: impl Iterator<Item = Place>, depth: &mut u64) -> Option<(&'a Job, Placement)> {
        let state = self.state;
        let mut jobs = heads.filter_map(|place| Some((place, state.job(place.id)?))).inspect(|_| *depth += 1);
        let (first, mut best) = jobs.find_map(|(place, job)| Some((place, (job, self.offer(job)?))))?;
        if state.policy.backfill == Backfill::Shortest && self.is_behind(best.0) {
            for (_, job) in jobs.take_while(|(place, _)| place.class() == first.class()) {
                // One that waits for other nodes is offered all the same, as it may be owed a promise.
                let is_behind = self.is_behind(job);
                if !is_behind || state.likely_length(job) < state.likely_length(best.0) {
                    best = self.offer(job).filter(|_| is_behind).map_or(best, |placement| (job, placement));
                }
            }
        }
        Some(best)
    }

    /// Promises the job a start, if it is the first that waits for its nodes and for nothing else.
    pub fn wait(&mut self, job: &'a Job, search: &Search<'_>) {
        let (state, now) = (self.state, self.now);
        let is_behind = self.is_behind(job);
        let is_full = self.ahead.len() >= PROMISES;
        if is_behind || is_full || search.flags.contains(&QosFlag::NoReserve) || search.missing_license().is_some() {
            return;
        }
        let is_fenced = !state.bookings.is_empty() && !search.is_possible_at(now);
        let is_second = is_fenced && self.ahead.iter().any(|first| stands_in_the_way(first.job, job));
        if !is_second && search.is_possible() && limits::obstacle(state, now, job).is_none() {
            self.ahead.push(Ahead { job, is_fenced, promise: None });
        }
    }

    /// What is left for the job on the nodes that are promised to others before it would end.
    pub fn spare(&mut self, job: &Job) -> Overlay<'a> {
        let (state, now) = (self.state, self.now);
        let (end, mut spare) = (job.time_limit().after(now), Overlay::new());
        for first in &mut self.ahead {
            let promise = first.promise.get_or_insert_with(|| Search::new(state, &first.job.spec).promise(now));
            let met = promise.iter().filter(|promise| end > promise.at || end == Time::NEVER);
            for (node, room) in met.flat_map(|promise| &promise.spare) {
                spare.entry(node).and_modify(|spare| spare.cap(room)).or_insert_with(|| room.clone());
            }
        }
        spare
    }
}

impl Draft<'_> {
    pub(super) fn plan(&mut self, resume: Option<Place>) {
        let state = self.state;
        if state.hosts.open().next().is_none() {
            return;
        }
        let (mut turn, mut last) = (Turn::new(state, self.now), None);
        let front = state.queue.heads().take(DEPTH).last().max(resume);
        let further = front.into_iter().flat_map(|place| state.queue.heads_after(place).take(DEPTH));
        let heads = state.queue.heads().take(DEPTH).chain(further).inspect(|place| last = Some(*place));
        let found = turn.choose(heads, &mut self.decision.depth);
        self.decision.backfilling = !turn.ahead.is_empty();
        if let Some((job, placement)) = found {
            self.start(job, placement, self.decision.backfilling);
        } else if let Some(last) = last.max(resume).filter(|last| state.queue.heads_after(*last).next().is_some()) {
            self.decision.answer = Answer::Paused(last);
        }
    }

    pub(super) fn start(&mut self, job: &Job, Placement { partition, shares }: Placement, backfilled: bool) {
        let (now, priority, rate) = (self.now, Some(self.state.scale().priority(job)), self.state.known_rate(&shares));
        let mut course = self.course(job);
        if let Some(task) = job.array.as_ref().and_then(|part| part.tasks.first()) {
            course.narrow(model::IndexSet::single(task));
        }
        let deadline = job.spec.deadline.filter(|_| job.time_limit() == TimeLimit::UNLIMITED);
        let until_deadline = deadline.map(|deadline| TimeLimit::from_seconds(deadline.since(now).as_secs().max(1)));
        let batch_share = shares.first().filter(|_| job.spec.kind == JobKind::Batch).cloned();
        let holding = shares.iter().map(|share| share.node.clone()).collect();
        course.record(Change::Started(Run {
            started: now,
            partition,
            shares,
            holding,
            backfilled,
            priority,
            rate,
            until_deadline,
            ..Run::default()
        }));
        if let Some(share) = batch_share {
            course.record(Change::StepStarted(Step {
                id: StepId::BATCH,
                spec: StepSpec { name: "batch".into(), ..StepSpec::default() },
                started: now,
                waiting: vec![share.node.clone()],
                shares: vec![model::Share { tasks: model::IndexSet::single(0), ..share }],
                state: model::JobState::Running,
                ..Step::default()
            }));
        }
    }
}
