//! Which name a file has at each end, by HTCondor's rules, and which returned names are believed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use model::Text;

use crate::{Error, FileEntry, Remap};

/// The folders inside one another in what is transferred.
pub const DEPTH: usize = 128;

/// The parts of a name that stays beneath the folder that it is relative to.
pub fn parts(name: &Text) -> Result<Vec<&OsStr>, Error> {
    let parts: Vec<&[u8]> = name.as_bytes().split(|byte| *byte == b'/').collect();
    let is_plain = |part: &&[u8]| !matches!(*part, b"" | b"." | b"..") && !part.contains(&0);
    if parts.len() > DEPTH || !parts.iter().all(is_plain) {
        return Err(Error::unfit(name.clone(), "is not a name inside the job's folder"));
    }
    Ok(parts.into_iter().map(OsStr::from_bytes).collect())
}

/// What a listed path is called at the other end: its last part. Nothing for `folder/`, which stands for what is in it.
pub fn transferred_name(listed: &Text) -> Option<Text> {
    let last = listed.as_bytes().rsplit(|byte| *byte == b'/').next()?;
    (!matches!(last, b"" | b"." | b"..")).then(|| last.into())
}

/// A listed output must lie in the scratch folder.
pub fn check_output(listed: &Text) -> Result<(), Error> {
    let leaves = listed.as_bytes().split(|byte| *byte == b'/').any(|part| part == b"..");
    if listed.is_empty() || listed.as_path().is_absolute() || leaves {
        return Err(Error::unfit(listed.clone(), "is not in the scratch folder: an output is named relative to that"));
    }
    Ok(())
}

/// Where a returned name goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// The owner named this very path.
    Named(PathBuf),
    /// The owner named the folder, and the node the rest.
    Beneath(PathBuf, Text),
}

impl Destination {
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Named(path) => path.clone(),
            Self::Beneath(folder, name) => folder.join(name.as_path()),
        }
    }

    /// Beside this one, as `result.2` is beside `result`.
    pub fn numbered(&self, number: u32) -> Self {
        match self {
            Self::Named(path) => Self::Named(path.with_added_extension(number.to_string())),
            Self::Beneath(folder, name) => {
                Self::Beneath(folder.clone(), name.as_path().with_added_extension(number.to_string()).into())
            }
        }
    }
}

/// Whether a remap of `from` can apply to anything that comes back. One with a pattern may.
pub fn may_match(from: &Text, listed: Option<&[Text]>) -> bool {
    let varies = |text: &Text| text.as_bytes().contains(&b'%');
    let Some(listed) = listed else { return from.as_path().iter().count() == 1 && from.as_bytes() != b"." };
    let fits = |top: Text| varies(&top) || from.as_path().starts_with(top.as_path());
    listed.iter().any(|item| item == from || varies(from) || transferred_name(item).is_none_or(fits))
}

/// What the owner asked to get back, with its patterns expanded.
#[derive(Debug, Default)]
pub struct RequestedOutputs {
    pub folder: PathBuf,
    pub listed: Option<Vec<Text>>,
    pub remaps: Vec<Remap>,
}

impl RequestedOutputs {
    pub fn destination(&self, entry: &FileEntry) -> Result<Destination, Error> {
        if !self.includes(entry)? {
            return Err(Error::unfit(entry.name.clone(), "is not among the outputs that were asked for"));
        }
        let matches = self.remaps.iter().filter_map(|remap| {
            let rest = entry.name.as_path().strip_prefix(self.remapped_name(remap, entry)?.as_path()).ok()?;
            Some((rest, self.folder.join(remap.to.as_path())))
        });
        // The remap that covers most of the name wins.
        Ok(match matches.min_by_key(|(rest, _)| rest.as_os_str().len()) {
            Some((rest, to)) if rest == Path::new("") => Destination::Named(to),
            Some((rest, to)) => Destination::Beneath(to, rest.into()),
            None => Destination::Beneath(self.folder.clone(), entry.name.clone()),
        })
    }

    fn includes(&self, entry: &FileEntry) -> Result<bool, Error> {
        let parts = parts(&entry.name)?;
        Ok(match &self.listed {
            None => parts.len() == 1 && entry.content.is_some(),
            Some(listed) => {
                listed.iter().any(|item| transferred_name(item).is_none_or(|top| top.as_os_str() == parts[0]))
            }
        })
    }

    /// The returned name that a remap stands for, as far as this entry goes. A remap may call an output by the path
    /// under which it was listed, which tells two of one name apart.
    fn remapped_name(&self, remap: &Remap, entry: &FileEntry) -> Option<Text> {
        let listed = self.listed.as_deref().unwrap_or_default();
        if !listed.contains(&remap.from) {
            return Some(remap.from.clone());
        }
        let own_item = entry.listed.and_then(|position| listed.get(position as usize));
        match (own_item, transferred_name(&remap.from)) {
            (Some(item), top) if *item == remap.from => Some(top.unwrap_or_default()),
            (None, Some(top)) => Some(top),
            // It is the remap of another item of the same name.
            (Some(_), Some(top)) if top == remap.from => None,
            _ => Some(remap.from.clone()),
        }
    }
}
