//! The warning that a partition gives a job whose GPUs are all idle.

use crate::{Time, TimeLimit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IdleGpuWarning {
    pub at: Time,
    /// The partition's `idle_gpu_warn` and `idle_gpu_end` at that time.
    pub warn_after: TimeLimit,
    pub end_after: TimeLimit,
}

impl IdleGpuWarning {
    /// What the owner is told when it no longer stands.
    pub const WITHDRAWN: &str = "the warning about idle GPUs is withdrawn";

    pub fn idle_seconds(&self) -> u64 {
        self.warn_after.seconds().unwrap_or(0)
    }

    /// How long the job then has to use a GPU. Absent where the partition only warns.
    pub fn grace_seconds(&self) -> Option<u64> {
        Some(self.end_after.seconds()?.saturating_sub(self.idle_seconds()))
    }

    /// The job is not ended before then.
    pub fn deadline(&self) -> Option<Time> {
        Some(self.at.plus_seconds(self.grace_seconds()?))
    }

    /// What the owner is told as it is given.
    pub fn notice(&self, job: &str) -> String {
        let idle = format!("the GPUs of job {job} have been idle for {}", self.warn_after);
        match self.grace_seconds().map(TimeLimit::from_seconds) {
            Some(grace) => format!("{idle}; it will be cancelled unless it uses one within {grace}"),
            None => format!("{idle}; if it does not need them, please free them for others"),
        }
    }
}
