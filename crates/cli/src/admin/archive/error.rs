//! Why an archive was not written, read, loaded or purged.

use std::io;

use model::Text;

use crate::{Error, Failure};

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("cannot read {path}: it is read twice, and so must be a regular file")]
    NotRegular { path: Text },
    #[error("cannot read {path}: the archive is of a later release's format")]
    LaterFormat { path: Text },
    #[error("cannot read {path}: it is not an archive of Stokehold's")]
    NotAnArchive { path: Text },
    #[error("cannot read {path}: the archive is damaged: its checksum is wrong")]
    WrongChecksum { path: Text },
    #[error("cannot write {path}: {cause}")]
    Unwritable { path: Text, cause: io::Error },
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: Text, cause: io::Error },
    #[error("cannot sync {path}: {cause}")]
    NotSynced { path: Text, cause: io::Error },
    #[error("cannot read {path}: the archive is damaged: {cause}")]
    Damaged { path: Text, cause: io::Error },
    #[error("cannot read {path}: the archive is cut short, or damaged")]
    CutShort { path: Text },
    #[error("{cause}. {done} {jobs} so far; it is safe to run this again")]
    Interrupted { cause: Error, done: &'static str, jobs: String },
}

impl Failure for ArchiveError {}
