//! Keeps the room that a job gains by preemption for that job, wherever it stands in the queue.
//!
//! Preempted jobs end one by one. A job from further down that started in the room of the first would be preempted in
//! its turn, and so on without end.

use std::collections::{BTreeMap, BTreeSet};

use model::Job;

use super::Cycle;
use crate::placement::Holding;
use crate::preemption;
use crate::queue::Place;

/// Where a cycle over what will be free soon has placed the tasks of one record that may preempt.
#[derive(Default)]
pub(super) struct Claim<'a> {
    tasks: u32,
    nodes: BTreeSet<&'a str>,
}

pub(super) type Claims<'a> = BTreeMap<Place, Claim<'a>>;

impl<'a> Cycle<'a> {
    pub(super) fn add_claim(&mut self, job: &Job, holding: &Holding<'a>, tasks: u32) {
        if preemption::may_preempt(self.state, &job.spec.resources, job.spec.qos.as_str()) {
            // A heterogeneous job's components make one claim, where the job has its turn.
            let claimant = self.state.last_in_line(job);
            let claim = self.claims.entry(self.state.place_of(claimant)).or_default();
            claim.tasks = if job.spec.component.is_some() { 1 } else { claim.tasks + tasks };
            claim.nodes.extend(holding.nodes.iter().map(|(host, _)| host.node.name.as_str()));
        }
    }

    pub(super) fn honour_all_claims(&mut self) {
        while let Some((claimant, claim)) = self.claims.pop_first() {
            self.honour(claimant, claim);
        }
    }

    fn honour(&mut self, claimant: Place, claim: Claim<'a>) {
        if self.placed.get(&claimant.id).copied().unwrap_or(0) < claim.tasks {
            self.withheld.extend(claim.nodes);
        }
    }

    /// Withholds the nodes of the claims that are ahead of that place, and that this cycle has not met.
    pub(super) fn honour_claims_before(&mut self, place: Place) {
        while self.free.is_for_now()
            && let Some(first) = self.claims.first_entry()
            && *first.key() < place
        {
            let (claimant, claim) = first.remove_entry();
            self.honour(claimant, claim);
        }
    }
}
