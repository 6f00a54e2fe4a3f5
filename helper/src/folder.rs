//! The folders that steps own. Root makes and removes the folder itself, and never looks inside.

use crate::account::Identity;
use crate::error::{Context, Result, failure};
use nix::unistd::{geteuid, setfsgid, setfsuid};
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

/// Makes or checks one of the helper's own two folders, and returns its absolute path.
pub fn claim(dir: &Path, mode: u32) -> Result<PathBuf> {
    let action = format!("use the folder {}", dir.display());
    DirBuilder::new().recursive(true).mode(0o711).create(dir).doing(&action)?;
    let found = fs::metadata(dir).doing(&action)?;
    if found.uid() != geteuid().as_raw() || found.mode() & 0o002 != 0 {
        return failure(action, "another user owns it or may write in it");
    }
    fs::set_permissions(dir, Permissions::from_mode(mode)).doing(&action)?;
    dir.canonicalize().doing(&action)
}

pub fn make(dir: &Path, owner: &Identity) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(dir)?;
    chown(dir, Some(owner.uid.as_raw()), Some(owner.gid.as_raw()))
}

/// What cannot be removed is logged and left for the next start-up, since it holds no CPU or memory.
pub async fn remove(dir: PathBuf) {
    if if_present(fs::remove_dir(&dir)).is_ok() {
        return;
    }
    let warn = |dir: &Path, error| tracing::warn!("cannot remove {}: {error}", dir.display());
    let remove = move || empty_as_owner(&dir).and_then(|()| fs::remove_dir(&dir)).map_err(|error| warn(&dir, error));
    let _ = tokio::task::spawn_blocking(remove).await;
}

/// These ids belong to the calling thread alone, and a uid other than 0 switches off its power over files.
fn empty_as_owner(dir: &Path) -> io::Result<()> {
    let owner = fs::symlink_metadata(dir)?;
    let own_gid = setfsgid(owner.gid().into());
    let own_uid = setfsuid(owner.uid().into());
    // The call reports no failure, but a second one returns what the first achieved.
    let is_owner = setfsuid(owner.uid().into()).as_raw() == owner.uid() && owner.is_dir();
    let emptied = if is_owner { empty(dir) } else { Err(ErrorKind::PermissionDenied.into()) };
    setfsuid(own_uid);
    setfsgid(own_gid);
    emptied
}

/// Deeper folders are moved up to the top, so that no depth can exhaust the stack, descriptors or a path's length.
fn empty(top: &Path) -> io::Result<()> {
    let unlock = |dir: &Path| fs::set_permissions(dir, Permissions::from_mode(0o700));
    unlock(top)?;
    let mut waiting = vec![top.to_owned()];
    while let Some(dir) = waiting.pop() {
        for entry in fs::read_dir(&dir)?.collect::<io::Result<Vec<_>>>()? {
            if entry.file_type()?.is_dir() {
                let moved = top.join(zbus::Guid::generate().as_str());
                unlock(&entry.path())?;
                fs::rename(entry.path(), &moved)?;
                waiting.push(moved);
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        if dir != top {
            fs::remove_dir(dir)?;
        }
    }
    Ok(())
}

/// None if the file is not there. A cgroup's gives ENODEV once that has been removed.
pub fn if_present<T>(done: io::Result<T>) -> io::Result<Option<T>> {
    match done {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV)) => Ok(None),
        done => done.map(Some),
    }
}
