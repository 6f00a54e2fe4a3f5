//! An ordered set that passes quickly over runs of items which are all too large.

use std::ops::Bound;

use model::Size;

/// The most items in a block.
const BLOCK: usize = 64;

pub trait HasSize: Ord + Copy {
    fn size(&self) -> Size;
}

impl HasSize for Size {
    fn size(&self) -> Size {
        *self
    }
}

#[derive(Clone, Debug)]
pub struct SizedSet<T> {
    /// In order, and none is empty.
    blocks: Vec<Block<T>>,
}

#[derive(Clone, Debug)]
struct Block<T> {
    /// No item has less of either part.
    least: Size,
    items: Vec<T>,
}

impl<T: HasSize> Block<T> {
    fn of(items: Vec<T>) -> Option<Self> {
        Some(Self { least: items.iter().map(T::size).reduce(Size::least_with)?, items })
    }
}

impl<T> Default for SizedSet<T> {
    fn default() -> Self {
        Self { blocks: Vec::new() }
    }
}

impl<T: HasSize> SizedSet<T> {
    /// Of items that are in order, with no two alike.
    pub fn of_sorted(items: &[T]) -> Self {
        Self { blocks: items.chunks(BLOCK).filter_map(|items| Block::of(items.to_vec())).collect() }
    }

    pub fn first(&self) -> Option<T> {
        self.blocks.first()?.items.first().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.blocks.iter().flat_map(|block| &block.items).copied()
    }

    /// No item has less of either part.
    pub fn least(&self) -> Option<Size> {
        self.blocks.iter().map(|block| block.least).reduce(Size::least_with)
    }

    /// The block of the first item that is not before `start`, and its position there.
    fn position(&self, start: Bound<T>) -> (usize, usize) {
        let is_before = |item: &T| match &start {
            Bound::Included(start) => item < start,
            Bound::Excluded(start) => item <= start,
            Bound::Unbounded => false,
        };
        let block = self.blocks.partition_point(|block| block.items.last().is_some_and(is_before));
        (block, self.blocks.get(block).map_or(0, |block| block.items.partition_point(is_before)))
    }

    pub fn first_from(&self, start: Bound<T>) -> Option<T> {
        let (block, position) = self.position(start);
        self.blocks.get(block)?.items.get(position).copied()
    }

    /// The items from `start` on whose size is wanted. If one size is, every smaller one must be.
    pub fn wanted_from(&self, start: Bound<T>, is_wanted: impl Fn(Size) -> bool + Copy) -> impl Iterator<Item = T> {
        let (first, position) = self.position(start);
        let blocks = self.blocks[first..].iter().enumerate().filter(move |(_, block)| is_wanted(block.least));
        let items = blocks.flat_map(move |(number, block)| &block.items[if number == 0 { position } else { 0 }..]);
        items.copied().filter(move |item| is_wanted(item.size()))
    }

    pub fn insert(&mut self, item: T) {
        let (mut number, mut position) = self.position(Bound::Included(item));
        if number == self.blocks.len() {
            // Jobs mostly come in order, so a full block at the end stays full.
            let Some(last) = self.blocks.last().filter(|last| last.items.len() < BLOCK) else {
                // Most sets never have a second block.
                self.blocks.reserve_exact(usize::from(number == 0));
                return self.blocks.extend(Block::of(vec![item]));
            };
            number -= 1;
            position = last.items.len();
        }
        let block = &mut self.blocks[number];
        if block.items.get(position) == Some(&item) {
            return;
        }
        // Doubling would leave a third of a long queue's room unused.
        if block.items.len() == block.items.capacity() {
            block.items.reserve_exact(block.items.len().min(BLOCK / 8));
        }
        block.items.insert(position, item);
        block.least = block.least.least_with(item.size());
        if block.items.len() > BLOCK {
            let items = std::mem::take(&mut block.items);
            let halves = items.chunks(items.len().div_ceil(2)).filter_map(|half| Block::of(half.to_vec()));
            self.blocks.splice(number..=number, halves);
        }
    }

    pub fn remove(&mut self, item: T) {
        let (number, position) = self.position(Bound::Included(item));
        let Some(block) = self.blocks.get_mut(number).filter(|block| block.items[position] == item) else { return };
        block.items.remove(position);
        match Block::of(std::mem::take(&mut block.items)) {
            Some(rest) => *block = rest,
            None => _ = self.blocks.remove(number),
        }
    }
}

/// However the items came to be cut into blocks.
impl<T: HasSize> PartialEq for SizedSet<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use model::{Megabytes, TimeLimit};
    use proptest::prelude::*;

    use super::*;

    fn size() -> impl Strategy<Value = Size> {
        (0..25_u64, 0..25_u64)
            .prop_map(|(time, memory)| Size { time_limit: TimeLimit::from_seconds(time), memory: Megabytes(memory) })
    }

    proptest! {
        #![proptest_config(model::seeded!(100))]

        #[test]
        fn it_finds_what_a_look_at_every_item_would(
            changes in prop::collection::vec((size(), prop::bool::weighted(0.7)), 0..900),
            start in size(),
            too_large in size(),
        ) {
            let mut set = SizedSet::default();
            let mut plain = BTreeSet::new();
            for (item, is_added) in changes {
                if is_added { set.insert(item) } else { set.remove(item) }
                crate::index::toggle(&mut plain, item, is_added);
            }
            let is_wanted = |size: Size| !size.is_at_least(too_large);
            let expected = plain.iter().copied().filter(|item| *item > start && is_wanted(*item));
            prop_assert!(set.wanted_from(Bound::Excluded(start), is_wanted).eq(expected));
            prop_assert_eq!(set.first_from(Bound::Included(start)), plain.range(start..).next().copied());
            prop_assert_eq!(set.least(), plain.iter().copied().reduce(Size::least_with));
            prop_assert_eq!(set, SizedSet::of_sorted(&Vec::from_iter(plain)));
        }
    }
}
