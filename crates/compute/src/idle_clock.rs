//! For how long each of a job's GPUs has been idle. It is not saved: what this daemon has not seen is not idleness.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::gpu_share::LONGEST_GAP;

#[derive(Default)]
pub struct IdleClock {
    /// The first and the latest of an unbroken row of readings in which the GPU did no work for the job.
    rows: BTreeMap<u32, (Instant, Instant)>,
}

impl IdleClock {
    /// Notes a reading, and says for how long the GPU has been idle, if it is.
    pub fn note(&mut self, gpu: u32, is_idle: bool, now: Instant) -> Option<Duration> {
        let row = self.rows.remove(&gpu);
        if !is_idle {
            return None;
        }
        let unbroken = row.filter(|(_, latest)| now.duration_since(*latest) <= LONGEST_GAP);
        let first = unbroken.map_or(now, |(first, _)| first);
        self.rows.insert(gpu, (first, now));
        Some(now.duration_since(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_or_a_gap_in_the_readings_starts_the_count_again() {
        let start = Instant::now();
        let mut clock = IdleClock::default();
        let readings = [(0, true), (5, true), (10, false), (15, true), (40, true), (4000, true), (4005, true)];
        let counts = readings.map(|(second, is_idle)| {
            clock.note(0, is_idle, start + Duration::from_secs(second)).map(|idle| idle.as_secs())
        });
        assert_eq!(counts, [Some(0), Some(5), None, Some(0), Some(25), Some(0), Some(5)]);
    }
}
