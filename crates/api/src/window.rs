//! The stretch of time that a question about past jobs covers, where the asker leaves some of it open.

use model::{JobFilter, Time};

/// The `since` and `until` of an [`crate::AccountsQuery`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// A window that holds no moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the window starts {} s after it ends", since.seconds_since(*until))]
pub struct StartAfterEnd {
    pub since: Time,
    pub until: Time,
}

impl Window {
    /// With `sacct`'s defaults: all time for jobs that are named, one moment for states, and otherwise since
    /// `midnight`.
    ///
    /// "Now" is left open, so that a host whose clock is behind still sees the job that it has just submitted.
    pub fn completed(self, filter: &JobFilter, now: Time, midnight: Time) -> Result<Self, StartAfterEnd> {
        let by_id = !filter.jobs.is_empty();
        let by_state = !filter.states.is_empty();
        let (since, until) = match (self.since, self.until) {
            (Some(since), None) if by_state => (since, Some(since)),
            (Some(since), until) => (since, until),
            (None, until) if by_id => (Time(0), until),
            (None, None) if by_state => (Time::NEVER, None),
            (None, until) => (if by_state { now } else { midnight }, until),
        };
        if since != Time::NEVER && since.seconds() > until.unwrap_or(now).seconds() {
            return Err(StartAfterEnd { since, until: until.unwrap_or(now) });
        }
        // To the end of its second, as times are shown without their fractions.
        Ok(Self { since: Some(since), until: until.map(|until| Time(until.plus_seconds(1).0 - 1)) })
    }
}
