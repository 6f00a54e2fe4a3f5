//! Why a transfer failed, as a whole or for some of its files.

use std::io;
use std::path::Path;

use model::{RefusalKind, Text};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] api::Error),
    #[error("cannot {action} {path}: {}", strerror(source))]
    File { action: &'static str, path: Text, source: io::Error },
    #[error("{path} {why}")]
    Unfit { path: Text, why: &'static str },
    #[error("the limit is {0} {1}")]
    Limit(usize, &'static str),
    #[error("what the spool holds is damaged: {0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Upload(#[from] UploadError),
    /// No name could be drawn for what is to be spooled.
    #[error(transparent)]
    Random(io::Error),
}

/// Why a job's files cannot travel with it.
#[derive(Debug, thiserror::Error)]
pub enum UploadError {
    #[error("files are transferred to one node, and the job asks for more")]
    SeveralNodes,
    #[error("{described} tasks are described, and the job has {count}")]
    TaskCount { described: usize, count: u64 },
    #[error("the limit is {limit} tasks that have files of their own")]
    TooManyTasks { limit: u64 },
    #[error("{file} is a folder, and a file is needed")]
    NotAFile { file: Text },
    #[error("{other} and {path} would both be {name} on the node")]
    SameName { other: Text, path: Text, name: Text },
    #[error("{input}: inputs are read now, before %{letter} is known")]
    UnknownYet { input: Text, letter: char },
    #[error("{input}: URLs are not transferred; fetch it from the job itself")]
    Url { input: Text },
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

/// The system's message, without the number that Rust adds to it.
pub fn strerror(error: &io::Error) -> String {
    let shown = error.to_string();
    shown.split_once(" (os error").map_or(shown.as_str(), |(words, _)| words).to_owned()
}

/// For `map_err`. `action` stands between "cannot" and the path.
pub fn failed_to<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> Error {
    move |source| Error::File { action, path: path.into(), source: source.into() }
}

/// What went wrong with some files, while the others went ahead.
#[derive(Debug, Default)]
pub struct Faults {
    shown: Vec<String>,
    more: usize,
}

impl Faults {
    const MOST_SHOWN: usize = 3;

    /// Gives back an error after which nothing can go ahead.
    pub fn note<T>(&mut self, result: Result<T, Error>) -> Result<Option<T>, Error> {
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) if self.shown.len() < Self::MOST_SHOWN => self.shown.push(error.to_string()),
            Err(_) => self.more += 1,
        }
        Ok(None)
    }

    pub fn summary(&self) -> Option<String> {
        let more = if self.more > 0 { format!("; and {} more", self.more) } else { String::new() };
        (!self.shown.is_empty()).then(|| self.shown.join("; ") + &more)
    }
}
