//! What snapd tells a hook by the way that it starts it.

use std::path::PathBuf;

use crate::error::Error;

/// A folder that snapd names in the environment.
pub fn snap_folder(variable: &'static str) -> Result<PathBuf, Error> {
    std::env::var_os(variable).map(PathBuf::from).ok_or(Error::OutsideSnap(variable))
}

/// The name that this executable was called as. Each hook is a link to one.
pub fn called_as() -> String {
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    called.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
