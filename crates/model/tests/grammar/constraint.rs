use proptest::prelude::*;
use stokehold_model::grammar::constraint::Constraint;
use stokehold_model::{limits, seeded};

use crate::{limit, refuses};

fn holds(text: &str, features: &[&str]) -> bool {
    text.parse::<Constraint>().unwrap().admits(&features.iter().map(|&name| name.into()).collect::<Vec<_>>())
}

#[test]
fn operators_go_from_left_to_right_and_a_comma_is_and() {
    assert!(!holds("a|b&c", &["a"]) && holds("a|(b&c)", &["a"]) && holds("a&b|c", &["c"]));
    assert!(holds("a,b", &["a", "b"]) && !holds("a,b", &["a"]));
    assert_eq!(" a & ( b | c ) ".parse::<Constraint>().unwrap().features(), ["a", "b", "c"]);
}

#[test]
fn unfinished_constraints_are_refused() {
    refuses::<Constraint>(&["", "a&", "|a", "(a", "a)", "()", "a(b)", "a b", "!a", "a*", "a*0", "a*2*2", "[a|b", "[]"]);
}

#[test]
fn counts_and_brackets_cannot_be_one_side_of_an_or_on_a_single_node() {
    refuses::<Constraint>(&["a*2|b", "a|[b|c]", "[a|b]*2"]);
}

#[test]
fn brackets_make_choices_and_counts_bind_only_some_nodes() {
    let shape = |text: &str| {
        let choices = text.parse::<Constraint>().unwrap().choices;
        Vec::from_iter(choices.iter().map(|choice| Vec::from_iter(choice.counts.iter().map(|count| count.1))))
    };
    assert_eq!(shape("[(knl&flat)*4&haswell*1]"), [[4, 1]]);
    assert_eq!(shape("big*2&[rack1|rack2|cpu:zen4]"), [[2], [2], [2]]);
    assert!(holds("big*2", &[]) && holds("x&[a|b]", &["x", "b"]) && !holds("x&[a|b]", &["b"]));
    assert_eq!(limit("[a|b]&".repeat(9).trim_end_matches('&').parse::<Constraint>()), 256);
    assert_eq!(limit("a*1&".repeat(17).trim_end_matches('&').parse::<Constraint>()), 16);
}

#[test]
fn nesting_is_bounded_and_length_costs_no_stack() {
    let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
    assert!(holds(&nested(limits::CONSTRAINT_DEPTH), &["a"]));
    for depth in [limits::CONSTRAINT_DEPTH + 1, 1_000_000] {
        assert_eq!(limit(nested(depth).parse::<Constraint>()), limits::CONSTRAINT_DEPTH as u64);
    }
    assert!(holds(&("b|".repeat(200_000) + "a"), &["a"]));
}

/// A constraint, and whether a node with only the feature `yes` meets it.
fn constraint() -> impl Strategy<Value = (String, bool)> {
    let feature = any::<bool>().prop_map(|has| (if has { "yes" } else { "no" }.to_owned(), has));
    feature.prop_recursive(5, 24, 2, |inner| {
        (inner.clone(), inner, any::<bool>()).prop_map(|((left, a), (right, b), both)| {
            if both { (format!("{left}&({right})"), a && b) } else { (format!("{left}|({right})"), a || b) }
        })
    })
}

proptest! {
    #![proptest_config(seeded!(256))]

    #[test]
    fn a_constraint_holds_when_its_logic_does((text, expected) in constraint()) {
        prop_assert_eq!(holds(&text, &["yes"]), expected);
    }
}
