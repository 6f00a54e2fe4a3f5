//! The small files that a daemon keeps about its cluster.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::Error;

pub(super) const IDENTITY: &str = "identity.pem";

/// Replaces the file atomically. Only its owner may read it.
pub fn save(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    save_with_mode(path, content, 0o600)
}

pub(super) fn save_with_mode(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<(), Error> {
    replace(path, content.as_ref(), mode).map_err(|source| Error::File {
        action: "write",
        path: path.to_owned(),
        source,
    })
}

fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    // A controller's threads may save the same file at once, and would share the draft.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let draft = path.with_extension("new");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    if mode != 0o600 {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    if let Some(folder) = path.parent() {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// None if it is missing or damaged.
pub fn load<M: proto::Message + Default>(path: &Path) -> Option<M> {
    M::decode(&fs::read(path).ok()?[..]).ok()
}
