//! Why a call failed.

use std::io;
use std::path::PathBuf;

use model::Refusal;

/// Why a call to the cluster failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cluster understood the request, and said no.
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "Unable to contact slurm controller: there is no gateway at {}: {source}. Run `stokehold doctor`, or set \
         STOKEHOLD_SOCKET for a cluster from `stokehold dev`", path.display()
    )]
    NoGateway { path: PathBuf, source: io::Error },
    #[error(
        "Access/permission denied: the cluster at {} serves only the user who started it. One that root starts serves \
         everybody", .0.display()
    )]
    Private(PathBuf),
    /// The request never reached the controller.
    #[error("Unable to contact slurm controller: gave up after {seconds} s: {cause}")]
    Unreachable { seconds: u64, cause: String },
    /// It may have.
    #[error(
        "Unable to contact slurm controller: no answer in {seconds} s: {cause}. The outcome is unknown, but a request \
         that has not taken effect by now never will"
    )]
    Unanswered { seconds: u64, cause: String },
    #[error("the cluster gave an answer that this command does not know; they may be of different releases")]
    Unexpected,
    #[error("this command cannot read the cluster's answer; they may be of different releases: {0}")]
    Unreadable(io::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }
}
