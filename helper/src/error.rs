//! What can go wrong, and the D-Bus error that each kind becomes.

use std::fmt::Display;
use zbus::fdo;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the helper refuses uid {uid}: {reason}")]
    User { uid: u32, reason: String },
    #[error(
        "the helper refuses {}, as it does all system users (root, nobody and uids below {min}). Run the job as an \
         ordinary user, or allow them on the node with `sudo snap set stokehold-helper allow-system-users=true`",
        if *uid == 0 { "root".into() } else { format!("uid {uid}") }
    )]
    SystemUser { uid: u32, min: u32 },
    #[error("the helper serves only Stokehold's compute daemon, and {0}")]
    Caller(String),
    #[error("the helper has no step {0}")]
    UnknownStep(String),
    #[error("the helper cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

pub fn failure<T>(action: impl Display, cause: impl Display) -> Result<T> {
    Err(Error::Failed { action: action.to_string(), cause: cause.to_string() })
}

pub trait Context<T> {
    /// Names what was being done, in words that follow "cannot".
    fn doing(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T> {
        self.or_else(|cause| failure(action, cause))
    }
}

/// Every error that a caller is told of passes through here, so this is where refusals are logged.
impl From<Error> for fdo::Error {
    fn from(error: Error) -> Self {
        let reply = match error {
            Error::UnknownStep(_) => return Self::UnknownObject(error.to_string()),
            Error::User { .. } | Error::SystemUser { .. } | Error::Caller(_) => Self::AccessDenied,
            Error::Failed { .. } => Self::Failed,
        };
        tracing::warn!("{error}");
        reply(error.to_string())
    }
}
