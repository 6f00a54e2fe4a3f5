//! The hooks of both snaps, and what their services do before they start.
//!
//! [`strict`] runs confined. [`classic`] runs as root on the host, where it touches only its own files under
//! `/usr/local`. Neither reads anything that a user wrote.

pub mod classic;
mod copies;
mod file;
pub mod leaving;
mod snapctl;
pub mod strict;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] config::Error),
    #[error(transparent)]
    Certificates(#[from] wire::daemon::Error),
    #[error("cannot {action}: {source}")]
    System { action: String, source: io::Error },
    #[error("`{command}` failed: {said}")]
    Command { command: String, said: String },
    #[error(
        "join: job {0} of this host's own cluster is running, and joining another would kill it. Let the jobs end, or \
         scancel them; those that wait are kept"
    )]
    Running(model::JobId),
    #[error("{0} is not set; only snapd runs this")]
    OutsideSnap(&'static str),
    #[error("there is no account {0}, which snapd makes for this snap")]
    NoAccount(&'static str),
}

trait Doing<T> {
    /// `action` follows the word "cannot".
    fn doing(self, action: impl Display, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Display, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::System { action: format!("{action} {}", path.display()), source: source.into() })
    }
}

/// A folder that snapd names in the environment.
fn snap_folder(variable: &'static str) -> Result<PathBuf, Error> {
    std::env::var_os(variable).map(PathBuf::from).ok_or(Error::OutsideSnap(variable))
}

/// The name that this executable was called as. Each hook is a link to one.
pub fn called_as() -> String {
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    called.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
