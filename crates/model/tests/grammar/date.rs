use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use proptest::prelude::*;
use stokehold_model::grammar::date::{self, Towards};
use stokehold_model::{Time, seeded};

/// Given by its rule, so that the tests need no database of zones.
fn zone() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

pub fn now() -> ZonedDateTime {
    jiff::civil::date(2026, 12, 25).at(6, 11, 31, 0).to_zoned_datetime(zone()).unwrap()
}

fn read(text: &str, towards: Towards) -> Option<String> {
    let time = date::parse(text, &now(), towards).ok()?;
    Some(Timestamp::from_second(time.seconds()).unwrap().to_zoned_datetime(zone()).datetime().to_string())
}

#[test]
fn slurms_forms_name_the_same_moments() {
    for (texts, expected) in [
        (&["now+90", "now+90seconds"][..], "2026-12-25T06:13:01"),
        (&["now+60minutes", "NOW+1hour"], "2026-12-25T07:11:31"),
        (&["now+7days", "now+1week"], "2027-01-01T06:11:31"),
        (&["midnight", "tomorrow", "12:00am"], "2026-12-26T00:00:00"),
        (&["noon", "12:00pm"], "2026-12-25T12:00:00"),
        (&["teatime", "16:00", "4:00 PM"], "2026-12-25T16:00:00"),
        (&["tomorrowT16:00"], "2026-12-26T16:00:00"),
        (&["2030-01-20", "01/20/30", "012030", "01.20.30"], "2030-01-20T00:00:00"),
        (&["2030-01-20T12:34", "2030-01-20 12:34:00", "01/20/30-12:34"], "2030-01-20T12:34:00"),
        (&["0120", "01/20"], "2027-01-20T00:00:00"),
        (&["uts1900000000"], "2030-03-17T18:46:40"),
    ] {
        for text in texts {
            assert_eq!(read(text, Towards::Future).as_deref(), Some(expected), "{text}");
        }
    }
}

#[test]
fn we_also_take_offsets_and_mixed_units() {
    assert_eq!(read("2030-01-20T12:34:00Z", Towards::Future).unwrap(), "2030-01-20T13:34:00");
    assert_eq!(read("now - 1h30m", Towards::Past).unwrap(), "2026-12-25T04:41:31");
}

#[test]
fn looking_back_a_time_is_todays_and_a_date_is_the_last_one() {
    assert_eq!(read("05:00", Towards::Past).unwrap(), "2026-12-25T05:00:00");
    assert_eq!(read("05:00", Towards::Future).unwrap(), "2026-12-26T05:00:00");
    assert_eq!(read("12/31", Towards::Past).unwrap(), "2025-12-31T00:00:00");
}

#[test]
fn a_time_that_the_clocks_skip_moves_on_with_them() {
    assert_eq!(read("2030-03-31T02:30", Towards::Future).unwrap(), "2030-03-31T03:30:00");
}

#[test]
fn moments_that_do_not_exist_are_refused() {
    for text in
        ["", "25:00", "13:00pm", "30-01-20", "2030-02-30", "2030-01-20T12", "now+1month", "now+", "now+9999999w"]
    {
        assert_eq!(read(text, Towards::Future), None, "{text}");
    }
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn each_way_to_write_a_moment_reads_back(seconds in 946_684_800..4_102_444_800_i64) {
        let moment = Timestamp::from_second(seconds).unwrap().to_zoned_datetime(TimeZone::UTC);
        for format in ["%Y-%m-%dT%H:%M:%S", "%m/%d/%y-%H:%M:%S", "%m%d%y %I:%M:%S%p", "%H:%M:%S %Y-%m-%d", "uts%s"] {
            let text = moment.strftime(format).to_string();
            prop_assert_eq!(date::parse(&text, &moment, Towards::Past), Ok(Time::from_seconds(seconds)));
        }
    }
}
