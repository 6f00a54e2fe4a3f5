//! The file in which a node remembers its GPUs.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use launch::GpuRecord;

#[derive(Debug, thiserror::Error)]
#[error("they cannot be recorded in {}: {source}", path.display())]
pub struct SaveError {
    path: PathBuf,
    source: io::Error,
}

pub struct RecordFile(PathBuf);

impl RecordFile {
    pub fn in_state(state: &Path) -> Self {
        Self(state.join("gpus"))
    }

    /// One that is damaged is as none, and is made again.
    pub fn load(&self) -> Option<GpuRecord> {
        let record = proto::frame::read(File::open(&self.0).ok()?);
        record.inspect_err(|error| tracing::warn!("cannot read {}: {error}", self.0.display())).ok()
    }

    /// It is synced, as a GPU is most often lost in a crash.
    pub fn save(&self, record: &GpuRecord) -> Result<(), SaveError> {
        let draft = self.0.with_extension("new");
        let save = || {
            let file = File::create(&draft)?;
            proto::frame::write(&file, record)?;
            file.sync_all()?;
            fs::rename(&draft, &self.0)
        };
        save().map_err(|source| SaveError { path: self.0.clone(), source })
    }
}
