//! Which jobs a cycle need not try, once one like them has not been placed.
//!
//! A cycle only ever takes from what is free and adds to what is promised. More time or memory never makes a job easier
//! to place, or keeps it within a maximum. So what holds for a small request holds for all larger ones of its group.

use model::{Size, Time};

use super::Cycle;
use crate::layout::Shape;
use crate::placement::{Asker, Blocked, Search, held_by_limits};
use crate::queue::{Branch, GroupKey, Skip};
use crate::state::Queued;

impl<'a> Cycle<'a> {
    /// Whether the group's jobs need more CPUs than are free in all, and none of them can be owed a promise.
    pub(super) fn is_too_wide(&self, key: &GroupKey) -> bool {
        let count_free = || self.free.hosts().map(|host| self.free.inventory(host).free.cpus.len()).sum();
        self.free.is_for_now()
            && key.resources.licenses.is_empty()
            // A job that names its nodes is tried for less than the count costs.
            && key.resources.required_nodes.is_empty()
            && self.promises.is_behind(&key.resources)
            && !self.may_share_cpus(key)
            && Shape::of_job(&key.resources).least_cpus() > *self.free_cpus.get_or_init(count_free)
    }

    fn may_share_cpus(&self, key: &GroupKey) -> bool {
        let mut partitions = key.resources.partitions.iter().filter_map(|name| self.state.policy.partition(name));
        self.may_oversubscribe && partitions.any(|partition| partition.jobs_per_cpu(&key.resources) > 1)
    }

    pub(super) fn skip_after(&mut self, queued: &Queued<'a>, search: &Search<'_>, blocked: Blocked<'_>) -> Skip {
        let branch = &queued.branch;
        if branch.group.is_one_line() {
            return Skip::Line;
        }
        if !self.may_have_room(search, blocked) && !self.may_be_promised(branch, branch.size) {
            let key = &branch.group.key;
            let gets_nothing = |size| !(self.may_be_promised(branch, size) || self.has_room(key, size, None));
            return Skip::From(branch.group.sizes.least_that_fails(branch.size, gets_nothing));
        }
        if let Some(skip) = self.held_by_a_limit(queued) {
            return skip;
        }
        let is_shut_out = search.minds_neighbours() && self.is_lane_shut_out(queued, None);
        let smallest = || branch.lane.smallest().unwrap_or(branch.size);
        if is_shut_out && !self.may_be_promised(branch, smallest()) { Skip::Lane } else { Skip::Line }
    }

    /// Whether a job that was not placed would have been placed without its limits, with its nodes further apart, or
    /// as another user's.
    pub(super) fn may_have_room(&mut self, search: &Search<'_>, blocked: Blocked<'_>) -> bool {
        if matches!(blocked, Blocked::Apart) {
            return true;
        }
        if search.minds_neighbours() {
            return self.finds_room(&search.clone().asked_by(Asker::Anybody));
        }
        let may_be_its_limits = matches!(blocked, Blocked::Limit(_) | Blocked::Promised) || !self.free.is_for_now();
        self.state.accounting.summary.has_limits && may_be_its_limits && self.finds_room(search)
    }

    /// Whether a job of that group and size could be placed, if no limit held it.
    pub(super) fn has_room(&mut self, key: &GroupKey, size: Size, gone_by: Option<Time>) -> bool {
        let request = key.request(size);
        let search = Search::of_request(self.state, &request, &key.qos).asked_by(Asker::Anybody).narrow();
        self.finds_room(&search.gone_by(gone_by))
    }

    fn finds_room(&mut self, search: &Search<'_>) -> bool {
        matches!(self.find(search, None), Ok(_) | Err(Blocked::Apart))
    }

    /// Whether any job of the group that has at least that size could be owed a promise.
    fn may_be_promised(&self, branch: &Branch<'_>, size: Size) -> bool {
        let key = &branch.group.key;
        let request = key.request(size);
        if !self.promises.is_first_in_line(&Search::of_request(self.state, &request, &key.qos), self.now) {
            return false;
        }
        // None is owed to a job that only a promise to another keeps from starting.
        let largest = key.request(branch.group.sizes.largest().unwrap_or(size));
        let search = Search::of_request(self.state, &largest, &key.qos).narrow();
        self.state.accounting.summary.has_limits || search.minds_neighbours() || self.place(&search, None).is_err()
    }

    /// Whether even the smallest job of this one's lane finds no room beside the jobs of others.
    pub(super) fn is_lane_shut_out(&mut self, queued: &Queued<'a>, gone_by: Option<Time>) -> bool {
        let Branch { group, lane, size, .. } = queued.branch;
        let request = group.key.request(lane.smallest().unwrap_or(size));
        let search = Search::of_request(self.state, &request, &group.key.qos).asked_by(Asker::of(queued.job));
        !self.finds_room(&search.narrow().gone_by(gone_by))
    }

    /// Which of the jobs like this one a limit holds, if that is more than its line.
    pub(super) fn held_by_a_limit(&self, queued: &Queued<'a>) -> Option<Skip> {
        held_by_limits(self.state, &queued.branch, &self.limits(queued.job)?)
    }
}
