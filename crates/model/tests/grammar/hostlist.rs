use proptest::prelude::*;
use stokehold_model::grammar::hostlist::{compare, compress, counts, expand, is_node_name};
use stokehold_model::{ParseError, limits, seeded};

use crate::limit;

#[test]
fn brackets_expand_in_order_with_the_width_of_the_first_number() {
    for (text, expected) in [
        ("n[8-10]", "n8 n9 n10"),
        ("n[008-10]", "n008 n009 n010"),
        ("n[1,01]", "n1 n01"),
        ("r[1-2]c[1-2]", "r1c1 r1c2 r2c1 r2c2"),
        ("n[1-2][1-2]", "n11 n12 n21 n22"),
        ("[1-3]", "1 2 3"),
        ("b a,,b", "b a b"),
        ("", ""),
    ] {
        assert_eq!(expand(text).unwrap().join(" "), expected);
    }
}

#[test]
fn we_also_take_text_after_the_last_bracket() {
    assert_eq!(expand("n[1-2]-ib").unwrap(), ["n1-ib", "n2-ib"]);
}

#[test]
fn a_broken_bracket_is_refused() {
    let huge = "n[18446744073709551614-99999999999999999999]";
    for text in ["n[2-1]", "n[]", "n[1,]", "n[a-b]", "n[1", "n1]", "n[[1]]", "n\x1b", huge] {
        assert!(matches!(expand(text), Err(ParseError::Malformed { .. })), "{text}");
    }
}

#[test]
fn names_fold_in_their_order_or_sorted() {
    for (text, folded, sorted) in [
        ("n09,n10", "n[09-10]", "n[09-10]"),
        ("n3,n2,n1", "n[3,2,1]", "n[1-3]"),
        ("n01,n2", "n[01,2]", "n[2,01]"),
        ("n1,n2,m1,n3", "n[1-2],m1,n3", "m1,n[1-3]"),
        ("b2,a3,a1,a2,a1,a10,a", "b2,a[3,1-2,1,10],a", "a,a[1,1-3,10],b2"),
        ("n10,n9,n09,n1,n01,n010", "n[10,9,09,1,01,010]", "n[1,9,01,09-10,010]"),
        ("r10c1,r2c1,r2c10,r2c2", "r10c1,r2c[1,10,2]", "r2c[1-2,10],r10c1"),
        ("b,a10,a9,B", "b,a[10,9],B", "B,a[9-10],b"),
    ] {
        let mut names = expand(text).unwrap();
        assert_eq!(compress(&names), folded);
        names.sort_by(|left, right| compare(left, right));
        assert_eq!(compress(&names), sorted);
    }
}

#[test]
fn a_list_past_a_limit_is_refused_before_it_is_made() {
    let most = limits::HOSTS;
    assert_eq!(expand(&format!("n[1-{most}]")).unwrap().len(), most);
    for text in [format!("a,n[1-{most}]"), "n[1-60000]x[1-60000]".into(), "n[0-99999999999999999999]".into()] {
        assert_eq!(limit(expand(&text)), most as u64);
    }
    assert_eq!(limit(expand(&format!("n[{}-9]", "0".repeat(70_000)))), limits::HOST_NAME_BYTES as u64);
}

#[test]
fn equal_counts_are_folded() {
    assert_eq!([counts([2, 2, 2, 1, 2]), counts([])], ["2(x3),1,2", ""]);
}

#[test]
fn a_nodes_name_cannot_leave_a_folder_or_pass_for_an_option() {
    assert!(is_node_name("gpu-01.rack_2"));
    assert!(!["", "..", "a/b", "-a", "a b", "n[1]", &"n".repeat(65)].into_iter().any(is_node_name));
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn folded_names_expand_to_the_same_names(names in prop::collection::vec("(n|r1c|)(0{0,2}(8|9|10|11|99|100)|9{18,21})|n", 0..10)) {
        prop_assert_eq!(expand(&compress(&names)).unwrap(), names);
    }

    #[test]
    fn the_order_of_names_is_total(mut names in prop::collection::vec("[ab019-]{0,4}", 0..12)) {
        names.sort_by(|left, right| compare(left, right));
        for (at, left) in names.iter().enumerate() {
            prop_assert!(names[at..].iter().all(|right| compare(left, right).is_lt() == (left != right)));
        }
    }
}
