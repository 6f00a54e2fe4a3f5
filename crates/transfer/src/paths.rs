//! Which name a file has at each end, by HTCondor's rules, and which returned names are believed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use model::Text;
use wire::Remap;

use crate::Error;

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
#[derive(Debug, PartialEq)]
pub enum Place {
    /// The owner named this very path.
    Named(PathBuf),
    /// The owner named the folder, and the node the rest.
    Beneath(PathBuf, Text),
}

/// What the owner asked to get back, with its patterns expanded.
#[derive(Debug, Default)]
pub struct Wanted {
    pub folder: PathBuf,
    pub listed: Option<Vec<Text>>,
    pub remaps: Vec<Remap>,
}

impl Wanted {
    pub fn place(&self, name: &Text, is_folder: bool) -> Result<Place, Error> {
        let parts = parts(name)?;
        let is_asked_for = match &self.listed {
            None => parts.len() == 1 && !is_folder,
            Some(listed) => listed.iter().any(|item| landing(item).is_none_or(|top| top.as_os_str() == parts[0])),
        };
        if !is_asked_for {
            return Err(Error::unfit(name.clone(), "is not among the outputs that were asked for"));
        }
        let matches = self.remaps.iter().filter_map(|remap| {
            // An output may be called by the path under which it was listed.
            let is_listed = self.listed.as_ref().is_some_and(|listed| listed.contains(&remap.from));
            let from = landing(&remap.from).filter(|_| is_listed).unwrap_or_else(|| remap.from.clone());
            Some((name.as_path().strip_prefix(from.as_path()).ok()?, self.folder.join(remap.to.as_path())))
        });
        Ok(match matches.min_by_key(|(rest, _)| rest.as_os_str().len()) {
            Some((rest, to)) if rest == Path::new("") => Place::Named(to),
            Some((rest, to)) => Place::Beneath(to, rest.into()),
            None => Place::Beneath(self.folder.clone(), name.clone()),
        })
    }
}
