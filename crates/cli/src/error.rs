//! How a command fails.

use std::fmt::Display;
use std::io::{self, Write};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `--help`, which ends a command early as a failure does.
    #[error("help was asked for")]
    Help,
    /// `--version`, likewise.
    #[error("the version was asked for")]
    Version,
    /// The command line could not be taken apart. Worded as getopt words it.
    #[error("{0}")]
    Usage(String),
    /// A sentence that says what failed, on which value, and what to do.
    #[error("{message}")]
    Failed { message: String, status: u8 },
    #[error(transparent)]
    Cluster(#[from] wire::client::Error),
    #[error(transparent)]
    Value(#[from] model::ParseError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub fn failed(message: impl Display) -> Self {
        Self::Failed { message: message.to_string(), status: 1 }
    }

    /// The cluster's refusal, if that is what this is.
    pub fn refusal(&self) -> Option<&model::Refusal> {
        match self {
            Self::Cluster(wire::client::Error::Refused(refusal)) => Some(refusal),
            _ => None,
        }
    }

    /// Says so on standard error, and gives the exit status.
    pub fn report(&self, command: &str) -> u8 {
        match self {
            // As if killed by SIGPIPE, which is how `squeue | head` ends in Slurm.
            Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe => return 141,
            Self::Usage(message) => say(command, format!("{message}\nTry \"{command} --help\" for more information")),
            error => say(command, format!("error: {error}")),
        }
        if let Self::Failed { status, .. } = self { *status } else { 1 }
    }
}

impl From<model::Refusal> for Error {
    fn from(refusal: model::Refusal) -> Self {
        Self::Cluster(refusal.into())
    }
}

/// One line on standard error, after the command's name. Unlike `eprintln!`, it does not panic when that is closed.
pub fn say(command: &str, message: impl Display) {
    let _ = io::stderr().write_all(format!("{command}: {message}\n").as_bytes());
}
