//! Points in time, as `--begin`, `--deadline` and `sacct -S` take them.

use jiff::civil::{self, Date};
use jiff::{ToSpan, ZonedDateTime};

use super::{ParseError, digits, duration};
use crate::Time;

/// Which way to look from now for a time that has no date, or a date that has no year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Towards {
    Future,
    Past,
}

/// `now+1hour`, `16:00`, `4:30pm`, `noon`, `tomorrow`, `2030-01-20T12:34`, `01/20/30-12:34`, `012030`, `uts1700000000`.
pub fn parse(text: &str, now: &ZonedDateTime, towards: Towards) -> Result<Time, ParseError> {
    let lower = text.trim().to_ascii_lowercase();
    relative(&lower, now)
        .or_else(|| stamped(text, &lower))
        .or_else(|| local(&lower, now, towards))
        .ok_or_else(|| ParseError::malformed(text, "a time such as now+1hour, 16:00, tomorrow or 2030-01-20T12:34:00"))
}

fn relative(text: &str, now: &ZonedDateTime) -> Option<Time> {
    let offset = text.strip_prefix("now")?.trim_start();
    let now = now.timestamp().as_second();
    if offset.is_empty() {
        return Some(Time::from_seconds(now));
    }
    let (sign, length) =
        offset.strip_prefix('+').map(|rest| (1, rest)).or(offset.strip_prefix('-').map(|rest| (-1, rest)))?;
    let seconds = digits(length.trim()).or_else(|| duration::with_units(length))?;
    (seconds <= crate::limits::TIME_LIMIT_SECONDS).then(|| Time::from_seconds(now + sign * seconds as i64))
}

/// Forms that name an instant whatever the time zone: seconds since 1970, or a date with its offset from UTC.
fn stamped(text: &str, lower: &str) -> Option<Time> {
    let instant = match lower.strip_prefix("uts").or(lower.strip_prefix('@')) {
        Some(seconds) => jiff::Timestamp::from_second(digits(seconds)?.try_into().ok()?).ok()?,
        None => text.trim().parse().ok()?,
    };
    Some(Time::from_seconds(instant.as_second()))
}

fn local(text: &str, now: &ZonedDateTime, towards: Towards) -> Option<Time> {
    let when = if let Some(time) = clock(text) {
        let passed = time.duration_until(now.time()).as_secs() > 0;
        let days = i64::from(passed && towards == Towards::Future);
        now.date().checked_add(days.days()).ok()?.to_datetime(time)
    } else if let Some(date) = day(text, now, towards) {
        date.to_datetime(civil::Time::midnight())
    } else {
        // A date and a time, either way round. The dash and the `t` occur inside each as well, so try every one.
        let mut cuts = text.match_indices(['t', '-', ' ']).take(16).map(|(at, _)| (&text[..at], &text[at + 1..]));
        cuts.find_map(|(left, right)| {
            let both = |date, time| Some(day(date, now, towards)?.to_datetime(clock(time)?));
            both(left, right).or_else(|| both(right, left))
        })?
    };
    Some(Time::from_seconds(when.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().as_second()))
}

fn numbers(text: &str, separator: char) -> Option<Vec<i16>> {
    text.splitn(4, separator).map(|part| digits(part)?.try_into().ok()).collect()
}

fn clock(text: &str) -> Option<civil::Time> {
    let text = text.trim();
    let named = [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
    if let Some((_, hour)) = named.iter().find(|(name, _)| *name == text) {
        return civil::Time::new(*hour, 0, 0, 0).ok();
    }
    let (text, half) = match (text.strip_suffix("am"), text.strip_suffix("pm")) {
        (Some(rest), _) => (rest.trim_end(), Some(0)),
        (_, Some(rest)) => (rest.trim_end(), Some(12)),
        _ => (text, None),
    };
    let (hour, minute, second) = match (&numbers(text, ':')?[..], half) {
        (&[hour], Some(_)) => (hour, 0, 0),
        (&[hour, minute], _) => (hour, minute, 0),
        (&[hour, minute, second], _) => (hour, minute, second),
        _ => return None,
    };
    let hour = match half {
        Some(half) if (1..=12).contains(&hour) => hour % 12 + half,
        Some(_) => return None,
        None => hour,
    };
    civil::Time::new(hour.try_into().ok()?, minute.try_into().ok()?, second.try_into().ok()?, 0).ok()
}

fn day(text: &str, now: &ZonedDateTime, towards: Towards) -> Option<Date> {
    let text = text.trim();
    let today = now.date();
    let date = |year: i16, month: i16, day: i16| Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
    match text {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        "yesterday" => return today.yesterday().ok(),
        _ => {}
    }
    if let Some(&[year @ 1000..=9999, month, day]) = numbers(text, '-').as_deref() {
        return date(year, month, day);
    }
    let parts = if matches!(text.len(), 4 | 6) && digits(text).is_some() {
        (0..text.len()).step_by(2).map(|at| text[at..at + 2].parse().ok()).collect::<Option<Vec<i16>>>()?
    } else {
        numbers(text, '/').or_else(|| numbers(text, '.'))?
    };
    match parts[..] {
        [month, day, year @ 0..100] => date(2000 + year, month, day),
        [month, day, year @ 1970..=9999] => date(year, month, day),
        [month, day] => {
            let year = match towards {
                Towards::Future => today.year() + i16::from((month, day) < (today.month().into(), today.day().into())),
                Towards::Past => today.year() - i16::from((month, day) > (today.month().into(), today.day().into())),
            };
            date(year, month, day)
        }
        _ => None,
    }
}
