//! A task's outputs: finding them on the node, and putting them in their places on the submit host.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use model::{BlobId, Text};
use wire::{FileEntry, Outputs};

use crate::content::{self, Sink, Source};
use crate::pack::{self, Packer};
use crate::paths::{self, Place};
use crate::plan::Task;
use crate::unpack::{self, Lasting};
use crate::{Error, Faults, failed_to};

/// The files at the top of a scratch folder, with enough of each to tell that it has changed.
#[derive(Default)]
pub struct Survey(BTreeMap<OsString, (u64, u64, i64, i64)>);

impl Survey {
    /// A link that leads out of the folder is no file of the job's. `scratch` has no link in its path.
    pub fn of(scratch: &Path) -> Result<Self, Error> {
        let look = |name: OsString| {
            let path = fs::canonicalize(scratch.join(&name)).ok().filter(|path| path.starts_with(scratch))?;
            let found = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            Some((name, (found.ino(), found.size(), found.mtime(), found.mtime_nsec())))
        };
        Ok(Self(pack::names(scratch)?.into_iter().filter_map(look).collect()))
    }

    fn since(self, before: &Self) -> Vec<Text> {
        self.0.into_iter().filter(|(name, now)| before.0.get(name) != Some(now)).map(|(name, _)| name.into()).collect()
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
    let mut listed = match task.wanted().listed {
        Some(listed) => listed,
        None => faults.note(Survey::of(scratch))?.unwrap_or_default().since(before),
    };
    listed.retain(|item| matches!(faults.note(paths::check_output(item)), Ok(Some(()))));
    let mut packer = Packer::for_outputs(sink, scratch.to_owned(), faults);
    listed.iter().try_for_each(|item| packer.add(scratch, item))?;
    let (entries, mut seen) = (packer.entries, BTreeMap::new());
    for entry in entries {
        match seen.insert(entry.name.clone(), entry.content.clone()) {
            Some(earlier) if earlier == entry.content => {}
            Some(_) => _ = faults.note::<()>(Err(Error::unfit(entry.name, "is the name of two outputs")))?,
            None => outputs.entries.push(entry),
        }
    }
    content::root(sink, &outputs)
}

/// Writes all that can be written. With `into`, everything goes to that folder, and remaps are left aside.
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
    for entry in &outputs.entries {
        faults.note(wanted.place(&entry.name, entry.content.is_none()).and_then(|place| put(source, entry, place)))?;
    }
    let mut written = BTreeSet::new();
    for (content, path) in [outputs.stdout, outputs.stderr].iter().zip(&streams) {
        if let (Some(content), Some(path)) = (content, path) {
            faults.note(unpack::named(source, path, content, !written.insert(path) || task.append))?;
        }
    }
    Ok(faults)
}

fn put(source: &mut dyn Source, entry: &FileEntry, place: Place) -> Result<(), Error> {
    // The node has no say in a file's date.
    let entry = &FileEntry { modified: None, ..entry.clone() };
    match (place, &entry.content) {
        (Place::Beneath(folder, name), _) => unpack::beneath(source, &folder, &name, entry, Lasting::Durable),
        (Place::Named(path), None) => fs::create_dir_all(&path).map_err(failed_to("make", &path)),
        (Place::Named(path), Some(content)) => {
            let is_new = !path.exists();
            let file = unpack::named(source, &path, content, false)?;
            let _ = is_new.then(|| file.set_permissions(Permissions::from_mode(entry.mode & 0o777)));
            Ok(())
        }
    }
}
