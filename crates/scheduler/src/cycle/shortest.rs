//! Of the jobs that can pass one that waits, starts those that are likely to be shortest first. That lowers the mean
//! wait, and cannot lengthen that of the job which is passed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use model::{Backfill, Job};

use super::Cycle;
use crate::placement::Search;
use crate::priority::Class;
use crate::queue::{Place, Size};

/// The first job of a line that has not been tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Contender {
    likely_seconds: u64,
    place: Place,
    size: Size,
    /// Numbers for its group and for its owner's part of that.
    group: usize,
    owner: usize,
}

impl Cycle<'_> {
    /// Whether the job would start out of turn, at a site where the shortest such job goes first.
    pub(super) fn would_pass_another(&mut self, job: &Job) -> bool {
        self.state.policy.backfill == Backfill::Shortest
            && self.free.is_for_now()
            && self.promises.is_behind(&job.spec.resources)
            && self.tasks_left(job) > 0
            && self.out_of_turn(job).is_none()
            && self.find(&Search::new(self.state, &job.spec), Some(job)).is_ok()
    }

    /// Starts what fits of the jobs of that class which are behind a promise.
    pub(super) fn backfill_shortest_first(&mut self, class: Class) {
        let mut contenders = self.contenders(class);
        // For each group, the last size for which there was no room.
        let mut too_large = BTreeMap::<usize, Size>::new();
        let mut stopped_owners = BTreeSet::new();
        while let Some(Reverse(contender)) = contenders.pop() {
            let is_too_large = too_large.get(&contender.group).is_some_and(|size| contender.size.is_at_least(*size));
            if is_too_large || stopped_owners.contains(&(contender.group, contender.owner)) {
                continue;
            }
            if self.is_over() {
                return;
            }
            let Some(queued) = self.state.queued(contender.place) else { continue };
            if self.out_of_turn(queued.job).is_some() {
                stopped_owners.insert((contender.group, contender.owner));
                continue;
            }
            let search = self.fitted(Search::new(self.state, &queued.job.spec));
            match self.place_tasks(queued.job, &search) {
                Ok(()) => {
                    if let Some(place) = queued.branch.next_in_line() {
                        contenders.push(Reverse(Contender { place, ..contender }));
                    }
                }
                Err(blocked) if !self.may_have_room(&search, blocked) => {
                    let smallest = queued.branch.group.sizes.smallest().unwrap_or(contender.size);
                    let size = if self.has_room(queued.branch.key, smallest) { contender.size } else { smallest };
                    too_large.insert(contender.group, size);
                }
                Err(_) if self.is_owner_at_a_limit(&queued) => {
                    stopped_owners.insert((contender.group, contender.owner));
                }
                Err(_) => {}
            }
        }
    }

    fn contenders(&mut self, class: Class) -> BinaryHeap<Reverse<Contender>> {
        let state = self.state;
        let mut contenders = Vec::new();
        for (group_number, (key, group)) in state.queue.groups().enumerate() {
            let Some(smallest) = group.sizes.smallest() else { continue };
            if !self.promises.is_behind(&key.resources) || !self.has_room(key, smallest) {
                continue;
            }
            for (owner_number, (owner_key, owner)) in group.owners.iter().enumerate() {
                let usual_seconds = state.usual_seconds(owner_key.payer.uid);
                for (&place, &size) in owner.heads.iter().filter(|(place, _)| place.class() == class) {
                    let likely_seconds = usual_seconds.min(size.time_limit.seconds().unwrap_or(u64::MAX));
                    let contender = Contender { likely_seconds, place, size, group: group_number, owner: owner_number };
                    contenders.push(Reverse(contender));
                }
            }
        }
        contenders.into()
    }
}
