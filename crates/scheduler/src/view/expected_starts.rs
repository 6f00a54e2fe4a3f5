//! When the jobs near the head of the queue will start if every job runs to its time limit: the scheduler itself, run
//! ahead on a copy that has only those jobs and the running ones.

use std::collections::{BTreeMap, BTreeSet};

use model::{Backfill, Ending, Event, Fact, Job, JobChange, JobFact, JobId, JobIdentity, JobState, Power, Time};

use crate::decide::{Command, decide};
use crate::queue::Skip;
use crate::state::{State, apply};

/// How many waiting jobs are copied.
const JOBS: usize = 200;
/// How many jobs and nodes may be looked at in all, as others wait for the controller meanwhile.
const EFFORT: u64 = 400_000;

pub struct ExpectedStarts {
    copy: State,
    now: Time,
    effort: u64,
    /// The array's record that each new one came from.
    origins: BTreeMap<JobId, JobId>,
    starts: BTreeMap<JobId, (Time, Vec<String>)>,
}

impl ExpectedStarts {
    /// None where no running job has a time limit and no reservation ends, as nothing can be foretold then.
    pub fn new(state: &State, now: Time) -> Option<Self> {
        let has_an_end = state.active_jobs().any(|job| state.expected_end(job, now) != Time::NEVER);
        if !has_an_end && state.reservations.is_empty() {
            return None;
        }
        let waiting = state.queued_jobs(Skip::Nothing).take(JOBS);
        let mut jobs: Vec<Job> = waiting.chain(state.active_jobs()).cloned().collect();
        for job in jobs.iter_mut().filter(|job| job.dependency().is_some()) {
            // An empty dependency holds nothing back, and this leaves the description shared.
            job.paired_dependency = Some(model::Dependency::default());
        }
        let mut head = state.head();
        let families: BTreeSet<JobId> = jobs.iter().map(Job::family).collect();
        head.arrays.retain(|array| families.contains(&array.id));
        head.policy.priority.period_seconds = 0;
        if head.policy.backfill == Backfill::Estimates {
            head.policy.backfill = Backfill::Shortest;
        }
        head.policy.power = Default::default();
        head.policy.node_timeout_seconds = u32::MAX;
        for node in head.nodes.iter_mut().filter(|node| node.will_take_work()) {
            node.power = Power::default();
            node.lost = None;
        }
        let copy = State::restore(head, jobs, None);
        Some(Self { copy, now, effort: 0, origins: BTreeMap::new(), starts: BTreeMap::new() })
    }

    /// Runs only as far ahead as it must.
    pub fn start(&mut self, id: JobId) -> Option<&(Time, Vec<String>)> {
        while !self.starts.contains_key(&id) && self.copy.job(id).is_some_and(Job::is_pending) && self.effort < EFFORT {
            if self.step().is_none() {
                self.effort = EFFORT;
            }
        }
        self.starts.get(&id)
    }

    fn step(&mut self) -> Option<()> {
        let decision = decide(&self.copy, Command::Advance, self.now).ok()?;
        self.effort += 100 + decision.depth + 4 * (self.copy.active.len() as u64 + self.copy.hosts.total().nodes);
        let facts = if decision.facts.is_empty() { self.next_ends()? } else { decision.facts };
        for fact in facts {
            match &fact.event {
                Event::Split(split) => {
                    self.origins.insert(split.id, split.from);
                }
                Event::Job(JobFact { id, change: JobChange::Started(run) }) => {
                    let id = self.origins.get(id).unwrap_or(id);
                    self.starts.entry(*id).or_insert_with(|| (self.now, run.holding.to_vec()));
                }
                _ => {}
            }
            apply(&mut self.copy, &fact);
        }
        Some(())
    }

    /// Moves the clock to the next thing that happens, and ends the jobs that are gone by then.
    fn next_ends(&mut self) -> Option<Vec<Fact>> {
        let copy = &self.copy;
        let before = self.now;
        let bounds = copy.reservations().flat_map(|each| [each.start, each.end]).filter(|time| *time > before);
        let at = copy
            .active_jobs()
            .map(|job| copy.expected_end(job, before))
            .chain(bounds)
            .min()
            .filter(|at| *at != Time::NEVER)?;
        self.now = at;
        let changes = |job: &Job| {
            let ended = JobChange::Ended(Ending { state: JobState::Timeout, at, ..Ending::default() });
            let id = job.id;
            let cleared = job.holding().to_vec().into_iter().map(JobChange::Cleared);
            std::iter::once(ended).chain(cleared).map(move |change| JobFact { id, change })
        };
        let gone = copy.active_jobs().filter(|job| copy.expected_end(job, before) <= at);
        Some(gone.flat_map(changes).map(|fact| Fact { at, event: Event::Job(fact) }).collect())
    }
}
