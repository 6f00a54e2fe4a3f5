//! The jobs that ask for the same but for their size.

use std::collections::BTreeMap;

use model::{JobSpec, Resources, Size, TimeLimit};

use super::Place;
use super::lane::{Entry, Lane, LaneKey, Owner};
use super::size::Sizes;
use crate::priority::{Adjustment, Ageing, Priorities, Ranking};

/// All that decides where a job fits, but for its size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    /// At [`Size::ANY`].
    pub resources: Resources,
    pub qos: String,
}

impl GroupKey {
    pub fn of(spec: &JobSpec) -> Self {
        Self { resources: Size::ANY.applied_to(&spec.resources), qos: spec.qos.clone() }
    }

    /// What a job of this group and that size asks for.
    pub fn request(&self, size: Size) -> Resources {
        size.applied_to(&self.resources)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub key: GroupKey,
    pub sizes: Sizes,
    ranking: Ranking,
    ageing: Ageing,
    /// By their first jobs.
    pub(super) lanes: BTreeMap<Place, Box<Lane>>,
    /// The first job of each lane.
    heads: BTreeMap<LaneKey, Place>,
}

/// One job, with the parts of the queue that hold it.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    pub group: &'a Group,
    pub lane: &'a Lane,
    pub size: Size,
    pub place: Place,
    entry: Entry,
}

impl<'a> Branch<'a> {
    pub fn next_in_line(&self) -> Option<Self> {
        Some(self.group.branch(self.lane, (self.lane.next_in_line(self.entry, self.size)?, self.size)))
    }

    /// For the first job of a line: that of the next whose size is wanted. If one size is, every smaller one must be.
    pub(super) fn next_line(&self, is_wanted: impl Fn(Size) -> bool + Copy) -> Option<Self> {
        let head = self.lane.heads_after(Some((self.entry, self.size)), is_wanted).next()?;
        Some(self.group.branch(self.lane, head))
    }
}

impl Group {
    pub(super) fn new(key: GroupKey, priorities: &Priorities<'_>) -> Self {
        Self {
            ranking: priorities.ranking(&key.resources),
            ageing: priorities.ageing(),
            key,
            sizes: Sizes::default(),
            lanes: BTreeMap::new(),
            heads: BTreeMap::new(),
        }
    }

    pub(super) fn head(&self) -> Option<Place> {
        self.lanes.keys().next().copied()
    }

    /// In order, each with the place of its first job.
    pub fn lanes(&self) -> impl Iterator<Item = (Place, &Lane)> {
        self.lanes.iter().map(|(place, lane)| (*place, &**lane))
    }

    /// Whether all of its jobs are alike, and one owner's.
    pub fn is_one_line(&self) -> bool {
        self.lanes.len() == 1 && self.sizes.smallest() == self.sizes.largest()
    }

    fn branch<'a>(&'a self, lane: &'a Lane, (entry, size): (Entry, Size)) -> Branch<'a> {
        Branch { group: self, lane, size, entry, place: Place::new(entry, &lane.grade, &self.ageing) }
    }

    pub(super) fn first_of<'a>(&'a self, lane: &'a Lane) -> Option<Branch<'a>> {
        Some(self.branch(lane, lane.first()?))
    }

    /// The first job of the lane's next line that has this time limit and is wanted, as for [`Branch::next_line`].
    pub fn line_with_limit<'a>(
        &'a self,
        lane: &'a Lane,
        time_limit: TimeLimit,
        after: Option<Branch<'a>>,
        is_wanted: impl Fn(Size) -> bool + Copy,
    ) -> Option<Branch<'a>> {
        let after = after.map(|branch| (branch.entry, branch.size));
        let mut heads = lane.heads_after(after, |size| size.time_limit <= time_limit && is_wanted(size));
        Some(self.branch(lane, heads.find(|(_, size)| size.time_limit == time_limit)?))
    }

    pub(super) fn toggle(
        &mut self,
        (owner, adjustment): (Owner, Adjustment),
        (size, entry): (Size, Entry),
        present: bool,
        priorities: &Priorities<'_>,
    ) {
        let mut lane = self.take_lane(LaneKey { owner, adjustment, ranked_as: self.ranking.of(size) }, priorities);
        if lane.toggle(size, entry, present) {
            self.sizes.count(size, present);
        }
        self.put_lane(lane);
    }

    pub(super) fn extend(
        &mut self,
        (owner, adjustment): (Owner, Adjustment),
        jobs: Vec<(Size, Entry)>,
        priorities: &Priorities<'_>,
    ) {
        let mut by_rank = BTreeMap::<Size, Vec<(Size, Entry)>>::new();
        for job in jobs {
            by_rank.entry(self.ranking.of(job.0)).or_default().push(job);
        }
        for (ranked_as, jobs) in by_rank {
            let mut lane = self.take_lane(LaneKey { owner: owner.clone(), adjustment, ranked_as }, priorities);
            for size in lane.extend(jobs) {
                self.sizes.count(size, true);
            }
            self.put_lane(lane);
        }
    }

    fn take_lane(&mut self, key: LaneKey, priorities: &Priorities<'_>) -> Box<Lane> {
        self.heads.get(&key).and_then(|head| self.lanes.remove(head)).unwrap_or_else(|| {
            let grade = priorities.grade(&self.key.request(key.ranked_as), &key.owner.payer, key.adjustment);
            Box::new(Lane::new(key, grade))
        })
    }

    fn put_lane(&mut self, lane: Box<Lane>) {
        let Some((entry, _)) = lane.first() else {
            self.heads.remove(&lane.key);
            return;
        };
        let head = Place::new(entry, &lane.grade, &self.ageing);
        match self.heads.get_mut(&lane.key) {
            Some(known) => *known = head,
            None => _ = self.heads.insert(lane.key.clone(), head),
        }
        self.lanes.insert(head, lane);
    }

    /// `renew` gives a job's entry, where age has begun or ceased to count.
    pub(super) fn regrade(&mut self, priorities: &Priorities<'_>, renew: impl Fn(Entry) -> Entry) {
        let ageing = priorities.ageing();
        let is_reordered = (ageing.weight == 0) != (self.ageing.weight == 0);
        let lanes = std::mem::take(&mut self.lanes).into_values();
        if is_reordered || self.ranking != priorities.ranking(&self.key.resources) {
            *self = Self::new(self.key.clone(), priorities);
            for lane in lanes {
                let jobs = lane.jobs().map(|(size, entry)| (size, if is_reordered { renew(entry) } else { entry }));
                self.extend((lane.key.owner.clone(), lane.key.adjustment), jobs.collect(), priorities);
            }
            return;
        }
        self.ageing = ageing;
        for mut lane in lanes {
            let LaneKey { owner, adjustment, ranked_as } = &lane.key;
            lane.grade = priorities.grade(&self.key.request(*ranked_as), &owner.payer, *adjustment);
            self.put_lane(lane);
        }
    }
}
