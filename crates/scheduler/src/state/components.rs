//! The components of heterogeneous jobs, and what the fate of one means for the others.

use model::{Ending, Hold, Job, JobContext, JobId, JobIdentity, JobKind, JobState, LogRecord, Time};

use super::State;
use crate::index::toggle;

/// What some components of a job must do to keep in step with another.
pub enum Consequence<'a> {
    /// End as that one has.
    End { cause: &'a Job, ending: &'a Ending, jobs: Vec<&'a Job> },
    /// Go back to the queue, as that one does.
    Requeue { cause: &'a Job, jobs: Vec<&'a Job> },
}

/// It waits in the queue, or will once its nodes are clear.
fn is_for_the_queue(job: &Job) -> bool {
    job.is_pending() || job.ending().is_some_and(|ending| ending.requeue.is_some())
}

fn final_ending(job: &Job) -> Option<&Ending> {
    job.ending().filter(|ending| ending.requeue.is_none())
}

/// Whether the whole job ends with this component. One that is cancelled or runs out of time alone leaves the others.
fn ends_all(job: &Job, ending: &Ending) -> bool {
    if job.run().is_none() || matches!(ending.state, JobState::NodeFail | JobState::Preempted) {
        return true;
    }
    // srun's tasks end in any order, and it is for srun to stop the rest if it was asked to.
    let is_tasks_doing = ending.is_own_exit() || ending.state == JobState::OutOfMemory;
    !(job.is_follower() || job.spec.options.kind == JobKind::Run && is_tasks_doing)
}

/// From when nothing more is to happen to it.
pub(super) fn retired_since(job: &Job) -> Option<Time> {
    (job.is_over() && !job.owes_log(LogRecord::End)).then(|| job.ended().max(job.cleared()).unwrap_or_default())
}

impl State {
    /// Those of that job which are in memory, in order. There are none unless it is heterogeneous.
    pub fn components(&self, leader: JobId) -> impl Iterator<Item = &Job> {
        let ids = self.component_ids.range((leader, JobId(0))..=(leader, JobId(u64::MAX)));
        ids.filter_map(|(_, id)| self.job(*id))
    }

    pub(crate) fn has_components(&self) -> bool {
        !self.component_ids.is_empty()
    }

    /// With its fellow components, if it has any.
    pub fn context_of(&self, job: &Job) -> JobContext {
        JobContext { components: self.components(job.leader()).map(Job::context).collect(), ..job.context() }
    }

    /// The first component of its job that something other than a lack of room holds back.
    pub(crate) fn unready_component(&self, job: &Job) -> Option<&Job> {
        let is_ready = |each: &Job| each.is_pending() && each.hold == Hold::None && each.eligible.is_some();
        self.components(job.leader()).find(|each| !is_ready(each))
    }

    /// The components number their steps together, so that a step which spans them has one number.
    pub(crate) fn next_step_of(&self, job: &Job) -> u32 {
        self.components(job.leader()).map(Job::next_step).max().unwrap_or(job.next_step())
    }

    pub(crate) fn consequence(&self, leader: JobId) -> Option<Consequence<'_>> {
        let all: Vec<&Job> = self.components(leader).collect();
        let fatal = all.iter().find_map(|job| Some((*job, final_ending(job).filter(|ending| ends_all(job, ending))?)));
        if let Some((cause, ending)) = fatal {
            let jobs: Vec<&Job> = all.iter().copied().filter(|job| final_ending(job).is_none()).collect();
            return (!jobs.is_empty()).then_some(Consequence::End { cause, ending, jobs });
        }
        // All start at once, so one that is for the queue while another is not has been requeued.
        let (queued, jobs): (Vec<&Job>, Vec<&Job>) = all.iter().partition(|job| is_for_the_queue(job));
        (!jobs.is_empty()).then_some(Consequence::Requeue { cause: queued.first()?, jobs })
    }

    /// The component at whose turn in the queue the whole job is tried.
    pub(crate) fn last_in_line<'a>(&'a self, job: &'a Job) -> &'a Job {
        self.components(job.leader()).max_by_key(|each| self.place_of(each)).unwrap_or(job)
    }

    pub(super) fn review_components(&mut self, leader: JobId) {
        let is_out_of_step = self.consequence(leader).is_some();
        toggle(&mut self.out_of_step, leader, is_out_of_step);
        // A requeue needs them all, so they leave memory together.
        let times: Option<Vec<Time>> = self.components(leader).map(retired_since).collect();
        if let Some(before) = self.retired_together.remove(&leader) {
            self.retired.remove(&(before, leader));
        }
        if let Some(since) = times.and_then(|times| times.into_iter().max()) {
            self.retired_together.insert(leader, since);
            self.retired.insert((since, leader));
        }
    }
}
