//! Dates in the user's time zone, shown as `SLURM_TIME_FORMAT` asks.

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use model::grammar::date::{self, Towards};
use model::{ParseError, Time};

const STANDARD: &str = "%Y-%m-%dT%H:%M:%S";

static ZONE: LazyLock<TimeZone> = LazyLock::new(TimeZone::system);
static FORMAT: LazyLock<String> = LazyLock::new(|| std::env::var("SLURM_TIME_FORMAT").unwrap_or_default());

pub fn now() -> Time {
    std::time::SystemTime::now().into()
}

pub fn zoned(time: Time) -> ZonedDateTime {
    Timestamp::from_second(time.seconds()).unwrap_or(Timestamp::MAX).to_zoned_datetime(ZONE.clone())
}

pub fn parse(text: &str, towards: Towards) -> Result<Time, ParseError> {
    date::parse(text, &zoned(now()), towards)
}

pub fn show(time: Time) -> String {
    let zoned = zoned(time);
    let format = match FORMAT.as_str() {
        "" | "standard" => STANDARD,
        "relative" => relative(&zoned, &self::zoned(now())),
        format => format,
    };
    let config = jiff::fmt::strtime::Config::new().custom(jiff::fmt::strtime::PosixCustom::new()).lenient(true);
    let shown = jiff::fmt::strtime::BrokenDownTime::from(&zoned).to_string_with_config(&config, format);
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
