//! Why bytes could not be read.

use std::io;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("{0} is cut short")]
    Truncated(&'static str),
    #[error(transparent)]
    Malformed(#[from] prost::DecodeError),
    #[error("code {code} for {enumeration} is not known to this release")]
    UnknownCode { enumeration: &'static str, code: i64 },
    #[error("this kind of {0} is not known to this release")]
    UnknownKind(&'static str),
    #[error("{0}")]
    Invalid(&'static str),
}

impl DecodeError {
    /// Whether a later release may have written it, and it is not damaged.
    pub fn is_from_later_release(&self) -> bool {
        matches!(self, Self::UnknownCode { .. } | Self::UnknownKind(_))
    }
}

impl From<DecodeError> for io::Error {
    fn from(error: DecodeError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}
