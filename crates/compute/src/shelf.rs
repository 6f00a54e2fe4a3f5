//! A file for each job, for what must hold through a restart of this daemon even while the controller is away.
//! Nothing is synced: after a power cut there is no job left.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::{fs, io};

use launch::JobKey;
use proto::Message;

pub struct Shelf<M>(PathBuf, PhantomData<M>);

impl<M: Message> Shelf<M> {
    pub fn open(state: &Path, name: &str) -> io::Result<Self> {
        let folder = state.join(name);
        fs::create_dir_all(&folder).map(|()| Self(folder, PhantomData))
    }

    /// Those of the jobs that pass `is_wanted`. The others are removed.
    pub fn load(&self, is_wanted: impl Fn(JobKey) -> bool) -> Vec<(JobKey, M)> {
        let read = |path: &Path| {
            let (job, attempt) = path.file_name()?.to_str()?.split_once('.')?;
            let key = Some(JobKey { job: job.parse().ok()?, attempt: attempt.parse().ok()? });
            // A file that a crash left empty would read as a record of defaults.
            let bytes = fs::read(path).ok().filter(|bytes| !bytes.is_empty())?;
            Some((key.filter(|key| is_wanted(*key))?, M::decode(&bytes[..]).ok()?))
        };
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter_map(|path| read(&path).or_else(|| fs::remove_file(path).ok().and(None))).collect()
    }

    /// If the disk is full, the record still holds for as long as this daemon lives.
    pub fn save(&self, key: JobKey, record: Option<&M>) {
        let path = self.0.join(format!("{}.{}", key.job, key.attempt));
        let saved = record.map_or_else(|| fs::remove_file(&path), |record| fs::write(&path, record.encode_to_vec()));
        if let Err(error) = saved {
            tracing::warn!("cannot update {}: {error}", path.display());
        }
    }
}
