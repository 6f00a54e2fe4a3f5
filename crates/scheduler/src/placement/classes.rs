//! The search for a set of nodes that meets a job's needs within all of its limits at once.
//!
//! Nodes that give and cost the same form a class, so only how many to take of each class is in question. A cluster has
//! few classes however many nodes it has, and a choice is dropped as soon as one limit leaves one need out of reach.

/// The problem is a knapsack, so a cluster of many unlike nodes could make it endless. Trying a class counts as one,
/// and laying a job out as [`LAYOUT_EFFORT`] for each node.
const EFFORT: usize = 100_000;
const LAYOUT_EFFORT: usize = 20;

/// Nodes that are alike to the job and to its limits.
pub struct NodeClass {
    pub count: u64,
    /// The most that one of them gives towards each need.
    pub gives: Vec<u64>,
    /// The least that one of them uses of each limit.
    pub costs: Vec<u64>,
}

/// One need and one limit, with the classes that give the most of the first for the least of the second first.
struct Ranking {
    need: usize,
    limit: usize,
    classes: Vec<usize>,
}

/// The nodes that have been chosen so far.
pub struct Selection<'a> {
    classes: &'a [NodeClass],
    rankings: Vec<Ranking>,
    /// Of each class.
    taken: Vec<u64>,
    /// What is still to be found of each need.
    missing: Vec<i128>,
    /// Of each limit.
    left: Vec<i128>,
}

impl<'a> Selection<'a> {
    pub fn new(classes: &'a [NodeClass], missing: Vec<i128>, left: Vec<i128>) -> Self {
        let mut rankings = Vec::new();
        for need in 0..missing.len() {
            for limit in 0..left.len() {
                let mut order = Vec::from_iter((0..classes.len()).filter(|class| classes[*class].gives[need] > 0));
                let product = |cost: usize, gift: usize| {
                    u128::from(classes[cost].costs[limit]) * u128::from(classes[gift].gives[need])
                };
                order.sort_by(|one, other| product(*one, *other).cmp(&product(*other, *one)));
                rankings.push(Ranking { need, limit, classes: order });
            }
        }
        Self { classes, rankings, taken: vec![0; classes.len()], missing, left }
    }

    /// Gives `lay_out` the counts of each set that could do, those with the earliest classes first, until one does.
    pub fn find<T>(mut self, mut lay_out: impl FnMut(&[u64]) -> Option<T>) -> Option<T> {
        // The class of each node that has been taken. They are taken in order, so no set comes twice.
        let mut path = Vec::new();
        let mut next = 0;
        let mut effort = 0;
        while effort < EFFORT {
            effort += 1;
            if next == self.classes.len() || !self.may_be_completed_from(next) {
                let last = path.pop()?;
                self.give_back(last);
                next = last + 1;
            } else if self.may_take(next) {
                self.take(next);
                path.push(next);
                if self.missing.iter().all(|missing| *missing <= 0) {
                    effort += LAYOUT_EFFORT * path.len();
                    if let Some(found) = lay_out(&self.taken) {
                        return Some(found);
                    }
                }
            } else {
                next += 1;
            }
        }
        None
    }

    fn may_take(&self, class: usize) -> bool {
        let NodeClass { count, costs, .. } = &self.classes[class];
        self.taken[class] < *count && costs.iter().zip(&self.left).all(|(cost, left)| i128::from(*cost) <= *left)
    }

    fn take(&mut self, class: usize) {
        self.taken[class] += 1;
        self.shift(class, -1);
    }

    fn give_back(&mut self, class: usize) {
        self.taken[class] -= 1;
        self.shift(class, 1);
    }

    fn shift(&mut self, class: usize, sign: i128) {
        let NodeClass { gives, costs, .. } = &self.classes[class];
        for (rest, amount) in self.missing.iter_mut().zip(gives).chain(self.left.iter_mut().zip(costs)) {
            *rest += sign * i128::from(*amount);
        }
    }

    /// With nodes of that class and later ones.
    fn may_be_completed_from(&self, first: usize) -> bool {
        self.rankings.iter().all(|ranking| self.is_in_reach(ranking, first))
    }

    /// Whether the need could be met within the limit, if a part of a node could be had.
    fn is_in_reach(&self, ranking: &Ranking, first: usize) -> bool {
        let mut missing = self.missing[ranking.need];
        let mut left = self.left[ranking.limit];
        if missing <= 0 {
            return left >= 0;
        }
        for &number in ranking.classes.iter().filter(|number| **number >= first) {
            let class = &self.classes[number];
            let count = i128::from(class.count - self.taken[number]);
            let gives = i128::from(class.gives[ranking.need]);
            let costs = i128::from(class.costs[ranking.limit]);
            if count * gives >= missing {
                return missing.saturating_mul(costs) <= left.saturating_mul(gives);
            }
            missing -= count * gives;
            left -= count * costs;
        }
        false
    }
}
