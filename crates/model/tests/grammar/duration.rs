use proptest::prelude::*;
use stokehold_model::grammar::duration::{brief, padded, seconds};
use stokehold_model::{TimeLimit, limits, seeded};

use crate::{limit, reads, refuses};

#[test]
fn slurms_forms_round_up_to_a_minute() {
    reads::<TimeLimit>(&[
        ("5", "00:05:00"),
        ("0:90", "00:02:00"),
        ("0:0:1", "00:01:00"),
        ("1:61:00", "02:01:00"),
        ("0-25", "1-01:00:00"),
        ("1-", "1-00:00:00"),
        ("2-3:04", "2-03:04:00"),
        ("2-03:04:05", "2-03:05:00"),
    ]);
    reads::<TimeLimit>(&["0", "0-0", "00:00:00", "-1", "infinite", "UNLIMITED"].map(|text| (text, "UNLIMITED")));
}

#[test]
fn we_also_take_units_and_keep_them_to_the_second() {
    reads::<TimeLimit>(&[
        ("2s", "00:00:02"),
        ("1h30m", "01:30:00"),
        ("1.1 Hours", "01:06:00"),
        ("1w 1d", "8-00:00:00"),
        ("0.0001s", "00:00:01"),
    ]);
}

#[test]
fn what_is_no_length_is_refused() {
    refuses::<TimeLimit>(&["", "1:", ":5", "1:2:3:4", "1-2:3:4:5", "+5", "-5", "1.5", "1h30", "h", "1y", "1.2.3h"]);
}

#[test]
fn a_length_past_a_century_is_refused() {
    assert_eq!(seconds("36500-0"), Ok(limits::TIME_LIMIT_SECONDS));
    for text in ["36500-0:0:1", "99999999999999999999999", "99999999999999999999999w"] {
        assert_eq!(limit(text.parse::<TimeLimit>()), 100);
    }
}

#[test]
fn the_brief_form_grows_a_field_at_an_hour_and_at_a_day() {
    assert_eq!([0, 3599, 3600, 86_399, 86_400].map(brief), ["0:00", "59:59", "1:00:00", "23:59:59", "1-00:00:00"]);
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn both_forms_read_back(length in prop_oneof![0..100_000_u64, 0..=limits::TIME_LIMIT_SECONDS]) {
        prop_assert_eq!((seconds(&brief(length)), seconds(&padded(length))), (Ok(length), Ok(length)));
        prop_assert_eq!(format!("{length}s").parse(), Ok(TimeLimit::from_seconds(length)));
    }
}
