//! A step's identity. It is the only text from a caller that becomes part of a path.

use crate::error::{Context, Result, failure};
use std::{fmt, path::Path};

/// Node, job, attempt and step, as they travel.
pub type WireKey = (String, u64, u32, u32);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, zbus::Type)]
pub struct Key {
    pub node: String,
    job: u64,
    attempt: u32,
    pub step: u32,
}

impl Key {
    pub fn new((node, job, attempt, step): WireKey) -> Result<Self> {
        let plain = node.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if !plain || !(1..=64).contains(&node.len()) || node.starts_with('.') {
            let rule = "it must be 1 to 64 letters, digits, dots, dashes or underscores, and not start with a dot";
            return failure(format_args!("use the node name {:?}", format!("{node:.80}")), rule);
        }
        Ok(Self { node, job, attempt, step })
    }

    /// The inverse of `to_string`, which names a step's record and its folder.
    pub fn parse(name: &str) -> Option<Self> {
        let [step, attempt, job, node] = *name.rsplitn(4, '.').collect::<Vec<_>>() else { return None };
        let key = Self::new((node.into(), job.parse().ok()?, attempt.parse().ok()?, step.parse().ok()?)).ok()?;
        (key.to_string() == name).then_some(key)
    }

    pub fn all_in(dir: &Path) -> Result<Vec<Self>> {
        let entries = std::fs::read_dir(dir).doing(format_args!("list {}", dir.display()))?;
        Ok(entries.filter_map(|entry| Self::parse(entry.ok()?.file_name().to_str()?)).collect())
    }

    pub fn job(&self) -> String {
        format!("{}.{}.{}", self.node, self.job, self.attempt)
    }

    pub fn with_step(&self, step: u32) -> Self {
        Self { step, ..self.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.job(), self.step)
    }
}
