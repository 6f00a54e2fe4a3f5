//! A job's `TMPDIR`. One of its own is made by its first step on the node, and removed by a `step` that compute starts
//! for that alone once the job has ended. Both are the job's owner, and others may write beside it.

use std::env::set_current_dir;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use launch::ProgramOutcome;
use model::Text;
use model::environment::Environment;
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use crate::error::Doing;

const PRIVATE: u32 = 0o700;

/// Sets `TMPDIR`, to `own` where the site gives jobs one. The submitter's is often one that only the login host has.
pub fn provide(own: Option<&Text>, environment: &mut Environment, notices: &mut Vec<String>) {
    let (folder, made) = match (own, environment.get("TMPDIR").filter(|folder| !folder.is_empty())) {
        (Some(own), _) => (own.clone(), make_own(own.as_path())),
        (None, Some(chosen)) => (chosen.clone(), fs::create_dir_all(chosen.as_path())),
        (None, None) => return environment.set("TMPDIR", "/tmp"),
    };
    match made.doing(format_args!("make TMPDIR {folder}")) {
        Ok(()) => environment.set("TMPDIR", folder),
        Err(error) => {
            notices.push(format!("stokehold: warning: {error}; using /tmp"));
            environment.set("TMPDIR", "/tmp");
        }
    }
}

fn make_own(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(PRIVATE).create(folder) {
        // The job's umask may have taken from the mode.
        Ok(()) => fs::set_permissions(folder, Permissions::from_mode(PRIVATE)),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let found = fs::symlink_metadata(folder)?;
            // Whoever may write in a folder of this user's could have moved it here.
            if is_own(&found) && found.mode() & 0o022 == 0 { Ok(()) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}

/// A link to a folder is not.
fn is_own(found: &Metadata) -> bool {
    found.is_dir() && found.uid() == rustix::process::geteuid().as_raw()
}

pub fn remove(folder: &Text) -> ProgramOutcome {
    let removed = match fs::symlink_metadata(folder.as_path()) {
        Ok(found) if is_own(&found) => remove_tree(folder.as_path(), &found),
        Ok(_) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    let failure = removed.doing(format_args!("remove {folder}")).err().map(|error| error.to_string());
    ProgramOutcome { failure, ..ProgramOutcome::default() }
}

/// A folder that is being emptied.
struct Level {
    name: OsString,
    inode: u64,
    /// What is left in it.
    entries: Vec<OsString>,
}

/// Unlike `remove_dir_all`, it unlocks read-only folders, takes any depth, and keeps out of what the job has mounted.
/// It removes all that it can, and gives the first error.
fn remove_tree(top: &Path, found: &Metadata) -> io::Result<()> {
    let mut outcome = Ok(());
    let mut levels = vec![enter(top.as_os_str(), found)?];
    while let Some(level) = levels.last_mut() {
        let removed = match level.entries.pop() {
            Some(name) => fs::symlink_metadata(&name).and_then(|entry| {
                if entry.is_dir() {
                    enter(&name, &entry).map(|level| levels.push(level))
                } else {
                    fs::remove_file(&name)
                }
            }),
            None => {
                let name = std::mem::take(&mut level.name);
                levels.pop();
                set_current_dir("..")?;
                fs::remove_dir(name)
            }
        };
        if let Some(level) = levels.last() {
            check_place(level.inode)?;
        }
        outcome =
            outcome.and(removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }));
    }
    outcome
}

fn enter(name: &OsStr, found: &Metadata) -> io::Result<Level> {
    let attributes = statx(CWD, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?.stx_attributes;
    if attributes.contains(StatxAttributes::MOUNT_ROOT) {
        return Err(io::Error::new(ErrorKind::ResourceBusy, "something is mounted in it"));
    }
    // Another's folder cannot be unlocked, but may be open.
    let _ = fs::set_permissions(name, Permissions::from_mode(PRIVATE));
    let entries = fs::read_dir(name)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>()?;
    set_current_dir(name)?;
    check_place(found.ino())?;
    Ok(Level { name: name.to_owned(), inode: found.ino(), entries })
}

/// Nothing may be removed outside the tree, were a part of it moved or replaced by a link meanwhile.
fn check_place(inode: u64) -> io::Result<()> {
    if fs::metadata(".")?.ino() == inode { Ok(()) } else { Err(io::Error::other("a part of it was moved meanwhile")) }
}
