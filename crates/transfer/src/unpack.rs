//! From entries to files. Beneath the folder that its owner named, no link is ever followed.

use std::ffi::OsStr;
use std::fs::File;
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
pub enum Lasting {
    Scratch,
    Durable,
}

/// Makes `name` beneath `folder`, which exists. A file appears whole or not at all.
pub fn beneath(
    source: &mut dyn Source,
    folder: &Path,
    name: &Text,
    entry: &FileEntry,
    lasting: Lasting,
) -> Result<(), Error> {
    let (mut parts, path) = (paths::parts(name)?, folder.join(name.as_path()));
    let last = entry.content.as_ref().and_then(|content| Some((parts.pop()?, content)));
    let mut parent = fs::open(folder, FOLDER, Mode::empty()).map_err(failed_to("write in", folder))?;
    for part in parts {
        parent = enter(&parent, part, if last.is_some() { 0o700 } else { entry.mode | 0o700 }, &path)?;
    }
    let Some((last, content)) = last else { return Ok(()) };
    let there = fs::statat(&parent, last, AtFlags::SYMLINK_NOFOLLOW).map(|stat| FileType::from_raw_mode(stat.st_mode));
    if there.is_ok_and(|kind| !matches!(kind, FileType::RegularFile | FileType::Symlink)) {
        return Err(Error::unfit(path, "is in the way, and is not a file"));
    }
    let draft = ipc::random::bytes().map_err(failed_to("write", &path))?;
    let draft = format!(".stokehold-{:016x}", u64::from_ne_bytes(draft));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = fs::openat(&parent, &draft, flags, Mode::RUSR | Mode::WUSR);
    let mut file = File::from(file.map_err(failed_to("write", &path))?);
    let written = content::write(source, content, &mut file, &path).and_then(|()| {
        let finish = || {
            // Some file systems, such as FAT, have no modes.
            let _ = fs::fchmod(&file, Mode::from_bits_truncate(entry.mode & 0o777));
            let time =
                entry.modified.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)));
            time.into_iter().try_for_each(|time| file.set_modified(time))?;
            (lasting == Lasting::Durable).then(|| file.sync_all()).transpose()?;
            fs::renameat(&parent, &draft, &parent, last)?;
            let _ = (lasting == Lasting::Durable).then(|| fs::fsync(&parent));
            std::io::Result::Ok(())
        };
        finish().map_err(failed_to("write", &path))
    });
    written.inspect_err(|_| _ = fs::unlinkat(&parent, &draft, AtFlags::empty()))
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
