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
pub fn landing(listed: &Text) -> Option<Text> {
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
pub enum Place {
    /// The owner named this very path.
    Named(PathBuf),
    /// The owner named the folder, and the node the rest.
    Beneath(PathBuf, Text),
}

impl Place {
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
    listed.iter().any(|item| item == from || varies(from) || landing(item).is_none_or(fits))
}

/// What the owner asked to get back, with its patterns expanded.
#[derive(Debug, Default)]
pub struct Wanted {
    pub folder: PathBuf,
    pub listed: Option<Vec<Text>>,
    pub remaps: Vec<Remap>,
}

impl Wanted {
    pub fn place(&self, entry: &FileEntry) -> Result<Place, Error> {
        let (name, is_folder) = (&entry.name, entry.content.is_none());
        let parts = parts(name)?;
        let is_asked_for = match &self.listed {
            None => parts.len() == 1 && !is_folder,
            Some(listed) => listed.iter().any(|item| landing(item).is_none_or(|top| top.as_os_str() == parts[0])),
        };
        if !is_asked_for {
            return Err(Error::unfit(name.clone(), "is not among the outputs that were asked for"));
        }
        let listed = self.listed.as_deref().unwrap_or_default();
        let own = entry.listed.and_then(|at| listed.get(at as usize));
        let matches = self.remaps.iter().filter_map(|remap| {
            // An output may be called by the path under which it was listed, which tells two of one name apart.
            let from = match (listed.contains(&remap.from), landing(&remap.from)) {
                (true, top) if own == Some(&remap.from) => top.unwrap_or_default(),
                (true, Some(top)) if own.is_none() => top,
                (true, Some(top)) if top == remap.from => return None,
                _ => remap.from.clone(),
            };
            Some((name.as_path().strip_prefix(from.as_path()).ok()?, self.folder.join(remap.to.as_path())))
        });
        Ok(match matches.min_by_key(|(rest, _)| rest.as_os_str().len()) {
            Some((rest, to)) if rest == Path::new("") => Place::Named(to),
            Some((rest, to)) => Place::Beneath(to, rest.into()),
            None => Place::Beneath(self.folder.clone(), name.clone()),
        })
    }
}
