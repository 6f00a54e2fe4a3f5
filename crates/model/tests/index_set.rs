//! `IndexSet` does what a `BTreeSet` does, whatever runs it is made from.
#![cfg(test)]

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use proptest::prelude::*;
use stokehold_model::{IndexSet, seeded};

/// Both ends of the range, where the arithmetic could overflow.
fn base() -> impl Strategy<Value = u32> {
    prop::sample::select(&[0, u32::MAX - SPAN][..])
}

const SPAN: u32 = 300;

/// Members as offsets from a base: a run, or scattered.
fn members() -> impl Strategy<Value = Vec<u32>> {
    let run = (0..=SPAN, 0..=SPAN, 1..5_usize).prop_map(|(a, b, step)| (a.min(b)..=a.max(b)).step_by(step).collect());
    prop_oneof![run, prop::collection::vec(0..=SPAN, 0..90), prop::collection::vec(SPAN - 9..=SPAN, 0..4)]
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Insert,
    Remove,
    Add,
    Subtract,
    Intersect,
}

const CHANGES: &[Change] =
    &[Change::Insert, Change::Remove, Change::Add, Change::Add, Change::Subtract, Change::Intersect];

fn assert_same(set: &IndexSet, model: &BTreeSet<u32>, base: u32) {
    assert_eq!(set.iter().collect::<Vec<_>>(), Vec::from_iter(model.iter().copied()));
    assert_eq!((set.len(), set.is_empty()), (model.len() as u64, model.is_empty()));
    assert_eq!((set.first(), set.last()), (model.first().copied(), model.last().copied()));
    assert!((base..=base + SPAN).all(|index| set.contains(index) == model.contains(&index)));
    for count in [0, 1, 7] {
        assert_eq!(set.lowest(count), model.iter().copied().take(count as usize).collect());
    }

    let sorted = Vec::from_iter(model.iter().copied());
    let gaps: BTreeSet<u32> = sorted.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(set.step(), (gaps.len() <= 1).then(|| gaps.first().copied().unwrap_or(1)));
    let spans = sorted.chunk_by(|left, right| right - left == 1).map(|span| match span {
        [first, .., last] => format!("{first}-{last}"),
        _ => span[0].to_string(),
    });
    assert_eq!(set.to_string(), spans.collect::<Vec<_>>().join(","));

    let rebuilt = IndexSet::from_iter(sorted);
    let hasher = RandomState::new();
    assert_eq!((set, hasher.hash_one(set)), (&rebuilt, hasher.hash_one(&rebuilt)));
    let mut from_runs = IndexSet::default();
    assert!(set.runs().all(|run| from_runs.push_run(run)));
    assert_eq!(set, &from_runs);
}

#[test]
fn millions_in_a_row_stay_a_few_bytes_as_tasks_leave_one_set_for_another() {
    let mut waiting = IndexSet::stepped(0, 8_000_000, 2);
    let mut started = IndexSet::default();
    for task in (0..20_000).step_by(2) {
        waiting.subtract(&IndexSet::single(task));
        started.add(&IndexSet::single(task));
    }
    assert_eq!((waiting.len(), started.len()), (3_990_001, 10_000));
    assert_eq!((waiting.runs().len(), started.runs().len()), (1, 1));
}

#[test]
fn the_whole_range_can_be_counted_and_cut() {
    let mut all = IndexSet::stepped(0, u32::MAX, 1);
    assert_eq!((all.len(), all.count()), (1 << 32, u32::MAX));
    assert_eq!(all.intersection(&IndexSet::counted(u32::MAX - 1, 9)).to_string(), "4294967294-4294967295");
    for index in [0, 5, u32::MAX] {
        all.remove(index);
    }
    assert_eq!(all.to_string(), "1-4,6-4294967294");
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn any_changes_leave_what_a_btreeset_is_left_with(
        base in base(),
        changes in prop::collection::vec((prop::sample::select(CHANGES), members()), 1..8),
    ) {
        let mut set = IndexSet::default();
        let mut model = BTreeSet::new();
        for (change, offsets) in changes {
            let indices = offsets.iter().map(|offset| base + offset);
            let (other, others): (IndexSet, BTreeSet<u32>) = (indices.clone().collect(), indices.clone().collect());
            prop_assert_eq!(set.intersects(&other), !model.is_disjoint(&others));
            match change {
                Change::Insert => indices.for_each(|index| set.insert(index)),
                Change::Remove => indices.for_each(|index| set.remove(index)),
                Change::Add => set.add(&other),
                Change::Subtract => set.subtract(&other),
                Change::Intersect => set = set.intersection(&other),
            }
            model = match change {
                Change::Insert | Change::Add => &model | &others,
                Change::Remove | Change::Subtract => &model - &others,
                Change::Intersect => &model & &others,
            };
            assert_same(&set, &model, base);
        }
    }

    #[test]
    fn whatever_runs_are_taken_make_a_sound_set(runs in prop::collection::vec([0..=SPAN, 0..=SPAN, 0..=200], 0..3)) {
        let mut set = IndexSet::default();
        if runs.iter().all(|run| set.push_run(*run)) {
            let model = runs.iter().flat_map(|&[first, last, step]| (first..=last).step_by(step as usize)).collect();
            assert_same(&set, &model, 0);
        }
    }
}
