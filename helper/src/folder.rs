//! The folders that steps own. Root makes and removes the folder itself, and never looks inside.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use nix::unistd::{geteuid, setfsgid, setfsuid};

use crate::account::Identity;
use crate::error::{Context, Result, failure};

/// Makes or checks one of the helper's own two folders, and returns its absolute path.
pub fn claim(dir: &Path, mode: u32) -> Result<PathBuf> {
    let action = format!("use the folder {}", dir.display());
    DirBuilder::new().recursive(true).mode(0o711).create(dir).doing(&action)?;
    let found = fs::metadata(dir).doing(&action)?;
    if found.uid() != geteuid().as_raw() || found.mode() & 0o002 != 0 {
        return failure(action, "another user owns it or may write in it");
    }
    fs::set_permissions(dir, Permissions::from_mode(mode)).and_then(|()| dir.canonicalize()).doing(&action)
}

pub fn make(dir: &Path, owner: Option<&Identity>) -> Result<()> {
    let made = DirBuilder::new().mode(0o700).create(dir);
    made.and_then(|()| owner.map_or(Ok(()), |owner| chown(dir, Some(owner.uid), Some(owner.gid))))
        .doing(format_args!("make the folder {}", dir.display()))
}

/// What cannot be removed is logged and left for the next start-up, since it holds no CPU or memory.
pub async fn remove(dir: PathBuf) {
    if or_gone(fs::remove_dir(&dir)).is_ok() {
        return;
    }
    let work = move || {
        if let Err(error) = empty_as_owner(&dir).and_then(|()| fs::remove_dir(&dir)) {
            tracing::warn!("cannot remove {}: {error}", dir.display());
        }
    };
    let _ = tokio::task::spawn_blocking(work).await;
}

/// These ids belong to the calling thread alone, and a uid other than 0 switches off its power over files.
fn empty_as_owner(dir: &Path) -> io::Result<()> {
    let owner = fs::symlink_metadata(dir)?;
    let (gid, uid) = (setfsgid(owner.gid().into()), setfsuid(owner.uid().into()));
    // The call reports no failure, but a second one returns what the first achieved.
    let is_owner = setfsuid(owner.uid().into()).as_raw() == owner.uid() && owner.is_dir();
    let emptied = if is_owner { empty(dir) } else { Err(ErrorKind::PermissionDenied.into()) };
    setfsuid(uid);
    setfsgid(gid);
    emptied
}

/// Deeper folders are moved up to the top, so that no depth can exhaust the stack, descriptors or a path's length.
fn empty(top: &Path) -> io::Result<()> {
    let unlock = |dir: &Path| fs::set_permissions(dir, Permissions::from_mode(0o700));
    unlock(top)?;
    let mut waiting = vec![top.to_owned()];
    while let Some(dir) = waiting.pop() {
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            let mut path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
                continue;
            }
            unlock(&path)?;
            if dir != top {
                path = top.join(crate::record::random_id()?);
                fs::rename(entry.path(), &path)?;
            }
            waiting.push(path);
        }
        if dir != top {
            fs::remove_dir(dir)?;
        }
    }
    Ok(())
}

/// A removal has done its work if the thing was not there.
pub fn or_gone(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
