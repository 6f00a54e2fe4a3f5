//! The two clocks: the wall clock, which dates facts, and the monotonic one, which measures time-outs.

use std::time::{Duration, Instant};

use model::Time;
pub use transport::now as wall_time;

/// How often time-outs are looked for, while anything could time out.
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Now {
    pub wall: Time,
    pub instant: Instant,
}

impl Now {
    pub fn read() -> Self {
        Self { wall: wall_time(), instant: Instant::now() }
    }

    pub fn since(self, earlier: Instant) -> Duration {
        self.instant.saturating_duration_since(earlier)
    }
}

pub fn uptime_ms(started: Instant) -> u64 {
    started.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}

/// Holds a search for time-outs to one in each [`POLL_INTERVAL`], however often the commit loop turns.
#[derive(Default)]
pub struct Poller {
    last: Option<Instant>,
}

impl Poller {
    pub fn is_due(&mut self, now: Now) -> bool {
        let is_due = self.last.is_none_or(|last| now.since(last) >= POLL_INTERVAL);
        if is_due {
            self.last = Some(now.instant);
        }
        is_due
    }
}
