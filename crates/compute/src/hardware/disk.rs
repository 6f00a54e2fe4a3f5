//! The size of the node's local disk.

use std::path::{Path, PathBuf};

use model::Megabytes;
use nix::sys::statvfs::statvfs;

/// Where a confined snap sees the host's own tree. Its `/tmp` is a private one, and most other folders are absent.
const HOST_TREE: &str = "/var/lib/snapd/hostfs";

/// Of the file system that holds the host's `folder`. Zero if there is no such folder.
pub fn size(folder: &Path) -> Megabytes {
    match statvfs(&as_seen_here(folder)) {
        Ok(figures) => Megabytes(figures.blocks().saturating_mul(figures.fragment_size()) >> 20),
        Err(cause) => {
            tracing::warn!("the node offers no local disk: compute.tmp-folder: {}: {cause}", folder.display());
            Megabytes(0)
        }
    }
}

fn as_seen_here(folder: &Path) -> PathBuf {
    let host = Path::new(HOST_TREE);
    // Outside a snap, that folder is empty or absent.
    if host.join("etc").exists() { host.join(folder.strip_prefix("/").unwrap_or(folder)) } else { folder.to_owned() }
}
