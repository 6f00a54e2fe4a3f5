//! Users and groups as a command line names them.

pub use api::names::{group, me, user, user_name};
use model::{Gid, Text, Uid};
use nix::unistd::{Group, User};

use crate::{Error, Failure};

/// A name that the host does not know.
#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error("Invalid user: {name}")]
    User { name: Text },
    #[error("Invalid group: {name}")]
    Group { name: Text },
}

impl Failure for NameError {}

/// From a name or a number.
pub fn uid(name: &str) -> Result<Uid, Error> {
    let found = User::from_name(name).ok().flatten().map(|user| user.uid.as_raw()).or_else(|| name.parse().ok());
    found.map(Uid).ok_or_else(|| Error::from(NameError::User { name: Text::from(name) }))
}

/// From a name or a number.
pub fn gid(name: &str) -> Result<Gid, Error> {
    let found = Group::from_name(name).ok().flatten().map(|group| group.gid.as_raw()).or_else(|| name.parse().ok());
    found.map(Gid).ok_or_else(|| Error::from(NameError::Group { name: Text::from(name) }))
}
