//! What only daemons need: certificates, mutual TLS, and links that notice when the other end falls silent.

mod authority;
mod dial;
pub mod enrol;
mod epoch;
pub mod file;
mod identity;
pub mod link;
mod membership;
pub mod metrics;
mod notice;
mod witness;

pub use authority::Authority;
pub use dial::{Backoff, Session, dial_controller, reach_controller};
pub use identity::{Identity, Peer, Role, Stream};
pub use membership::{Membership, Standing};
pub use witness::Witness;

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
