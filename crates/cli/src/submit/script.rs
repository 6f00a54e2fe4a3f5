//! Reading a batch script, or any other file, within a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use api::ScriptText;
use model::Text;
use model::limits::SCRIPT_BYTES;

use crate::{Error, Failure};

/// A batch script that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("Unable to read the script on standard input: {cause}")]
    StdinUnreadable { cause: io::Error },
    #[error("Unable to open file {name}: {cause}{hint}")]
    Unreadable { name: Text, cause: io::Error, hint: String },
}

impl Failure for ReadError {}

impl Failure for api::ScriptError {}

#[derive(Debug, thiserror::Error)]
#[error("it is past the limit of {} MiB", limit >> 20)]
struct TooLarge {
    limit: usize,
}

/// Reads to the end, unless that is further than `limit`.
pub fn read_within(source: impl Read, limit: usize, expected: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected.min(limit) + 1);
    if expected > limit || source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, TooLarge { limit }));
    }
    Ok(bytes)
}

pub fn read_file(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    read_within(file, limit, size.try_into().unwrap_or(usize::MAX))
}

pub fn from_stdin(warnings: &mut Vec<String>) -> Result<ScriptText, Error> {
    let bytes = read_within(io::stdin().lock(), SCRIPT_BYTES, 0)
        .map_err(|error| ReadError::StdinUnreadable { cause: error })?;
    checked(ScriptText::STDIN.into(), bytes, warnings)
}

/// Also gives the path at which it was found, for a bare name is looked for on PATH too.
pub fn from_file(name: &Text, warnings: &mut Vec<String>) -> Result<(ScriptText, PathBuf), Error> {
    let mut path = name.as_path().to_owned();
    let mut read = read_file(&path, SCRIPT_BYTES);
    if read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        && let Some(found) = on_path(name)
    {
        read = read_file(&found, SCRIPT_BYTES);
        path = found;
    }
    let bytes = read.map_err(|error| {
        let hint = super::error::hinted(super::words::hint(name.as_bytes()));
        Error::from(ReadError::Unreadable { name: name.clone(), cause: error, hint })
    })?;
    Ok((checked(name.clone(), bytes, warnings)?, path))
}

fn checked(name: Text, bytes: Vec<u8>, warnings: &mut Vec<String>) -> Result<ScriptText, Error> {
    let script = ScriptText::new(name, bytes)?;
    warnings.extend(script.warnings());
    Ok(script)
}

fn on_path(name: &Text) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").filter(|_| !name.as_bytes().contains(&b'/'))?;
    std::env::split_paths(&folders).map(|folder| folder.join(name.as_path())).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_source_is_refused_at_the_limit() {
        let said = read_within(io::repeat(b'#'), 1 << 20, 0).unwrap_err().to_string();
        assert!(said.contains("limit of 1 MiB"), "{said}");
    }
}
