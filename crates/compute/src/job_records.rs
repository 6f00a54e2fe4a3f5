//! A folder with a file for each job, for what must hold through a restart of this daemon even while the controller is
//! away. Nothing is synced: after a power cut there is no job left.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::{fs, io};

use launch::JobKey;
use proto::Message;

pub struct JobRecords<M> {
    folder: PathBuf,
    record: PhantomData<M>,
}

impl<M: Message> JobRecords<M> {
    pub fn open(state: &Path, name: &str) -> io::Result<Self> {
        let folder = state.join(name);
        fs::create_dir_all(&folder)?;
        Ok(Self { folder, record: PhantomData })
    }

    /// The records of the jobs that pass `is_wanted`. All other files are removed.
    pub fn load(&self, is_wanted: impl Fn(JobKey) -> bool) -> Vec<(JobKey, M)> {
        let mut records = Vec::new();
        let Ok(entries) = fs::read_dir(&self.folder) else { return records };
        for entry in entries.flatten() {
            match Self::read(&entry.path()) {
                Some((key, record)) if is_wanted(key) => records.push((key, record)),
                _ => _ = fs::remove_file(entry.path()),
            }
        }
        records
    }

    fn read(path: &Path) -> Option<(JobKey, M)> {
        let (job, attempt) = path.file_name()?.to_str()?.split_once('.')?;
        let key = JobKey { job: job.parse().ok()?, attempt: attempt.parse().ok()? };
        // A file that a crash left empty would read as a record of defaults.
        let bytes = fs::read(path).ok().filter(|bytes| !bytes.is_empty())?;
        Some((key, M::decode(&bytes).ok()?))
    }

    /// With no record, removes the file. If the disk is full, the record still holds for as long as this daemon lives.
    pub fn save(&self, key: JobKey, record: Option<&M>) {
        let path = self.folder.join(format!("{}.{}", key.job, key.attempt));
        let saved = match record {
            Some(record) => fs::write(&path, record.encode_to_vec()),
            None => fs::remove_file(&path),
        };
        if let Err(error) = saved {
            tracing::warn!("cannot update {}: {error}", path.display());
        }
    }
}
