//! The pauses between tries at something that is expected back: short at first, and never long.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Jitter lengthens each pause by up to as much again, so that a whole site does not come back in the same instant.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(5))
    .with_max_delay(Duration::from_millis(500))
    .with_jitter()
    .without_max_times();

#[derive(Debug)]
pub struct Backoff {
    pauses: ExponentialBackoff,
    last_cause: String,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { pauses: PAUSES.build(), last_cause: String::new() }
    }
}

impl Backoff {
    /// Logs the cause, unless it is the same as the time before, and waits.
    pub async fn pause(&mut self, what: &str, cause: impl Display) {
        let cause = cause.to_string();
        // A count of seconds that has grown is no news.
        let without_digits = |cause: &str| cause.replace(|letter: char| letter.is_ascii_digit(), "");
        if without_digits(&cause) != without_digits(&self.last_cause) {
            tracing::warn!("{what}: {cause}; trying again");
            self.last_cause = cause;
        }
        self.wait().await;
    }

    /// As [`Backoff::pause`], but logs nothing.
    pub async fn wait(&mut self) {
        if let Some(pause) = self.pauses.next() {
            tokio::time::sleep(pause).await;
        }
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_start_within_ten_milliseconds_and_grow_to_at_most_a_second() {
        let pauses: Vec<u128> = Backoff::default().pauses.take(1000).map(|pause| pause.as_millis()).collect();
        assert_eq!(pauses.len(), 1000);
        assert!(pauses[0] <= 10);
        assert!(pauses[7..].iter().all(|pause| (500..=1000).contains(pause)));
        assert!(pauses[7..].iter().any(|pause| *pause != pauses[7]));
    }
}
