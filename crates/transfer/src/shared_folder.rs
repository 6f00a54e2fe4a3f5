//! Whether a node has the submit host's own folders, and not just others at the same paths.
//!
//! A shared file system gives a folder the same inode number on every host. So do two disks that were made from one
//! image, which is why a folder on a host's own disk is taken for that of no other host's own disk.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use model::Text;

use crate::FolderIdentity;

/// From `linux/magic.h`, and OpenZFS: ext2 to ext4, XFS, Btrfs, F2FS, tmpfs, overlayfs, SquashFS and ZFS.
const OWN_DISKS: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994, 0x794c_7630, 0x7371_7368, 0x2fc1_2fc1];

/// Nothing if there is no such folder.
pub fn of(folder: &Path) -> Option<FolderIdentity> {
    let inode = folder.metadata().ok()?.ino();
    let is_own_disk = OWN_DISKS.contains(&(rustix::fs::statfs(folder).ok()?.f_type as u32));
    let disk_of = is_own_disk.then(|| Text(rustix::system::uname().nodename().to_bytes().to_vec()));
    Some(FolderIdentity { path: folder.into(), inode, disk_of })
}

pub fn is_here(theirs: &FolderIdentity) -> bool {
    of(theirs.path.as_path()).is_some_and(|ours| is_same(theirs, &ours))
}

/// One of the two hosts may serve its own disk to the other.
fn is_same(theirs: &FolderIdentity, ours: &FolderIdentity) -> bool {
    let are_two_disks = theirs.disk_of.is_some() && ours.disk_of.is_some() && theirs.disk_of != ours.disk_of;
    theirs.inode == ours.inode && !are_two_disks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_shared_if_it_has_the_same_inode_and_is_not_on_two_hosts_own_disks() {
        let on =
            |inode, host: Option<&str>| FolderIdentity { path: "/home".into(), inode, disk_of: host.map(Text::from) };
        assert!(is_same(&on(7, None), &on(7, None)));
        assert!(is_same(&on(7, Some("head")), &on(7, None)));
        assert!(is_same(&on(7, Some("head")), &on(7, Some("head"))));
        assert!(!is_same(&on(7, Some("head")), &on(7, Some("clone"))));
        assert!(!is_same(&on(7, None), &on(8, None)));
    }
}
