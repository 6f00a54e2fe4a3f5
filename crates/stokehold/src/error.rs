//! How a daemon or dev mode fails.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use model::Text;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] config::Error),
    #[error(transparent)]
    Certificates(#[from] transport::Error),
    #[error(transparent)]
    Cluster(#[from] api::Error),
    #[error(transparent)]
    Snap(#[from] hooks::Error),
    #[error(transparent)]
    Daemon(Box<dyn std::error::Error>),
    #[error("cannot {action}: {source}")]
    System { action: String, source: io::Error },
    #[error("cannot use the folder {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: &'static str },
    #[error("{} is missing; build or install the whole `stokehold` package", .0.display())]
    Missing(PathBuf),
    #[error("{origin}: dev mode chooses {key} itself")]
    Reserved { origin: config::Origin, key: &'static str },
    #[error("--set-node: `{0}` is not NODES:KEY=VALUE, with a key that starts with `compute.`")]
    NodeSetting(Text),
    #[error("--set-node: there is no node `{name}`; --nodes is {nodes}")]
    NoSuchNode { name: Text, nodes: usize },
    #[error("{0}: dev mode never powers down its host, so it takes no power.node-program")]
    PowersDown(config::Origin),
    #[error("{name} could not start ({status}): {cause}")]
    Start { name: String, status: String, cause: String },
    #[error("the cluster was not ready after {seconds} s: {cause}")]
    NotReady { seconds: u64, cause: String },
    #[error("the process that supervises the daemons was killed, so the cluster has been stopped")]
    Unsupervised,
    #[error("cannot run {program}: {source}")]
    Command { program: Text, source: io::Error },
}

impl Error {
    /// Says so on standard error, and gives the exit status.
    pub fn report(&self, verb: &str) -> u8 {
        say(verb, format_args!("error: {self}"));
        match self {
            Self::Command { source, .. } if source.kind() == io::ErrorKind::NotFound => 127,
            Self::Command { .. } => 126,
            _ => 1,
        }
    }
}

/// Unlike `eprintln!`, it does not panic when standard error is closed.
pub fn say(verb: &str, message: impl Display) {
    let _ = io::stderr().write_all(format!("stokehold {verb}: {message}\n").as_bytes());
}

pub trait Doing<T> {
    /// `action` follows the word "cannot".
    fn doing(self, action: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T, Error> {
        self.map_err(|source| Error::System { action: action.to_string(), source: source.into() })
    }
}
