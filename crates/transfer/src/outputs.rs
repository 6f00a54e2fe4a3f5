//! A task's outputs: finding them on the node, and putting them in their places on the submit host.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use launch::stream::OpenMode;
use model::{BlobId, Text};

use crate::content::{self, Sink, Source};
use crate::pack::{self, Packer};
use crate::paths::{self, Destination, RequestedOutputs};
use crate::plan::Task;
use crate::unpack::{self, Durability};
use crate::{Content, Error, Faults, FileEntry, FileStamp, Outputs, failed_to};

/// The files at the top of a scratch folder, with enough of each to tell that it has changed.
#[derive(Default)]
pub struct Snapshot(pub Vec<FileStamp>);

impl Snapshot {
    /// A link that leads out of the folder is no file of the job's. `scratch` has no link in its path.
    pub fn of(scratch: &Path) -> Result<Self, Error> {
        let stamp = |name: OsString| {
            let path = fs::canonicalize(scratch.join(&name)).ok().filter(|path| path.starts_with(scratch))?;
            let found = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            Some(FileStamp {
                name: name.into(),
                inode: found.ino(),
                size: found.size(),
                modified_seconds: found.mtime(),
                modified_nanoseconds: found.mtime_nsec(),
            })
        };
        Ok(Self(pack::names(scratch)?.into_iter().filter_map(stamp).collect()))
    }

    fn changed_since(self, before: &Self) -> Vec<Text> {
        let before: BTreeMap<&Text, &FileStamp> = before.0.iter().map(|stamp| (&stamp.name, stamp)).collect();
        self.0.into_iter().filter(|now| before.get(&now.name) != Some(&now)).map(|stamp| stamp.name).collect()
    }
}

/// Stores all that can be stored, and returns the root chunk. `streams` are the files that took output and errors.
pub fn collect(
    sink: &mut dyn Sink,
    task: &Task,
    scratch: &Path,
    before: &Snapshot,
    streams: &[Option<PathBuf>; 2],
    faults: &mut Faults,
) -> Result<Vec<u8>, Error> {
    // First, as they tell what happened, and room may run out.
    let stdout = collect_stream(sink, streams[0].as_deref(), "standard output", faults)?;
    let stderr = collect_stream(sink, streams[1].as_deref(), "standard error", faults)?;
    let listed = match task.requested_outputs().listed {
        Some(listed) => listed,
        None => faults.note(Snapshot::of(scratch))?.unwrap_or_default().changed_since(before),
    };
    let entries = collect_files(sink, scratch, listed, faults)?;
    content::root(sink, &Outputs { stdout, stderr, entries })
}

fn collect_stream(
    sink: &mut dyn Sink,
    path: Option<&Path>,
    name: &str,
    faults: &mut Faults,
) -> Result<Option<Content>, Error> {
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(None) };
    let stored = match pack::file(sink, path) {
        Err(error) if error.is_full() => Err(Error::unfit(name, pack::NO_ROOM)),
        stored => stored,
    };
    faults.note(stored)
}

fn collect_files(
    sink: &mut dyn Sink,
    scratch: &Path,
    listed: Vec<Text>,
    faults: &mut Faults,
) -> Result<Vec<FileEntry>, Error> {
    let mut valid = Vec::new();
    for (position, item) in (0..).zip(listed) {
        if faults.note(paths::check_output(&item))?.is_some() {
            valid.push((position, item));
        }
    }
    let mut packer = Packer::for_outputs(sink, scratch.to_owned(), faults);
    for (position, item) in valid {
        let first = packer.entries.len();
        packer.add(scratch, &item)?;
        for entry in &mut packer.entries[first..] {
            entry.listed = Some(position);
        }
    }
    Ok(packer.entries)
}

/// Writes all that can be written, and no output over another. With `into`, everything goes to that folder, remaps are
/// left aside, and a name that is taken gets a number.
pub fn deliver(source: &mut dyn Source, task: &Task, root: &BlobId, into: Option<&Path>) -> Result<Faults, Error> {
    let outputs: Outputs = content::load_root(source, root)?;
    let mut requested = task.requested_outputs();
    let mut streams = task.streams();
    if let Some(folder) = into {
        fs::create_dir_all(folder).map_err(failed_to("make", folder))?;
        requested.folder = folder.to_owned();
        requested.remaps.clear();
        streams = streams.map(|path| Some(folder.join(path?.file_name()?)));
    }
    // A job's folder that has gone is not made again, as it may be a mount that is missing.
    fs::metadata(&requested.folder).map_err(failed_to("write in", &requested.folder))?;
    let mut delivery = Delivery {
        source,
        requested,
        renames_clashes: into.is_some(),
        written: BTreeMap::new(),
        faults: Faults::default(),
    };
    for ((content, path), mode) in [&outputs.stdout, &outputs.stderr].into_iter().zip(streams).zip(task.open_modes()) {
        if let (Some(content), Some(path)) = (content, path) {
            delivery.write_stream(content, path, mode)?;
        }
    }
    for entry in &outputs.entries {
        delivery.write_entry(entry)?;
    }
    Ok(delivery.faults)
}

struct Delivery<'a> {
    source: &'a mut dyn Source,
    requested: RequestedOutputs,
    renames_clashes: bool,
    /// What each plain file has been given. A device, such as /dev/null, takes any number of outputs.
    written: BTreeMap<PathBuf, &'a Content>,
    faults: Faults,
}

impl<'a> Delivery<'a> {
    fn write_stream(&mut self, content: &'a Content, path: PathBuf, mode: OpenMode) -> Result<(), Error> {
        let mode = if self.written.contains_key(&path) { OpenMode::Append } else { mode };
        self.faults.note(unpack::named(self.source, &path, content, mode))?;
        if content.size > 0 && path.is_file() {
            self.written.insert(path, content);
        }
        Ok(())
    }

    fn write_entry(&mut self, entry: &'a FileEntry) -> Result<(), Error> {
        let destination = self.free_destination(entry);
        let Some(destination) = self.faults.note(destination)? else { return Ok(()) };
        let path = destination.path();
        self.faults.note(put(self.source, entry, destination, &self.requested.folder))?;
        if let Some(content) = &entry.content
            && path.is_file()
        {
            self.written.insert(path, content);
        }
        Ok(())
    }

    fn free_destination(&self, entry: &FileEntry) -> Result<Destination, Error> {
        let is_free = |destination: &Destination| {
            self.written.get(&destination.path()).is_none_or(|written| Some(*written) == entry.content.as_ref())
        };
        let destination = self.requested.destination(entry)?;
        if is_free(&destination) {
            return Ok(destination);
        }
        if self.renames_clashes
            && let Some(numbered) = (2..).map(|number| destination.numbered(number)).find(is_free)
        {
            return Ok(numbered);
        }
        Err(Error::unfit(destination.path(), "is the place of two outputs"))
    }
}

fn put(source: &mut dyn Source, entry: &FileEntry, destination: Destination, own_folder: &Path) -> Result<(), Error> {
    // The node has no say in a file's date.
    let entry = &FileEntry { modified: None, ..entry.clone() };
    match (destination, &entry.content) {
        (Destination::Beneath(folder, name), _) => {
            // No entry stands for the folder that `name/` is remapped to.
            if folder != own_folder {
                fs::create_dir_all(&folder).map_err(failed_to("make", &folder))?;
            }
            unpack::beneath(source, &folder, &name, entry, Durability::Synced)
        }
        (Destination::Named(path), None) => fs::create_dir_all(&path).map_err(failed_to("make", &path)),
        (Destination::Named(path), Some(content)) => {
            let is_new = !path.exists();
            let file = unpack::named(source, &path, content, OpenMode::Truncate)?;
            if is_new {
                let _ = file.set_permissions(Permissions::from_mode(entry.mode & 0o777));
            }
            Ok(())
        }
    }
}
