//! Sets of small numbers (array tasks, CPUs, ranks), kept as runs so that a million in a row take twelve bytes.

use std::fmt;

/// `first`, `first + step`, and so on to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Run {
    first: u32,
    last: u32,
    step: u32,
}

impl Run {
    fn new(first: u32, last: u32, step: u32) -> Self {
        let last = last - (last - first) % step;
        Self { first, last, step: if first == last { 1 } else { step } }
    }

    fn len(self) -> u64 {
        u64::from((self.last - self.first) / self.step) + 1
    }

    /// What is left on either side once `index` is taken out, or cut between two members.
    fn around(self, index: u32) -> impl Iterator<Item = Self> {
        let below = (self.first < index).then(|| Self::new(self.first, index - 1, self.step));
        let next = || index - (index - self.first) % self.step + self.step;
        let above = (index < self.last).then(|| Self::new(next(), self.last, self.step));
        below.into_iter().chain(above)
    }
}

#[derive(Clone, Default)]
pub struct IndexSet {
    /// They ascend, and their spans do not overlap.
    runs: Vec<Run>,
    /// Kept, as it is asked for whenever a task of an array starts, and there may be a million runs.
    len: u64,
}

impl IndexSet {
    /// Empty if `last` is below `first`.
    pub fn stepped(first: u32, last: u32, step: u32) -> Self {
        if last < first {
            return Self::default();
        }
        let run = Run::new(first, last, step.max(1));
        Self { runs: vec![run], len: run.len() }
    }

    pub fn single(index: u32) -> Self {
        Self::stepped(index, index, 1)
    }

    /// `count` numbers from `first` on.
    pub fn counted(first: u32, count: u32) -> Self {
        count.checked_sub(1).map_or_else(Self::default, |more| Self::stepped(first, first.saturating_add(more), 1))
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The length of a set of CPUs, devices or ranks, whose limits keep it small.
    pub fn count(&self) -> u32 {
        self.len().try_into().unwrap_or(u32::MAX)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn first(&self) -> Option<u32> {
        self.runs.first().map(|run| run.first)
    }

    pub fn last(&self) -> Option<u32> {
        self.runs.last().map(|run| run.last)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone + '_ {
        self.runs.iter().flat_map(|run| (run.first..=run.last).step_by(run.step as usize))
    }

    /// The distance between neighbours, if it is the same all through.
    pub fn step(&self) -> Option<u32> {
        let inner = self.runs.iter().filter(|run| run.first < run.last).map(|run| run.step);
        let mut gaps = inner.chain(self.runs.windows(2).map(|pair| pair[1].first - pair[0].last));
        let first = gaps.next().unwrap_or(1);
        gaps.all(|gap| gap == first).then_some(first)
    }

    /// The position of the first run that ends at or above `index`.
    fn position(&self, index: u32) -> usize {
        self.runs.partition_point(|run| run.last < index)
    }

    pub fn contains(&self, index: u32) -> bool {
        let run = self.runs.get(self.position(index));
        run.is_some_and(|run| run.first <= index && (index - run.first).is_multiple_of(run.step))
    }

    pub fn remove(&mut self, index: u32) {
        if self.contains(index) {
            let at = self.position(index);
            self.runs.splice(at..=at, self.runs[at].around(index));
            self.len -= 1;
        }
    }

    pub fn insert(&mut self, index: u32) {
        if self.contains(index) {
            return;
        }
        let mut at = self.position(index);
        if self.runs.get(at).is_some_and(|run| run.first < index) {
            self.runs.splice(at..=at, self.runs[at].around(index));
            at += 1;
        }
        self.runs.insert(at, Run::new(index, index, 1));
        self.len += 1;
        self.join(at);
        if at > 0 {
            self.join(at - 1);
        }
    }

    /// Makes one run of those at `at` and after it, if the second carries on the first.
    fn join(&mut self, at: usize) {
        let (Some(&left), Some(&right)) = (self.runs.get(at), self.runs.get(at + 1)) else { return };
        let gap = right.first - left.last;
        let fits = |run: Run| run.first == run.last || run.step == gap;
        if fits(left) && fits(right) {
            self.runs[at] = Run::new(left.first, right.last, gap);
            self.runs.remove(at + 1);
        }
    }

    /// Adds every member of `other`.
    pub fn add(&mut self, other: &Self) {
        if self.last() < other.first() {
            let seam = self.runs.len();
            self.runs.extend(&other.runs);
            self.len += other.len;
            self.join(seam.saturating_sub(1));
        } else if other.len() <= FEW {
            for index in other.iter() {
                self.insert(index);
            }
        } else {
            let mut all: Vec<u32> = self.iter().chain(other.iter()).collect();
            all.sort();
            *self = all.into_iter().collect();
        }
    }

    /// Takes out every member of `other`.
    pub fn subtract(&mut self, other: &Self) {
        if self.runs == other.runs {
            *self = Self::default();
        } else if other.len() <= FEW {
            for index in other.iter() {
                self.remove(index);
            }
        } else {
            *self = self.iter().filter(|&index| !other.contains(index)).collect();
        }
    }

    /// The members of both, at a cost that follows their overlap.
    pub fn intersection(&self, other: &Self) -> Self {
        self.shared(other).collect()
    }

    pub fn intersects(&self, other: &Self) -> bool {
        self.shared(other).next().is_some()
    }

    fn shared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u32> + 'a {
        let (few, many) = if self.runs.len() <= other.runs.len() { (self, other) } else { (other, self) };
        few.runs.iter().flat_map(move |&run| {
            let near = many.runs[many.position(run.first)..].iter().take_while(move |near| near.first <= run.last);
            near.flat_map(move |&near| {
                let (sparse, dense) = if run.step >= near.step { (run, near) } else { (near, run) };
                let skipped = dense.first.saturating_sub(sparse.first).div_ceil(sparse.step) as usize;
                let members = (sparse.first..=sparse.last.min(dense.last)).step_by(sparse.step as usize).skip(skipped);
                members.filter(move |index| (index - dense.first).is_multiple_of(dense.step))
            })
        })
    }

    /// Its lowest `count` members.
    pub fn lowest(&self, count: u32) -> Self {
        let mut lowest = Self::default();
        for run in &self.runs {
            let taken = run.len().min(u64::from(count) - lowest.len);
            if taken == 0 {
                break;
            }
            lowest.runs.push(Run::new(run.first, run.first + (taken - 1) as u32 * run.step, run.step));
            lowest.len += taken;
        }
        lowest
    }

    /// As Slurm shows an array's tasks: `1-39:2` where a long set has one step, else as `Display` does.
    pub fn to_stepped_string(&self) -> String {
        match (self.first(), self.last(), self.step()) {
            (Some(first), Some(last), Some(step)) if step > 1 && self.len() > 5 && last - first > 10 => {
                format!("{first}-{last}:{step}")
            }
            _ => self.to_string(),
        }
    }
}

/// Up to this many members are put in or taken out one by one; more are merged in a single pass.
const FEW: u64 = 64;

impl FromIterator<u32> for IndexSet {
    fn from_iter<I: IntoIterator<Item = u32>>(indices: I) -> Self {
        let mut set = Self::default();
        for index in indices {
            match set.runs.last_mut() {
                Some(run) if index.checked_sub(run.step) == Some(run.last) => {
                    run.last = index;
                    set.len += 1;
                }
                _ => set.insert(index),
            }
        }
        set
    }
}

/// The same members may be cut into runs in more than one way.
impl PartialEq for IndexSet {
    fn eq(&self, other: &Self) -> bool {
        self.runs == other.runs || (self.len() == other.len() && self.iter().eq(other.iter()))
    }
}

impl Eq for IndexSet {}

impl std::hash::Hash for IndexSet {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.first(), self.last(), self.len()).hash(state);
    }
}

/// `0-2,6-9,20`.
impl fmt::Display for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spans = self.runs.iter().flat_map(|run| {
            let (stride, width) =
                if run.step == 1 { (usize::MAX, run.last - run.first) } else { (run.step as usize, 0) };
            (run.first..=run.last).step_by(stride).map(move |first| (first, first + width))
        });
        let mut spans = spans.peekable();
        let mut comma = "";
        while let Some((first, mut last)) = spans.next() {
            while let Some((_, further)) = spans.next_if(|&(next, _)| next - 1 == last) {
                last = further;
            }
            if first == last {
                write!(f, "{comma}{first}")?
            } else {
                write!(f, "{comma}{first}-{last}")?
            }
            comma = ",";
        }
        Ok(())
    }
}

impl fmt::Debug for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.to_stepped_string())
    }
}

impl IndexSet {
    /// The first, last and step of each run, in ascending order.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = [u32; 3]> + '_ {
        self.runs.iter().map(|run| [run.first, run.last, run.step])
    }

    /// The reverse of [`Self::runs`], one run at a time. Says whether it is well formed and lies above the set, as
    /// everything else here relies on that; if not, it is not added.
    #[must_use]
    pub fn push_run(&mut self, [first, last, step]: [u32; 3]) -> bool {
        if last < first || step == 0 || self.last() >= Some(first) {
            return false;
        }
        let run = Run::new(first, last, step);
        self.runs.push(run);
        self.len += run.len();
        true
    }
}
