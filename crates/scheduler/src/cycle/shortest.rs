//! Of the jobs that can pass one that waits, starts those that are likely to be shortest first, which lowers the mean
//! wait.
//!
//! A job is likely to run as long as its owner's usually do, or for its time limit if that is less. So within a lane the
//! order is that of the time limits, and only the lanes need merging.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use model::{Backfill, Job, Size, Time, TimeLimit};

use super::Cycle;
use crate::placement::{Blocked, Search};
use crate::priority::Class;
use crate::queue::{Branch, Group, Lane, Owner, Place, Skip, TooLarge, Walk};
use crate::state::Queued;

/// The order in which jobs are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    class: Reverse<Class>,
    likely_seconds: u64,
    time_limit: TimeLimit,
    place: Place,
}

/// The jobs of one group that may pass on the same terms.
struct Passers<'a> {
    group: &'a Group,
    /// By when they are expected to have ended, if they may pass on the strength of that.
    gone_by: Option<Time>,
    too_large: TooLarge,
    has_any_left: bool,
    held_owners: BTreeSet<&'a Owner>,
}

/// Where one lane has got to.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    /// The number of its `Passers`.
    passers: usize,
    lane: &'a Lane,
    lane_head: Place,
    usual_seconds: u64,
    time_limit: TimeLimit,
    next: Next<'a>,
}

#[derive(Clone, Copy)]
enum Next<'a> {
    /// The first line with the cursor's time limit. Few lanes get their turn, so it is looked for only then.
    Unread,
    /// The first job of a line. Other lines follow.
    Line(Branch<'a>),
    /// A later job of a line. Only the rest of that follows.
    Follower(Branch<'a>),
}

#[derive(Default)]
struct Contest<'a> {
    passers: Vec<Passers<'a>>,
    cursors: Vec<Cursor<'a>>,
    /// Each with the number of its cursor.
    turns: BinaryHeap<Reverse<(Turn, usize)>>,
}

impl<'a> Contest<'a> {
    fn enter(&mut self, cursor: Cursor<'a>) {
        let place = match cursor.next {
            Next::Unread => cursor.lane_head,
            Next::Line(branch) | Next::Follower(branch) => branch.place,
        };
        let time_limit = cursor.time_limit;
        let likely_seconds = cursor.usual_seconds.min(time_limit.seconds().unwrap_or(u64::MAX));
        let turn = Turn { class: Reverse(place.class()), likely_seconds, time_limit, place };
        self.turns.push(Reverse((turn, self.cursors.len())));
        self.cursors.push(cursor);
    }

    /// Enters the lane's next line after that one which is not known to be too large.
    fn enter_line_after(&mut self, cursor: Cursor<'a>, after: Option<Branch<'a>>) {
        let Passers { group, too_large, .. } = &self.passers[cursor.passers];
        let is_wanted = |size: Size| !too_large.contains(size);
        if let Some(branch) = group.line_with_limit(cursor.lane, cursor.time_limit, after, is_wanted) {
            self.enter(Cursor { next: Next::Line(branch), ..cursor });
        } else if let Some(time_limit) = cursor.lane.next_time_limit(Some(cursor.time_limit), too_large) {
            self.enter(Cursor { time_limit, next: Next::Unread, ..cursor });
        }
    }

    fn next(&mut self) -> Option<Cursor<'a>> {
        while self.passers.iter().any(|passers| passers.has_any_left) {
            let Reverse((_, number)) = self.turns.pop()?;
            let cursor = self.cursors[number];
            let passers = &self.passers[cursor.passers];
            if passers.has_any_left && !passers.held_owners.contains(&cursor.lane.key.owner) {
                return Some(cursor);
            }
        }
        None
    }
}

impl<'a> Cycle<'a> {
    pub(super) fn goes_by_length(&self) -> bool {
        matches!(self.state.policy.backfill, Backfill::Shortest | Backfill::Estimates) && self.free.is_for_now()
    }

    pub(super) fn passes_by_length(&self, job: &Job) -> bool {
        self.goes_by_length() && self.promises.is_behind(&job.spec.resources)
    }

    /// Whether the rest of the walk could only find jobs that pass by length, and make no promise.
    pub(super) fn only_passers_are_left(&self, walk: &Walk<'a>) -> bool {
        let only_passes =
            |group: &Group| group.key.resources.licenses.is_empty() && self.promises.is_behind(&group.key.resources);
        self.claims.is_empty() && !self.state.has_components() && walk.groups_left().all(only_passes)
    }

    /// If the job could pass the one that it waits behind, so could others, and the shortest go first.
    pub(super) fn place_after_shorter(&mut self, queued: &Queued<'a>, search: &Search<'_>) -> Result<(), Blocked<'a>> {
        if self.tasks_left(queued.job) == 0 {
            return Ok(());
        }
        if let Err(blocked) = self.find(search, Some(queued.job)) {
            self.depth += 1;
            return Err(blocked);
        }
        self.backfill_shortest_first(Some(queued.branch.place.class()));
        self.place_tasks(queued.job, search)
    }

    /// Starts what fits of the jobs that are behind a promise, and of at least that class.
    pub(super) fn backfill_shortest_first(&mut self, lowest: Option<Class>) {
        let mut contest = Contest::default();
        for group in self.state.queue.groups() {
            if self.promises.is_behind(&group.key.resources) && !self.is_too_wide(&group.key) {
                self.enter_group(&mut contest, group, lowest);
            }
        }
        while !self.is_over()
            && let Some(cursor) = contest.next()
        {
            let (Next::Line(branch) | Next::Follower(branch)) = cursor.next else {
                contest.enter_line_after(cursor, None);
                continue;
            };
            let passers = &mut contest.passers[cursor.passers];
            let is_too_large = passers.too_large.contains(branch.size);
            let skip = if is_too_large { Skip::Line } else { self.try_out_of_turn(branch, passers.gone_by) };
            match skip {
                Skip::Nothing | Skip::Line => {}
                Skip::Lane => continue,
                Skip::Owner => _ = passers.held_owners.insert(&cursor.lane.key.owner),
                Skip::From(size) => self.rule_out(passers, size),
                Skip::Group => passers.has_any_left = false,
            }
            if let Some(follower) = branch.next_in_line().filter(|_| skip == Skip::Nothing) {
                contest.enter(Cursor { next: Next::Follower(follower), ..cursor });
            }
            if let Next::Line(_) = cursor.next {
                contest.enter_line_after(cursor, Some(branch));
            }
        }
    }

    fn enter_group(&mut self, contest: &mut Contest<'a>, group: &'a Group, lowest: Option<Class>) {
        let by_limit = self.passers(group, None);
        // Looking for room has worked out the promises, if there is any room at all.
        let gone_by = self.promises.expected_wait_ends(&group.key.resources).filter(|time| *time > self.now);
        let by_estimate = gone_by.map(|time| self.passers(group, Some(time)));
        let window = gone_by.map(|time| time.since(self.now).as_secs());
        let first = contest.passers.len();
        contest.passers.push(by_limit);
        contest.passers.extend(by_estimate);
        if !contest.passers[first..].iter().any(|passers| passers.has_any_left) {
            return contest.passers.truncate(first);
        }
        for (lane_head, lane) in group.lanes().take_while(|(head, _)| Some(head.class()) >= lowest) {
            let usual_seconds = self.state.usual_seconds(lane.key.owner.payer.uid);
            let passers = first + usize::from(window.is_some_and(|window| usual_seconds <= window));
            let Passers { too_large, has_any_left, .. } = &contest.passers[passers];
            if *has_any_left && let Some(time_limit) = lane.next_time_limit(None, too_large) {
                contest.enter(Cursor { passers, lane, lane_head, usual_seconds, time_limit, next: Next::Unread });
            }
        }
    }

    /// With sizes ruled out until one has room, which spares a look at every lane of a group that has none.
    fn passers(&mut self, group: &'a Group, gone_by: Option<Time>) -> Passers<'a> {
        let too_large = TooLarge::default();
        let mut passers = Passers { group, gone_by, too_large, has_any_left: true, held_owners: BTreeSet::new() };
        while let Some(size) = group.sizes.shortest_besides(&passers.too_large)
            && !self.has_room(&group.key, size, gone_by)
        {
            self.rule_out(&mut passers, size);
        }
        passers
    }

    /// For a size that has no room.
    fn rule_out(&mut self, passers: &mut Passers<'a>, size: Size) {
        let Passers { group, gone_by, .. } = *passers;
        passers.too_large.add(group.sizes.least_that_fails(size, |size| !self.has_room(&group.key, size, gone_by)));
        passers.has_any_left = group.sizes.shortest_besides(&passers.too_large).is_some();
    }

    fn try_out_of_turn(&mut self, branch: Branch<'a>, gone_by: Option<Time>) -> Skip {
        let Some(queued) = self.state.queued(branch) else { return Skip::Line };
        if let Some(skip) = self.out_of_turn(queued.job) {
            return skip;
        }
        // A component starts only in its turn.
        if queued.job.spec.component.is_some() {
            return Skip::Nothing;
        }
        let search = self.fitted(Search::of_job(self.state, queued.job)).gone_by(gone_by);
        let Err(blocked) = self.place_tasks(queued.job, &search) else { return Skip::Nothing };
        if !self.may_have_room(&search, blocked) {
            Skip::From(branch.size)
        } else if search.minds_neighbours() && self.is_lane_shut_out(&queued, gone_by) {
            Skip::Lane
        } else {
            self.held_by_a_limit(&queued).unwrap_or(Skip::Line)
        }
    }
}
