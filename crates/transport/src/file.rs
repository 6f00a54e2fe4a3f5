//! The small files that a daemon keeps about its cluster.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::Error;

/// All of it or nothing, and for the owner's eyes alone.
pub fn save(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Error> {
    let write = || {
        let fresh = path.with_extension("new");
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&fresh)?;
        file.write_all(content.as_ref())?;
        file.sync_all()?;
        fs::rename(&fresh, path)?;
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    };
    write().map_err(|source| Error::File { action: "write", path: path.to_owned(), source })
}

/// None if it is missing or damaged.
pub(super) fn load<M: proto::Message + Default>(path: &Path) -> Option<M> {
    M::decode(&fs::read(path).ok()?[..]).ok()
}
