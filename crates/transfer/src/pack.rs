//! From files and folders to a list of entries.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use model::Text;
use rustix::fs::OFlags;

use crate::content::{self, Sink};
use crate::{Content, Error, Faults, FileEntry, failed_to, paths};

/// The files and folders in one input, or in all of a task's outputs.
pub const ENTRIES: usize = 100_000;

pub struct Packer<'a> {
    sink: &'a mut dyn Sink,
    /// For outputs: the folder that no link may lead out of, and the files that were passed over.
    outputs: Option<(PathBuf, &'a mut Faults)>,
    pub entries: Vec<FileEntry>,
}

/// Fails for anything but a plain file, and without waiting for a pipe's writer.
pub fn file(sink: &mut dyn Sink, path: &Path) -> Result<Content, Error> {
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32;
    let mut file = File::options().read(true).custom_flags(flags).open(path).map_err(failed_to("read", path))?;
    if !file.metadata().map_err(failed_to("read", path))?.is_file() {
        return Err(Error::unfit(path, NOT_PLAIN));
    }
    content::store(sink, &mut file, path)
}

const NOT_PLAIN: &str = "is neither a file nor a folder";
pub const NO_ROOM: &str = "is lost: the spool had no room for it";

impl<'a> Packer<'a> {
    /// It stops at the first fault.
    pub fn for_inputs(sink: &'a mut dyn Sink) -> Self {
        Self { sink, outputs: None, entries: Vec::new() }
    }

    /// `scratch` has no link in its path.
    pub fn for_outputs(sink: &'a mut dyn Sink, scratch: PathBuf, faults: &'a mut Faults) -> Self {
        Self { sink, outputs: Some((scratch, faults)), entries: Vec::new() }
    }

    /// `listed` is relative to `folder`. A file or folder goes under its last name, and `name/` is what is in a folder.
    pub fn add(&mut self, folder: &Path, listed: &Text) -> Result<(), Error> {
        let name = paths::transferred_name(listed).unwrap_or_default();
        self.visit(&folder.join(listed.as_path()), name.as_path(), 0)
    }

    fn visit(&mut self, path: &Path, name: &Path, depth: usize) -> Result<(), Error> {
        if self.entries.len() >= ENTRIES {
            return self.note_fault(Err(Error::Limit(ENTRIES, "files")));
        }
        let result = self.enter(path, name, depth);
        self.note_fault(result)
    }

    /// Among outputs a fault is noted and the rest go ahead. Among inputs it ends the packing.
    fn note_fault(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        let Some((scratch, faults)) = &mut self.outputs else { return result };
        // The scratch folder's own path would mean nothing to the user.
        let short = |path: Text| path.as_path().strip_prefix(&*scratch).map_or(path.clone(), Text::from);
        let result = result.map_err(|error| match error {
            Error::File { action, path, source } => Error::File { action, path: short(path), source },
            Error::Unfit { path, why } => Error::Unfit { path: short(path), why },
            error => error,
        });
        faults.note(result).map(drop)
    }

    fn enter(&mut self, path: &Path, name: &Path, depth: usize) -> Result<(), Error> {
        let found = fs::metadata(path).map_err(failed_to("read", path))?;
        if let Some((scratch, _)) = &self.outputs
            && !fs::canonicalize(path).map_err(failed_to("read", path))?.starts_with(scratch)
        {
            return Err(Error::unfit(path, "is a link that leads out of the scratch folder"));
        }
        let modified = self.outputs.is_none().then(|| found.mtime().try_into().unwrap_or(0));
        let entry = FileEntry { name: name.into(), mode: found.mode() & 0o777, modified, ..FileEntry::default() };
        if found.is_file() {
            let content = match file(self.sink, path) {
                Err(error) if error.is_full() && self.outputs.is_some() => return Err(Error::unfit(path, NO_ROOM)),
                stored => stored?,
            };
            self.entries.push(FileEntry { content: Some(content), ..entry });
            return Ok(());
        }
        if !found.is_dir() {
            return Err(Error::unfit(path, NOT_PLAIN));
        }
        if depth > 0 && path.is_symlink() {
            return Err(Error::unfit(path, "is a link to a folder, which is followed only if it is listed itself"));
        }
        if depth + 1 >= paths::DEPTH {
            return Err(Error::Limit(paths::DEPTH, "folders inside one another"));
        }
        if !entry.name.is_empty() {
            self.entries.push(entry);
        }
        for child in names(path)? {
            self.visit(&path.join(&child), &name.join(&child), depth + 1)?;
        }
        Ok(())
    }
}

/// Sorted, so that equal folders give equal lists.
pub fn names(folder: &Path) -> Result<Vec<std::ffi::OsString>, Error> {
    let list = || fs::read_dir(folder)?.take(ENTRIES + 1).map(|entry| Ok(entry?.file_name())).collect();
    let listed: std::io::Result<Vec<_>> = list();
    let mut names = listed.map_err(failed_to("read", folder))?;
    names.sort();
    if names.len() > ENTRIES { Err(Error::Limit(ENTRIES, "files")) } else { Ok(names) }
}
