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
use crate::paths::{self, Place};
use crate::plan::Task;
use crate::unpack::{self, Lasting};
use crate::{Content, Error, Faults, FileEntry, FileStamp, Outputs, failed_to};

/// The files at the top of a scratch folder, with enough of each to tell that it has changed.
#[derive(Default)]
pub struct Survey(pub Vec<FileStamp>);

impl Survey {
    /// A link that leads out of the folder is no file of the job's. `scratch` has no link in its path.
    pub fn of(scratch: &Path) -> Result<Self, Error> {
        let look = |name: OsString| {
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
        Ok(Self(pack::names(scratch)?.into_iter().filter_map(look).collect()))
    }

    fn since(self, before: &Self) -> Vec<Text> {
        let before: BTreeMap<&Text, &FileStamp> = before.0.iter().map(|stamp| (&stamp.name, stamp)).collect();
        self.0.into_iter().filter(|now| before.get(&now.name) != Some(&now)).map(|stamp| stamp.name).collect()
    }
}

/// Stores all that can be stored, and returns the root chunk. `streams` are the files that took output and errors.
pub fn collect(
    sink: &mut dyn Sink,
    task: &Task,
    (scratch, before): (&Path, &Survey),
    streams: &[Option<PathBuf>; 2],
    faults: &mut Faults,
) -> Result<Vec<u8>, Error> {
    let mut outputs = Outputs::default();
    // First, as they tell what happened, and room may run out.
    let named = [(&mut outputs.stdout, "standard output"), (&mut outputs.stderr, "standard error")];
    for ((content, name), path) in named.into_iter().zip(streams) {
        let Some(path) = path.as_ref().filter(|path| path.exists()) else { continue };
        let lost = |error: Error| if error.is_full() { Error::unfit(name, pack::NO_ROOM) } else { error };
        *content = faults.note(pack::file(sink, path).map_err(lost))?;
    }
    let listed = match task.wanted().listed {
        Some(listed) => listed,
        None => faults.note(Survey::of(scratch))?.unwrap_or_default().since(before),
    };
    let is_sound = |(_, item): &(u32, Text)| matches!(faults.note(paths::check_output(item)), Ok(Some(())));
    let listed: Vec<_> = (0..).zip(listed).filter(is_sound).collect();
    let mut packer = Packer::for_outputs(sink, scratch.to_owned(), faults);
    for (at, item) in listed {
        let first = packer.entries.len();
        packer.add(scratch, &item)?;
        packer.entries[first..].iter_mut().for_each(|entry| entry.listed = Some(at));
    }
    outputs.entries = packer.entries;
    content::root(sink, &outputs)
}

/// Writes all that can be written, and no output over another. With `into`, everything goes to that folder, remaps are
/// left aside, and a name that is taken gets a number.
pub fn deliver(source: &mut dyn Source, task: &Task, root: &BlobId, into: Option<&Path>) -> Result<Faults, Error> {
    let outputs: Outputs = content::load_root(source, root)?;
    let (mut wanted, mut streams, mut faults) = (task.wanted(), task.streams(), Faults::default());
    if let Some(folder) = into {
        fs::create_dir_all(folder).map_err(failed_to("make", folder))?;
        (wanted.folder, wanted.remaps) = (folder.to_owned(), Vec::new());
        streams = streams.map(|path| Some(folder.join(path?.file_name()?)));
    }
    // A job's folder that has gone is not made again, as it may be a mount that is missing.
    fs::metadata(&wanted.folder).map_err(failed_to("write in", &wanted.folder))?;
    let mut taken = BTreeMap::<PathBuf, &Content>::new();
    for ((content, path), mode) in [&outputs.stdout, &outputs.stderr].into_iter().zip(&streams).zip(task.open_modes()) {
        if let (Some(content), Some(path)) = (content, path) {
            let mode = if taken.contains_key(path) { OpenMode::Append } else { mode };
            faults.note(unpack::named(source, path, content, mode))?;
            taken.extend((content.size > 0 && path.is_file()).then(|| (path.clone(), content)));
        }
    }
    for entry in &outputs.entries {
        let is_free = |place: &Place| taken.get(&place.path()).is_none_or(|had| Some(*had) == entry.content.as_ref());
        let place = wanted.place(entry).and_then(|place| {
            let others = (2..).map(|number| place.numbered(number)).take_while(|_| into.is_some());
            let free = std::iter::once(place.clone()).chain(others).find(is_free);
            free.ok_or_else(|| Error::unfit(place.path(), "is the place of two outputs"))
        });
        let Some(place) = faults.note(place)? else { continue };
        let path = place.path();
        faults.note(put(source, entry, place, &wanted.folder))?;
        // A device, such as /dev/null, takes any number.
        taken.extend(entry.content.as_ref().filter(|_| path.is_file()).map(|content| (path, content)));
    }
    Ok(faults)
}

fn put(source: &mut dyn Source, entry: &FileEntry, place: Place, own_folder: &Path) -> Result<(), Error> {
    // The node has no say in a file's date.
    let entry = &FileEntry { modified: None, ..entry.clone() };
    match (place, &entry.content) {
        (Place::Beneath(folder, name), _) => {
            // No entry stands for the folder that `name/` is remapped to.
            if folder != own_folder {
                fs::create_dir_all(&folder).map_err(failed_to("make", &folder))?;
            }
            unpack::beneath(source, &folder, &name, entry, Lasting::Durable)
        }
        (Place::Named(path), None) => fs::create_dir_all(&path).map_err(failed_to("make", &path)),
        (Place::Named(path), Some(content)) => {
            let is_new = !path.exists();
            let file = unpack::named(source, &path, content, OpenMode::Truncate)?;
            let _ = is_new.then(|| file.set_permissions(Permissions::from_mode(entry.mode & 0o777)));
            Ok(())
        }
    }
}
