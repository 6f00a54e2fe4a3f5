use std::collections::BTreeSet;

use proptest::prelude::*;
use stokehold_model::{ArraySpec, IndexSet, limits, seeded};

use crate::{limit, refuses};

#[test]
fn indices_are_sorted_merged_and_written_as_squeue_writes_them() {
    for (text, expected) in [
        ("3,1", "1,3"),
        ("1,1,2", "1-2"),
        ("1-5,3-9", "1-9"),
        ("01-03", "1-3"),
        ("[1-3]", "1-3"),
        ("1-7:3", "1,4,7"),
        ("0-10:2", "0,2,4,6,8,10"),
        ("0-12:2", "0-12:2"),
        ("0-40:10", "0,10,20,30,40"),
        ("0-50:10", "0-50:10"),
        ("1,3,5,7,9,11,13", "1-13:2"),
        ("1,", "1"),
        (",1", "1"),
        ("1,,2", "1-2"),
    ] {
        assert_eq!(text.parse::<ArraySpec>().unwrap().tasks.to_stepped_string(), expected, "{text}");
    }
}

#[test]
fn a_throttle_of_zero_or_of_nothing_is_none() {
    let throttles = ["1-5%2", "[1-5%2]", "1-5%0", "1-5%"].map(|text| text.parse::<ArraySpec>().unwrap().throttle);
    assert_eq!(throttles, [Some(2), Some(2), None, None]);
}

#[test]
fn what_names_no_task_is_refused() {
    refuses::<ArraySpec>(&["", ",", "[]", "%2", "5-1", "1-5:0", "1:2", "1-", "-1", "a", "1%x"]);
}

#[test]
fn the_limits_hold_to_the_task_and_are_found_without_counting() {
    let tasks = limits::ARRAY_TASKS;
    let index = u64::from(limits::ARRAY_INDEX);
    assert_eq!(format!("1-{tasks}").parse::<IndexSet>().unwrap().len(), tasks);
    assert_eq!(index.to_string().parse::<IndexSet>().unwrap().last(), Some(limits::ARRAY_INDEX));
    for text in [format!("0-{tasks}"), "0-99999999999999999999".into(), "1-3000000,".repeat(100_000)] {
        assert_eq!(limit(text.parse::<IndexSet>()), tasks);
    }
    assert_eq!(limit((index + 1).to_string().parse::<IndexSet>()), index);
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn ranges_give_their_members_and_read_back(ranges in prop::collection::vec((0..200_u32, 0..90_u32, 1..6_usize), 1..5)) {
        let text: Vec<String> = ranges.iter().map(|(first, more, step)| format!("{first}-{}:{step}", first + more)).collect();
        let members: BTreeSet<u32> = ranges.iter().flat_map(|&(first, more, step)| (first..=first + more).step_by(step)).collect();
        let set: IndexSet = text.join(",").parse().unwrap();
        prop_assert!(set.iter().eq(members));
        prop_assert_eq!(&set.to_string().parse::<IndexSet>().unwrap(), &set);
        prop_assert_eq!(&set.to_stepped_string().parse::<IndexSet>().unwrap(), &set);
    }
}
