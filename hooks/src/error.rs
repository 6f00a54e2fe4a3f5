//! Why a hook fails. snapd shows the message to whoever ran `snap`.

use std::fmt::Display;
use std::io;
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] config::Error),
    #[error(transparent)]
    Certificates(#[from] transport::Error),
    #[error("cannot {action}: {source}")]
    System { action: String, source: io::Error },
    #[error("`{command}` failed: {said}")]
    Command { command: String, said: String },
    #[error("cannot read what `snapctl get` printed: {0}")]
    Values(#[from] serde_json::Error),
    #[error(
        "join: job {0} of this host's own cluster is running, and joining another would kill it. Let the jobs end, or \
         scancel them; those that wait are kept"
    )]
    Running(model::JobId),
    #[error("compute.hardware-root is for dev mode only")]
    MadeUpMachine,
    #[error("{0} is not set; only snapd runs this")]
    OutsideSnap(&'static str),
    #[error("there is no account {0}, which snapd makes for this snap")]
    NoAccount(&'static str),
}

pub trait Context<T> {
    /// `action` follows the word "cannot".
    fn doing(self, action: impl Display, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn doing(self, action: impl Display, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::System { action: format!("{action} {}", path.display()), source: source.into() })
    }
}
