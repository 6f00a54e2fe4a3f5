//! From entries to files. Beneath the folder that its owner named, no link is ever followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, SystemTime};

use launch::stream::OpenMode;
use model::Text;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::content::{self, Source};
use crate::{Content, Error, FileEntry, failed_to, paths};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Whether what is written must outlast a crash of this host, because the spool's copy is about to go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Unsynced,
    Synced,
}

/// Makes `name` beneath `folder`, which exists. A file appears whole or not at all.
pub fn beneath(
    source: &mut dyn Source,
    folder: &Path,
    name: &Text,
    entry: &FileEntry,
    durability: Durability,
) -> Result<(), Error> {
    let path = folder.join(name.as_path());
    let parts = paths::parts(name)?;
    let (Some(content), Some((file_name, parents))) = (&entry.content, parts.split_last()) else {
        make_folders(folder, &parts, entry.mode | 0o700, &path)?;
        return Ok(());
    };
    let parent = make_folders(folder, parents, 0o700, &path)?;
    if is_in_the_way(&parent, file_name) {
        return Err(Error::unfit(path, "is in the way, and is not a file"));
    }
    let (draft, mut file) = create_draft(&parent).map_err(failed_to("write", &path))?;
    let written = content::write(source, content, &mut file, &path).and_then(|()| {
        set_attributes(&file, entry).map_err(failed_to("write", &path))?;
        publish(&file, &parent, &draft, file_name, durability).map_err(failed_to("write", &path))
    });
    if written.is_err() {
        let _ = fs::unlinkat(&parent, &draft, AtFlags::empty());
    }
    written
}

/// Opens the last of `parts`, making each that is missing. `path` is for errors.
fn make_folders(top: &Path, parts: &[&OsStr], mode: u32, path: &Path) -> Result<OwnedFd, Error> {
    let mut folder = fs::open(top, FOLDER, Mode::empty()).map_err(failed_to("write in", top))?;
    for part in parts {
        folder = enter(&folder, part, mode, path)?;
    }
    Ok(folder)
}

/// A file or a link is replaced, and anything else is left alone.
fn is_in_the_way(parent: &OwnedFd, name: &OsStr) -> bool {
    let Ok(stat) = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) else { return false };
    !matches!(FileType::from_raw_mode(stat.st_mode), FileType::RegularFile | FileType::Symlink)
}

fn create_draft(parent: &OwnedFd) -> io::Result<(String, File)> {
    let name = format!(".stokehold-{:016x}", u64::from_ne_bytes(ipc::random::bytes()?));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = fs::openat(parent, &name, flags, Mode::RUSR | Mode::WUSR)?;
    Ok((name, file.into()))
}

fn set_attributes(file: &File, entry: &FileEntry) -> io::Result<()> {
    // Some file systems, such as FAT, have no modes.
    let _ = fs::fchmod(file, Mode::from_bits_truncate(entry.mode & 0o777));
    match entry.modified.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))) {
        Some(time) => file.set_modified(time),
        None => Ok(()),
    }
}

/// Gives the finished draft its name.
fn publish(file: &File, parent: &OwnedFd, draft: &str, name: &OsStr, durability: Durability) -> io::Result<()> {
    if durability == Durability::Synced {
        file.sync_all()?;
    }
    fs::renameat(parent, draft, parent, name)?;
    if durability == Durability::Synced {
        let _ = fs::fsync(parent);
    }
    Ok(())
}

fn enter(parent: &OwnedFd, name: &OsStr, mode: u32, path: &Path) -> Result<OwnedFd, Error> {
    let made = fs::mkdirat(parent, name, Mode::from_bits_truncate(mode & 0o777));
    match fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty()) {
        Err(Errno::LOOP | Errno::NOTDIR) => Err(Error::unfit(path, "would have to go through a link or a file")),
        opened => opened.map_err(|error| made.err().unwrap_or(error)).map_err(failed_to("make", path)),
    }
}

/// To a path that its owner chose, and as a job on this host would write it: in place, making its folder if need be.
pub fn named(source: &mut dyn Source, path: &Path, content: &Content, mode: OpenMode) -> Result<File, Error> {
    let mut file = mode.open(path).map_err(failed_to("write", path))?;
    content::write(source, content, &mut file, path)?;
    if file.metadata().is_ok_and(|found| found.is_file()) {
        file.sync_all().map_err(failed_to("write", path))?;
    }
    Ok(file)
}
