//! The small files that a daemon keeps about its cluster.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::Error;

pub(super) const IDENTITY: &str = "identity.pem";

/// Replaces the file atomically. Only its owner may read it.
pub fn save(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    replace(path, content.as_ref()).map_err(|source| Error::File { action: "write", path: path.to_owned(), source })
}

fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    if let Some(folder) = path.parent() {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// None if it is missing or damaged.
pub(super) fn load<M: proto::Message + Default>(path: &Path) -> Option<M> {
    M::decode(&fs::read(path).ok()?[..]).ok()
}
