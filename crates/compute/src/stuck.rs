//! Steps whose processes have outlived SIGKILL. Each keeps the node drained, and its job from being cleared here.

use std::collections::BTreeMap;
use std::fs;

use launch::{JobKey, StepKey};
use model::{StepId, Text};

use crate::job_records::JobRecords;

/// The reason for each of a job's steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StuckSteps {
    reasons: BTreeMap<u32, String>,
}

proto::message!(StuckSteps { reasons });

pub struct StuckJobs {
    saved: JobRecords<StuckSteps>,
    jobs: BTreeMap<JobKey, StuckSteps>,
}

impl StuckJobs {
    pub fn new(saved: JobRecords<StuckSteps>) -> Self {
        Self { jobs: saved.load(|_| true).into_iter().collect(), saved }
    }

    pub fn set(&mut self, key: StepKey, reason: Option<String>) {
        let record = self.jobs.entry(key.job_key()).or_default();
        let is_changed = match reason {
            Some(reason) => record.reasons.insert(key.step.0, reason.clone()) != Some(reason),
            None => record.reasons.remove(&key.step.0).is_some(),
        };
        if is_changed {
            let remaining = if record.reasons.is_empty() { None } else { Some(&*record) };
            self.saved.save(key.job_key(), remaining);
        }
        self.jobs.retain(|_, record| !record.reasons.is_empty());
    }

    pub fn steps(&self) -> Vec<StepKey> {
        let jobs = self.jobs.iter();
        jobs.flat_map(|(key, record)| record.reasons.keys().map(|step| key.step(StepId(*step)))).collect()
    }

    pub fn contains(&self, key: JobKey) -> bool {
        self.jobs.contains_key(&key)
    }

    pub fn reason(&self) -> Option<String> {
        self.jobs.values().flat_map(|record| record.reasons.values()).next().cloned()
    }
}

/// Starts as Slurm's reason does. The name and what it waits in are left out where confinement hides them.
pub fn reason(key: StepKey, pid: Option<u64>) -> String {
    let Some(pid) = pid else { return format!("Kill task failed: a process of job {} does not end", key.job) };
    let read = |file: &str| {
        let word = fs::read(format!("/proc/{pid}/{file}")).ok()?;
        Some(Text::from(word.trim_ascii())).filter(|word| !matches!(word.as_bytes(), b"" | b"0"))
    };
    let name = read("comm").map(|name| format!(" ({name})")).unwrap_or_default();
    let wait = read("wchan").map(|function| format!("; it waits in {function}")).unwrap_or_default();
    format!("Kill task failed: process {pid}{name} of job {} does not end{wait}", key.job)
}
