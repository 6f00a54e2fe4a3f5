//! Lengths of time: Slurm's `90`, `1:30`, `1:02:03`, `2-3`, `2-3:04` and `2-03:04:05`, and people's `1h30m`.

use std::fmt;
use std::str::FromStr;

use super::{ParseError, digits, quantity};
use crate::{TimeLimit, limits};

const EXPECTED: &str = "a time such as 30 (minutes), 1:30:00, 2-12 (days-hours) or 1h30m";

impl FromStr for TimeLimit {
    type Err = ParseError;

    /// Slurm's forms round up to a minute, as they do in Slurm. A form with units is kept to the second.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        if ["unlimited", "infinite", "-1"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            return Ok(Self::UNLIMITED);
        }
        let seconds = seconds(text)?;
        Ok(Self::from_seconds(if slurm_form(text).is_some() { seconds.next_multiple_of(60) } else { seconds }))
    }
}

/// Either form, unrounded. A bare number is minutes.
pub fn seconds(text: &str) -> Result<u64, ParseError> {
    match slurm_form(text).or_else(|| with_units(text)) {
        None => Err(ParseError::malformed(text, EXPECTED)),
        Some(seconds) if seconds > limits::TIME_LIMIT_SECONDS => Err(ParseError::limit(text, 100, "years")),
        Some(seconds) => Ok(seconds),
    }
}

fn slurm_form(text: &str) -> Option<u64> {
    let (days, clock) = match text.split_once('-') {
        Some((days, "")) => (Some(digits(days)?), "0"),
        Some((days, clock)) => (Some(digits(days)?), clock),
        None => (None, text),
    };
    let parts = clock.splitn(4, ':').map(digits).collect::<Option<Vec<u64>>>()?;
    let weights: &[u64] = match (days, parts.len()) {
        (_, 4) => return None,
        (None, 1 | 2) => &[60, 1],
        _ => &[3600, 60, 1],
    };
    let terms = parts.iter().zip(weights).map(|(part, weight)| part.saturating_mul(*weight));
    Some(terms.fold(days.unwrap_or(0).saturating_mul(86_400), u64::saturating_add))
}

/// `90min`, `1h30m`, `1.5 hours`: each number with its unit.
pub fn with_units(text: &str) -> Option<u64> {
    let mut rest = text.trim();
    let mut total = 0.0;
    loop {
        let (number, after) = quantity(rest)?;
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(after.len()));
        let weight = match unit.to_ascii_lowercase().as_str() {
            "s" | "sec" | "secs" | "second" | "seconds" => 1,
            "m" | "min" | "mins" | "minute" | "minutes" => 60,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600,
            "d" | "day" | "days" => 86_400,
            "w" | "week" | "weeks" => 7 * 86_400,
            _ => return None,
        };
        // To the millisecond first, so that 1.1h is not taken for a hair over 3960 s.
        let seconds = (number * f64::from(weight) * 1000.0).round() / 1000.0;
        // A sliver must not round to zero, which is no limit at all.
        total += if number > 0.0 { seconds.max(0.001) } else { 0.0 };
        rest = after.trim_start();
        if rest.is_empty() {
            return Some(total.ceil() as u64);
        }
    }
}

/// As `squeue` and `sinfo` write it: `5:00`, `1:30:00`, `2-03:00:00`.
pub fn brief(seconds: u64) -> String {
    match seconds {
        0..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        _ => padded(seconds),
    }
}

/// As `scontrol` and `sacct` write it: `00:05:00`, `2-03:00:00`.
pub fn padded(seconds: u64) -> String {
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    if seconds < 86_400 { clock } else { format!("{}-{clock}", seconds / 86_400) }
}

/// [`padded`], or `UNLIMITED`.
impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.seconds().map_or_else(|| "UNLIMITED".into(), padded))
    }
}
