//! Why a link could not be made.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} does not hold {expected}", path.display())]
    Pem { path: PathBuf, expected: &'static str },
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("the certificate cannot be used: {0}")]
    Certificate(&'static str),
    #[error("the controller refused: {0}")]
    Refused(model::Refusal),
    #[error("the controller is of an earlier release than this daemon: upgrade the controllers first")]
    OldController,
    #[error("wrong cluster: the two ends have their certificates, or the token, from different CAs")]
    WrongCluster,
    #[error("a certificate has expired: it was not renewed in time, or one of the two clocks is wrong")]
    Expired,
    #[error("the certificate of {0} has been revoked")]
    Revoked(String),
    #[error(
        "it leads in epoch {offered}, and epoch {seen} has been seen, so it was deposed. If its journal was restored \
         from a copy, remove {} and restart this daemon", path.display()
    )]
    Deposed { offered: u64, seen: u64, path: PathBuf },
    /// What went wrong at each of several addresses.
    #[error("{0}")]
    Unreached(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}
