//! The words after a report's name: `start=2030-01-01 users=alice tree`.

use model::grammar::date::Towards;
use model::{ParseError, Text, Time, Uid};

use super::error::SreportError;
use super::reports::Report;
use crate::command::List;
use crate::{Error, names, times, usage};

#[derive(Debug, Default)]
pub struct Conditions {
    start: Option<Time>,
    end: Option<Time>,
    pub all_clusters: bool,
    pub clusters: Vec<String>,
    pub users: Vec<Uid>,
    pub accounts: Vec<String>,
    pub format: Vec<String>,
    pub tree: bool,
    pub group: bool,
    pub top_count: Option<usize>,
}

/// The name, the fewest letters that stand for it, and its meaning.
const KEYS: &[(&str, usize, &str)] = &[
    (
        "Start=",
        1,
        "The period's start: by default, that of the day before its end. Unlike in Slurm, it is not rounded to an hour",
    ),
    ("End=", 1, "Its end, which may be `now`. By default the last midnight, or now if the start is not before that"),
    ("Accounts=", 1, "Only these, and in AccountUtilizationByUser those beneath them too"),
    ("All_Clusters", 2, "As `-a`"),
    ("Clusters=", 1, "As `-M`"),
    ("Format=", 1, "The fields, each with an optional `%WIDTH`, which is negative to align left"),
    ("Group", 1, "In TopUsage, one line for all of a user's accounts"),
    ("TopCount=", 2, "In TopUsage, how many lines: 10 by default"),
    ("Tree", 2, "In AccountUtilizationByUser, indent the accounts"),
    ("Users=", 1, "Only these. A word with no `=` is a user too, or in Utilization a cluster"),
];

pub fn list() -> List {
    ("Conditions", KEYS.iter().map(|(name, _, meaning)| ((*name).into(), (*meaning).into())).collect())
}

pub fn abbreviates(word: &str, name: &str, least: usize) -> bool {
    word.len() >= least && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

impl Conditions {
    pub fn parse(report: Report, words: &[&str]) -> Result<Self, Error> {
        let mut conditions = Self::default();
        for word in words {
            let (key, value) = word.split_once('=').map_or((*word, None), |(key, value)| (key, Some(value)));
            let fits = |(name, least, _): &&(&str, usize, &str)| {
                name.ends_with('=') == value.is_some() && abbreviates(key, name, *least)
            };
            let bare = if report == Report::Utilization { "Clusters=" } else { "Users=" };
            let name = KEYS.iter().find(fits).map(|(name, ..)| *name).or(value.is_none().then_some(bare));
            if !conditions.take(report, name.unwrap_or_default(), value.unwrap_or(word).trim_matches(['"', '\'']))? {
                let word = Text::from(*word).clipped(80);
                let report = report.name();
                return Err(SreportError::UnknownCondition { word, report }.into());
            }
        }
        Ok(conditions)
    }

    /// False if the report has no such condition.
    fn take(&mut self, report: Report, name: &str, value: &str) -> Result<bool, Error> {
        let items = value.split(',').map(crate::slurm::report::bare).filter(|item| !item.is_empty()).map(str::to_owned);
        let by_user = report != Report::Utilization;
        match name {
            "Start=" => self.start = Some(times::parse(value, Towards::Past)?),
            "End=" => self.end = Some(usage::end(value)?),
            "All_Clusters" => self.all_clusters = true,
            "Clusters=" => self.clusters.extend(items),
            "Format=" => self.format.extend(items),
            "Accounts=" if by_user => self.accounts.extend(items.map(|name| name.to_lowercase())),
            "Users=" if by_user => {
                self.users.extend(items.map(|name| names::uid(&name)).collect::<Result<Vec<_>, _>>()?)
            }
            "Tree" if report == Report::AccountByUser => self.tree = true,
            "Group" if report == Report::Top => self.group = true,
            "TopCount=" if report == Report::Top => {
                self.top_count = Some(value.parse().map_err(|_| ParseError::malformed(value, "a whole number"))?);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `midnight` is the last one. The end is `Time::NEVER` for the present.
    pub fn period(&self, midnight: Time, now: Time) -> Result<(Time, Time), Error> {
        let end =
            self.end.unwrap_or(if self.start.is_some_and(|start| start >= midnight) { Time::NEVER } else { midnight });
        let day_before = || {
            let day = times::zoned(end.min(now)).yesterday().and_then(|day| day.start_of_day());
            day.map_or(Time(0), |day| Time::from_seconds(day.timestamp().as_second()))
        };
        let start = self.start.unwrap_or_else(day_before);
        if start >= end {
            return Err(SreportError::EmptyPeriod { start: times::show(start) }.into());
        }
        Ok((start, end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_may_be_abbreviated_and_a_bare_word_is_a_user() {
        let parsed = Conditions::parse(Report::Top, &["TOP=3", "gr", "a=Physics,,b", "0", "f='login,used%9'"]).unwrap();
        assert_eq!((parsed.top_count, parsed.group, &parsed.users[..]), (Some(3), true, &[Uid::ROOT][..]));
        assert_eq!([parsed.accounts, parsed.format], [["physics", "b"], ["login", "used%9"]]);
    }

    #[test]
    fn a_condition_that_would_have_no_effect_is_refused() {
        for word in ["tree", "users=root", "topcount=1", "wckeys=a", "=", "start=never", "é=1"] {
            assert!(Conditions::parse(Report::Utilization, &[word]).is_err(), "{word}");
        }
    }

    #[test]
    fn a_period_ends_at_midnight_unless_it_starts_after_that() {
        let midnight = times::parse("2030-01-20", Towards::Past).unwrap();
        let period = |words: &[&str]| {
            Conditions::parse(Report::Top, words).unwrap().period(midnight, midnight.plus_seconds(60)).ok()
        };
        let yesterday = times::parse("2030-01-19", Towards::Past).unwrap();
        assert_eq!(period(&[]), Some((yesterday, midnight)));
        assert_eq!(period(&["end=now"]), Some((yesterday, Time::NEVER)));
        assert_eq!(period(&["start=2030-01-20"]), Some((midnight, Time::NEVER)));
        assert_eq!(period(&["start=2030-01-20", "end=2030-01-19"]), None);
    }
}
