//! The size of the node's local disk.

use std::fs;
use std::path::{Component, Path, PathBuf};

use model::Megabytes;
use nix::sys::statvfs::statvfs;

/// Where a confined snap sees the host's own tree. Its `/tmp` is a private one, and most other folders are absent.
const HOST_TREE: &str = "/var/lib/snapd/hostfs";
const MOST_LINKS: u32 = 40;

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
    if !host.join("etc").exists() {
        return folder.to_owned();
    }
    let mut links_left = MOST_LINKS;
    within(host, host.to_owned(), folder, &mut links_left)
}

/// Walks `path` from `at`, with `root` for `/`. The kernel would follow an absolute link into the snap's own tree.
fn within(root: &Path, mut at: PathBuf, path: &Path, links_left: &mut u32) -> PathBuf {
    for component in path.components() {
        match component {
            Component::RootDir => at = root.to_owned(),
            Component::ParentDir if at != root => _ = at.pop(),
            Component::Normal(name) => match fs::read_link(at.join(name)) {
                Ok(target) if *links_left > 0 => {
                    *links_left -= 1;
                    at = within(root, at, &target, links_left);
                }
                _ => at.push(name),
            },
            _ => {}
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_links_lead_to_the_hosts_folders() {
        let host = tempfile::tempdir().unwrap();
        let root = host.path();
        fs::create_dir(root.join("mnt")).unwrap();
        for (link, target) in [("scratch", "/mnt/fast"), ("mnt/fast", "../../nvme"), ("circle", "/circle")] {
            std::os::unix::fs::symlink(target, root.join(link)).unwrap();
        }
        let seen = |folder: &str| within(root, root.to_owned(), Path::new(folder), &mut 9);
        assert_eq!(seen("/scratch/tmp"), root.join("nvme/tmp"));
        assert_eq!(seen("/circle"), root.join("circle"));
    }
}
