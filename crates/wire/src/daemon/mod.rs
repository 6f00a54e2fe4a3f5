//! What only daemons need: certificates, mutual TLS, and links that notice when the other end falls silent.

mod authority;
mod dial;
mod identity;
pub mod link;

pub use authority::Authority;
pub use dial::{Backoff, Session, dial_controller};
pub use identity::{Identity, Peer, Role, Stream};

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
    #[error(transparent)]
    Io(#[from] io::Error),
}
