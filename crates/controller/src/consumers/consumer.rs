//! The interface between the commit loop and whatever follows from its facts.

use std::sync::Arc;
use std::time::Duration;

use model::{Event, Fact, Job, JobChange, JobFact};
use scheduler::{Command, State};

use crate::clock::Now;
use crate::compute_links::ComputeLinks;
use crate::settings::Settings;

/// What a consumer may read.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub state: &'a State,
    /// Of the journal's last commit.
    pub position: u64,
    /// While the journal cannot be written, every command is refused.
    pub is_writable: bool,
    pub now: Now,
}

impl<'a> View<'a> {
    /// The job that the fact changed, and how.
    pub fn job_change<'f>(self, fact: &'f Fact) -> Option<(&'a Job, &'f JobChange)> {
        let Event::Job(JobFact { id, change }) = &fact.event else { return None };
        Some((self.state.job(*id)?, change))
    }

    /// So many nodes are silent that the controller may be the one that is cut off, and times nobody out.
    pub fn may_be_cut_off(self) -> bool {
        self.state.doubts_until().is_some_and(|until| until > self.now.wall)
    }
}

/// In each turn of the commit loop: `observe` for each fact, `commands`, the commit, and then `act` or `discard`.
pub trait Consumer {
    /// Finds in the state what is still to do: when a term begins, and when the journal can be written again.
    fn recover(&mut self, _view: View<'_>) {}

    /// After `recover`, for every job that is not plain, and for some that are.
    fn recover_job(&mut self, _job: &Job, _view: View<'_>) {}

    /// New settings have been committed. It acts next.
    fn reconfigure(&mut self, _settings: &Arc<Settings>, _view: View<'_>) {}

    /// Notes what a fact calls for, from the state just after it. The fact is not committed yet.
    fn observe(&mut self, _fact: &Fact, _view: View<'_>) {}

    /// What is to be decided in the coming commit. It is asked before and after the scheduler's turn.
    fn commands(&mut self, _view: View<'_>, _links: &ComputeLinks) -> Vec<Command> {
        Vec::new()
    }

    /// Every fact that it has observed is committed. It is called in every turn, so time-outs may be handled here too.
    fn act(&mut self, _view: View<'_>, _links: &mut ComputeLinks) {}

    /// The commit has failed, so the facts that it has observed since it last acted did not happen.
    fn discard(&mut self) {}

    /// How long it needs no turn, unless something arrives.
    fn idle_time(&self, _now: Now) -> Duration {
        Duration::MAX
    }
}
