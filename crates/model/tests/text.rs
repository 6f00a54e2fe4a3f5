//! Users' text reaches the system as it was, and a screen with nothing in it that could start a row or steer.

use proptest::prelude::*;
use stokehold_model::{RefusalKind, Text, seeded};

#[test]
fn controls_and_stray_bytes_are_shown_as_escapes() {
    for (bytes, expected) in [
        ("naïve 名前 a|b".as_bytes(), "naïve 名前 a|b"),
        (b"a\nb\r\tc", "a\\nb\\r\\tc"),
        (b"\x1b[2J\x7f\0", "\\x1b[2J\\x7f\\x00"),
        (b"\xff\xc3", "\\xff\\xc3"),
        ("\u{9b}\u{85}\u{2028}\u{202e}\u{2066}".as_bytes(), "\\u009b\\u0085\\u2028\\u202e\\u2066"),
    ] {
        assert_eq!(Text::from(bytes).to_string(), expected);
    }
}

#[test]
fn a_width_counts_what_is_shown() {
    assert_eq!(
        format!("{:>5}|{:.3}|{:3}|", Text::from("a\n"), Text::from("a\nb"), Text::from("é")),
        "  a\\n|a\\n|é  |"
    );
}

#[test]
fn a_refusal_escapes_the_words_that_it_quotes() {
    assert_eq!(RefusalKind::InvalidJob.because("a\nb").to_string(), "Invalid job id specified: a\\nb");
}

#[test]
fn clipping_marks_the_cut_and_keeps_characters_whole() {
    let clipped = |text: &str, limit| Text::from(text).clipped(limit).to_string();
    assert_eq!([clipped("abcdef", 6), clipped("abcdefg", 6), clipped("a名前です", 9)], ["abcdef", "abc...", "a名..."]);
}

fn bytes() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![any::<Vec<u8>>(), "[\0-\u{ff}\u{2020}-\u{2070}]{0,20}".prop_map(String::into_bytes)]
}

proptest! {
    #![proptest_config(seeded!(1024))]

    #[test]
    fn what_is_shown_has_no_control_and_needs_no_more_escaping(bytes in bytes()) {
        let shown = Text(bytes).to_string();
        let steers = |character: char| character.is_control() || ('\u{2028}'..='\u{202e}').contains(&character);
        prop_assert!(!shown.contains(steers));
        prop_assert_eq!(Text::from(shown.as_str()).to_string(), shown);
    }

    #[test]
    fn the_bytes_survive_the_systems_types(bytes in bytes()) {
        let text = Text(bytes.clone());
        prop_assert_eq!(Text::from(text.as_path()).0, bytes);
    }

    #[test]
    fn clipped_text_is_within_its_limit_and_as_valid_as_it_was(bytes in bytes(), limit in 0..24_usize) {
        let clipped = Text(bytes.clone()).clipped(limit);
        prop_assert!(clipped.0.len() <= limit);
        prop_assert_eq!(clipped.0 == bytes, bytes.len() <= limit);
        prop_assert!(str::from_utf8(&bytes).is_err() || str::from_utf8(&clipped.0).is_ok());
    }
}
