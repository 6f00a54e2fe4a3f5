//! What the usual listings show of waiting jobs that are no arrays, with no allocation for each.

use crate::{JobId, Time, TimeLimit, Uid};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Briefs {
    pub jobs: Vec<JobBrief>,
    /// One after another.
    pub names: Vec<u8>,
    /// Words that many of the jobs have.
    pub labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobBrief {
    pub id: JobId,
    pub uid: Uid,
    /// Where it starts and ends in `names`.
    pub name: (usize, usize),
    /// A label, with commas between the partitions.
    pub partitions: u32,
    /// Zero while it is held.
    pub priority: u32,
    /// A label, as Slurm words it.
    pub reason: u32,
    pub nodes: u32,
    pub cpus: u32,
    pub time_limit: TimeLimit,
    pub submitted: Time,
}

impl Briefs {
    pub fn add_name(&mut self, name: &[u8]) -> (usize, usize) {
        self.names.extend_from_slice(name);
        (self.names.len() - name.len(), self.names.len())
    }

    /// The number of this label, which is added if it is new.
    pub fn label(&mut self, text: &str) -> u32 {
        let number = self.labels.iter().position(|label| label == text).unwrap_or_else(|| {
            self.labels.push(text.to_owned());
            self.labels.len() - 1
        });
        number as u32
    }

    pub fn name_of(&self, job: &JobBrief) -> &[u8] {
        self.names.get(job.name.0..job.name.1).unwrap_or_default()
    }

    pub fn text_of(&self, label: u32) -> &str {
        self.labels.get(label as usize).map_or("", String::as_str)
    }

    pub fn append(&mut self, other: &Self) {
        let labels = Vec::from_iter(other.labels.iter().map(|text| self.label(text)));
        let label = |theirs: u32| labels.get(theirs as usize).copied().unwrap_or(u32::MAX);
        let (offset, _) = self.add_name(&other.names);
        self.jobs.extend(other.jobs.iter().map(|job| JobBrief {
            name: (job.name.0 + offset, job.name.1 + offset),
            partitions: label(job.partitions),
            reason: label(job.reason),
            ..*job
        }));
    }
}
