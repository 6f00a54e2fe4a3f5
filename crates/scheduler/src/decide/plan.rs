//! Starts the next job: in order of priority, or out of turn where that cannot delay the first job that waits.
//!
//! This is EASY backfill. The first job that does not fit is promised the earliest start that the running jobs' time
//! limits allow. A later job starts only if it ends by then, or uses nothing that the first will need.

use model::job_fact::Change;
use model::{Job, JobKind, Run, Step, StepId, StepSpec, Time, TimeLimit};

use super::Draft;
use crate::State;
use crate::outlook::{Overlay, Placement, Reservation, Search};

/// The most lines of the queue that one decision looks at.
const DEPTH: usize = 1000;

/// The jobs ahead that did not fit, and the promise to the first of them, which is worked out only when it matters.
pub(super) struct Turn<'a> {
    state: &'a State,
    now: Time,
    first: Option<Search<'a>>,
    promise: Option<Option<Reservation<'a>>>,
}

impl<'a> Turn<'a> {
    pub fn new(state: &'a State, now: Time) -> Self {
        Self { state, now, first: None, promise: None }
    }

    /// Jobs must be offered in order of priority.
    pub fn offer(&mut self, job: &'a Job) -> Option<Placement> {
        let search = Search::new(self.state, &job.spec.resources);
        if search.missing_license().is_some() {
            return None;
        }
        let Some(placement) = search.now(&Overlay::new()) else {
            if self.first.is_none() && search.is_possible() {
                self.first = Some(search);
            }
            return None;
        };
        let Some(first) = &self.first else { return Some(placement) };
        let end = job.time_limit().after(self.now);
        match self.promise.get_or_insert_with(|| first.reserve(self.now)) {
            Some(promise) if end > promise.at || end == Time::NEVER => search.now(&promise.spare),
            _ => Some(placement),
        }
    }
}

impl Draft<'_> {
    pub(super) fn plan(&mut self) {
        let state = self.state;
        if state.hosts.open().next().is_none() {
            return;
        }
        let mut turn = Turn::new(state, self.now);
        let heads = state.queue.heads().take(DEPTH).filter_map(|place| state.job(place.id));
        let found = heads.inspect(|_| self.decision.depth += 1).find_map(|job| Some((job, turn.offer(job)?)));
        self.decision.backfilling = turn.first.is_some();
        if let Some((job, placement)) = found {
            self.start(job, placement, turn.first.is_some());
        }
    }

    pub(super) fn start(&mut self, job: &Job, Placement { partition, shares }: Placement, backfilled: bool) {
        let now = self.now;
        let mut course = self.course(job);
        if let Some(task) = job.array.as_ref().and_then(|part| part.tasks.first()) {
            course.narrow(model::IndexSet::single(task));
        }
        if let Some(deadline) = job.spec.deadline.filter(|_| job.time_limit() == TimeLimit::UNLIMITED) {
            let left = TimeLimit::from_seconds(deadline.since(now).as_secs().max(1));
            course.amend(|amendment| amendment.spec.resources.time_limit = Some(left));
        }
        let batch_share = shares.first().filter(|_| job.spec.kind == JobKind::Batch).cloned();
        let holding = shares.iter().map(|share| share.node.clone()).collect();
        course.record(Change::Started(Run { started: now, partition, shares, holding, backfilled }));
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
