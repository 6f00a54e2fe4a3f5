//! The folders that steps own. Root makes and removes the folder itself, and never looks inside.

use crate::{account::Identity, error::Context, error::Result, error::failure};
use nix::unistd::{geteuid, setfsgid, setfsuid};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::{fs, fs::DirBuilder, fs::Permissions, io, io::ErrorKind, path::Path, path::PathBuf};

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
    made.and_then(|()| owner.map_or(Ok(()), |user| chown(dir, Some(user.uid.as_raw()), Some(user.gid.as_raw()))))
        .doing(format_args!("make the folder {}", dir.display()))
}

/// What cannot be removed is logged and left for the next start-up, since it holds no CPU or memory.
pub async fn remove(dir: PathBuf) {
    if or_gone(fs::remove_dir(&dir)).is_err() {
        let warn = |error, dir: &Path| tracing::warn!("cannot remove {}: {error}", dir.display());
        let work = move || empty_as_owner(&dir).and_then(|()| fs::remove_dir(&dir)).map_err(|error| warn(error, &dir));
        let _ = tokio::task::spawn_blocking(work).await;
    }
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
    let mut waiting = unlock(top).map(|()| vec![top.to_owned()])?;
    while let Some(dir) = waiting.pop() {
        for entry in fs::read_dir(&dir)?.collect::<io::Result<Vec<_>>>()? {
            if entry.file_type()?.is_dir() {
                let moved = top.join(crate::record::random_id()?);
                unlock(&entry.path()).and_then(|()| fs::rename(entry.path(), &moved))?;
                waiting.push(moved);
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        (dir != top).then(|| fs::remove_dir(dir)).transpose()?;
    }
    Ok(())
}

/// A removal has done its work if the thing was not there.
pub fn or_gone(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
