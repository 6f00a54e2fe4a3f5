//! How long a job has run. Its time limit does not run while it is suspended.

use crate::{Time, TimeLimit};

/// The suspensions that a clock tells apart.
const PAUSES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunClock {
    pub started: Time,
    /// Since when it is suspended. A job that ends while it is suspended stays so, as its CPUs are not taken up again.
    pub suspended: Option<Time>,
    /// For how long it was suspended before that.
    pub suspended_ms: u64,
    /// The suspensions that are over, in order. Past 64, the two nearest are joined, so their sum may exceed
    /// `suspended_ms`.
    pub pauses: Vec<Pause>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pause {
    pub from: Time,
    pub to: Time,
}

impl RunClock {
    pub fn started_at(started: Time) -> Self {
        Self { started, ..Self::default() }
    }

    /// When it reaches `limit`: never, while it is suspended.
    pub fn runs_out(&self, limit: TimeLimit) -> Time {
        match self.suspended {
            Some(_) => Time::NEVER,
            None => limit.after(Time(self.started.0.saturating_add_unsigned(self.suspended_ms))),
        }
    }

    /// In seconds.
    pub fn time_suspended(&self, until: Time) -> u64 {
        self.suspended_ms / 1000 + self.suspended.map_or(0, |since| until.seconds_since(since))
    }

    /// In seconds, less the time for which it was suspended.
    pub fn elapsed(&self, until: Time) -> u64 {
        until.seconds_since(self.started).saturating_sub(self.time_suspended(until))
    }

    /// Every suspension, in order. One that is not over lasts until the job has `ended`, or else for ever.
    pub fn suspensions(&self, ended: Option<Time>) -> impl Iterator<Item = Pause> + '_ {
        let open = self.suspended.map(|from| Pause { from, to: ended.unwrap_or(Time::NEVER) });
        self.pauses.iter().copied().chain(open)
    }

    pub fn resume(&mut self, to: Time) {
        let Some(from) = self.suspended.take() else { return };
        self.suspended_ms += to.since(from).as_millis() as u64;
        self.pauses.push(Pause { from, to });
        let gap_before = |at: &usize| self.pauses[*at].from.since(self.pauses[at - 1].to);
        if self.pauses.len() > PAUSES
            && let Some(nearest) = (1..self.pauses.len()).min_by_key(gap_before)
        {
            self.pauses[nearest - 1].to = self.pauses.remove(nearest).to;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_keeps_a_bounded_list_of_suspensions_and_their_exact_sum() {
        let mut clock = RunClock::default();
        for from in (0..64).map(|round| round * 100).chain([6311]) {
            clock.suspended = Some(Time(from));
            clock.resume(Time(from + 10));
        }
        clock.suspended = Some(Time(9000));
        let pauses: Vec<(i64, i64)> = clock.suspensions(None).map(|pause| (pause.from.0, pause.to.0)).collect();
        assert_eq!(pauses[62..], [(6200, 6210), (6300, 6321), (9000, i64::MAX)]);
        assert_eq!(clock.suspended_ms, 650);
    }
}
