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
    #[error("the certificate cannot be used: there is none")]
    NoCertificate,
    #[error("the certificate cannot be used: it names no role that this release knows")]
    UnknownRole,
    #[error("the certificate cannot be used: the CA cannot vouch for clients")]
    UnusableAuthority,
    #[error("the certificate cannot be used: the CA's is damaged")]
    DamagedAuthority,
    #[error("the controller refused: {0}")]
    Refused(model::Refusal),
    #[error("the controller is of an earlier release than this daemon: upgrade the controllers first")]
    OldController,
    #[error("the cluster has other settings for this host")]
    OtherSettings(model::HostSettings),
    #[error("wrong cluster: the two ends have their certificates, or the token, from different CAs")]
    WrongCluster,
    #[error("a certificate has expired: it was not renewed in time, or one of the two clocks is wrong")]
    Expired,
    #[error("the certificate of {name} has been revoked")]
    Revoked { name: String },
    #[error(
        "it leads in epoch {offered}, and epoch {seen} has been seen, so it was deposed. If its journal was restored \
         from a copy, remove {} and restart this daemon", path.display()
    )]
    Deposed { offered: u64, seen: u64, path: PathBuf },
    /// What went wrong at each of several addresses.
    #[error("{}", describe_each(.0))]
    Unreached(Vec<(String, Error)>),
    #[error("no controller's address is known")]
    NoAddress,
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn describe_each(failures: &[(String, Error)]) -> String {
    let each: Vec<String> = failures.iter().map(|(address, error)| format!("{address}: {error}")).collect();
    each.join("; ")
}
