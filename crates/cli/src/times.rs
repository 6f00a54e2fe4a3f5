//! Dates in the user's time zone, shown as `SLURM_TIME_FORMAT` asks.

use std::env::var_os;
use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use model::grammar::date::{self, Towards};
use model::{ParseError, Time};

const STANDARD: &str = "%Y-%m-%dT%H:%M:%S";

static ZONE: LazyLock<TimeZone> =
    LazyLock::new(|| zone_in_file(var_os("TZ"), var_os("TZDIR")).unwrap_or_else(TimeZone::system));
static FORMAT: LazyLock<String> = LazyLock::new(|| std::env::var("SLURM_TIME_FORMAT").unwrap_or_default());

/// The usual cases. [`TimeZone::system`] lists every zone's file first, which takes longer than all the rest of a
/// command.
fn zone_in_file(name: Option<OsString>, folder: Option<OsString>) -> Option<TimeZone> {
    let folder = folder.unwrap_or_else(|| "/usr/share/zoneinfo".into());
    let path = name.map_or_else(|| "/etc/localtime".into(), |name| Path::new(&folder).join(name));
    let bytes = path.is_file().then(|| std::fs::read(&path).ok())??;
    TimeZone::tzif("Local", &bytes).ok()
}

pub fn now() -> Time {
    std::time::SystemTime::now().into()
}

pub fn zoned(time: Time) -> ZonedDateTime {
    let nearest = if time.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_second(time.seconds()).unwrap_or(nearest).to_zoned_datetime(ZONE.clone())
}

pub fn parse(text: &str, towards: Towards) -> Result<Time, ParseError> {
    date::parse(text, &zoned(now()), towards)
}

pub fn show(time: Time) -> String {
    written(&zoned(time), &FORMAT, || zoned(now()))
}

fn written(zoned: &ZonedDateTime, format: &str, now: impl FnOnce() -> ZonedDateTime) -> String {
    let format = match format {
        "" | "standard" => STANDARD,
        "relative" => relative(zoned, &now()),
        format => format,
    };
    let config = jiff::fmt::strtime::Config::new().custom(jiff::fmt::strtime::PosixCustom::new()).lenient(true);
    let shown = jiff::fmt::strtime::BrokenDownTime::from(zoned).to_string_with_config(&config, format);
    shown.unwrap_or_else(|_| zoned.strftime(STANDARD).to_string())
}

/// The shortest form that places `time` for a reader at `now`.
fn relative(time: &ZonedDateTime, now: &ZonedDateTime) -> &'static str {
    match time.date().duration_since(now.date()).as_hours() / 24 {
        -1 => "Ystday %H:%M",
        0 => "%H:%M:%S",
        1 => "Tomorr %H:%M",
        2..=6 => "%a %H:%M",
        -365..=365 => "%-d %b %H:%M",
        _ => "%-d %b %Y",
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// In a zone with summer time, given by its rule so that the tests need no database of zones.
    fn at(text: &str) -> ZonedDateTime {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        text.parse::<jiff::civil::DateTime>().unwrap().to_zoned_datetime(zone).unwrap()
    }

    fn shown(time: &str, format: &str) -> String {
        written(&at(time), format, || at("2030-03-30T23:30:00"))
    }

    #[test]
    fn a_zone_is_read_from_its_file_and_anything_else_is_left_to_the_system() {
        // No transitions, and one offset with a name of four bytes.
        let counts = [0_u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
        let zone = [&b"TZif"[..], &[0; 16], &counts, &19_800_i32.to_be_bytes(), b"\0\0IST\0"].concat();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("East"), zone).unwrap();
        std::fs::write(folder.path().join("Damaged"), "TZif").unwrap();
        let read = |name: &str| zone_in_file(Some(name.into()), Some(folder.path().into()));
        let epoch = Timestamp::UNIX_EPOCH.to_zoned_datetime(read("East").unwrap());
        assert_eq!(written(&epoch, "%R %Z", || epoch.clone()), "05:30 IST");
        assert!(["", "Damaged", "Absent", "CET-1", "/dev/zero"].into_iter().all(|name| read(name).is_none()));
    }

    #[test]
    fn the_format_is_standard_unless_it_is_strftimes() {
        let time = "2030-01-02T03:04:05";
        assert_eq!([shown(time, ""), shown(time, "standard")], [time; 2]);
        assert_eq!(shown(time, "%s"), "1893549845");
        assert_eq!(shown(time, "%a %T %z"), "Wed 03:04:05 +0100");
        assert_eq!(shown(time, "%c"), "Wed Jan  2 03:04:05 2030");
    }

    #[test]
    fn relative_dates_go_by_the_calendar_even_across_a_change_of_the_clocks() {
        for (time, expected) in [
            ("2030-03-30T00:00:01", "00:00:01"),
            ("2030-03-29T23:59:00", "Ystday 23:59"),
            ("2030-03-31T00:10:00", "Tomorr 00:10"),
            ("2030-04-01T00:10:00", "Mon 00:10"),
            ("2030-04-06T08:00:00", "6 Apr 08:00"),
            ("2030-03-28T08:00:00", "28 Mar 08:00"),
            ("2032-01-05T08:00:00", "5 Jan 2032"),
        ] {
            assert_eq!(shown(time, "relative"), expected);
        }
    }

    #[test]
    fn a_time_off_the_calendar_is_shown_as_its_nearest_end() {
        assert_eq!([Time(i64::MIN), Time::NEVER].map(|time| zoned(time).year()), [-9999, 9999]);
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn any_format_keeps_its_own_text_or_gives_way_to_the_standard(time: i64, format in "(%[-_0^#:.]?[0-9]{0,4}.|.){0,4}") {
            let time = zoned(Time(time));
            let text = written(&time, &format!("<{format}  >"), || time.clone());
            let is_kept = text.starts_with('<') && text.ends_with(" >");
            prop_assert!(is_kept || text == time.strftime(STANDARD).to_string(), "{text}");
        }

        #[test]
        fn a_relative_date_has_its_minute_within_a_year_and_its_year_beyond(days in -800..800_i64, minute in 0..60_i64) {
            let in_utc = |seconds| Timestamp::from_second(seconds).unwrap().to_zoned_datetime(TimeZone::UTC);
            let noon = 20_000 * 86_400 + 43_200;
            let time = in_utc(noon + days * 86_400 + minute * 60);
            let text = written(&time, "relative", || in_utc(noon));
            prop_assert_eq!(text.contains(&format!("12:{minute:02}")), days.abs() <= 365, "{}", text);
            prop_assert_eq!(text.ends_with(&format!(" {}", time.year())), days.abs() > 365, "{}", text);
        }

        #[test]
        fn a_date_that_was_shown_reads_back_as_the_same_date(seconds in 0..100_000_000_000_i64) {
            let text = |time| written(&zoned(time), "", || zoned(time));
            let shown = text(Time::from_seconds(seconds));
            prop_assert_eq!(text(parse(&shown, Towards::Past).unwrap()), shown);
        }
    }
}
