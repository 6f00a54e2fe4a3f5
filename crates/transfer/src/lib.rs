//! Packs and unpacks the files that travel with a job. It runs in the commands and in `step`, always as the files' owner,
//! and never in a daemon.
//!
//! Everything goes a chunk at a time, each named by its SHA-256. So memory is bounded, equal content is stored once, and
//! a transfer resumes by repeating one request.

pub mod content;
mod encoding;
pub mod landmark;
pub mod outputs;
pub mod pack;
pub mod paths;
pub mod plan;
mod records;
pub mod spool;
#[cfg(test)]
mod tests;
pub mod unpack;

pub use records::*;

use std::io;
use std::path::Path;

use model::{BlobId, RefusalKind, Text};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] api::Error),
    #[error("cannot {action} {path}: {}", plainly(source))]
    File { action: &'static str, path: Text, source: io::Error },
    #[error("{path} {why}")]
    Unfit { path: Text, why: &'static str },
    #[error("the limit is {0} {1}")]
    Limit(usize, &'static str),
    #[error("what the spool holds is damaged: {0}")]
    Damaged(&'static str),
}

impl Error {
    pub fn unfit(path: impl Into<Text>, why: &'static str) -> Self {
        Self::Unfit { path: path.into(), why }
    }

    /// Whether the quota or the spool's disk has no room.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Cluster(api::Error::Refused(refusal)) if refusal.kind == RefusalKind::Limit)
    }

    /// Whether the next file would fare no better.
    fn is_fatal(&self) -> bool {
        matches!(self, Self::Cluster(_)) && !self.is_full()
    }
}

/// As `strerror` has it.
fn plainly(error: &io::Error) -> String {
    let shown = error.to_string();
    shown.split_once(" (os error").map_or(shown.as_str(), |(words, _)| words).to_owned()
}

/// For `map_err`. `action` stands between "cannot" and the path.
pub fn failed_to<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> Error {
    move |source| Error::File { action, path: path.into(), source: source.into() }
}

pub fn digest(bytes: &[u8]) -> BlobId {
    BlobId(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().to_vec())
}

/// What went wrong with some files, while the others went ahead.
#[derive(Debug, Default)]
pub struct Faults {
    told: Vec<String>,
    untold: usize,
}

impl Faults {
    const TOLD: usize = 3;

    /// Gives back an error after which nothing can go ahead.
    pub fn note<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) if self.told.len() < Self::TOLD => self.told.push(error.to_string()),
            Err(_) => self.untold += 1,
        }
        Ok(None)
    }

    pub fn summary(&self) -> Option<String> {
        let more = if self.untold > 0 { format!("; and {} more", self.untold) } else { String::new() };
        (!self.told.is_empty()).then(|| self.told.join("; ") + &more)
    }
}
