//! The chunks on disk. Nothing here is shared between users, so nobody can learn what another has stored.
//!
//! ```text
//! spool/UID/in-TOKEN/DIGEST          a job's plan and inputs
//! spool/UID/out-JOB-ATTEMPT/DIGEST   an attempt's outputs, and once they are whole its `record`
//! spool/UID/chunks/DIGEST            one more hard link to each, by which equal chunks are found
//! ```
//!
//! So the file system counts the references, and a job can reach only what is in its own folders.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use model::{BlobId, Job, JobId, Megabytes, Refusal, RefusalKind, Token, Uid};
use prost::Message;

const POOL: &str = "chunks";
const RECORD: &str = "record";
/// What a file or folder takes up is counted in these, and each further name of a file as so many bytes.
const BLOCK: u64 = 4096;
const LINK: u64 = 128;
/// Left free for the journal, which shares the disk.
const RESERVE: Megabytes = Megabytes(512);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bundle {
    Inputs(Token),
    Outputs(JobId, u32),
}

impl Bundle {
    fn name(self) -> String {
        match self {
            Self::Inputs(token) => format!("in-{}", hex(&token.to_bytes())),
            Self::Outputs(job, attempt) => format!("out-{job}-{attempt}"),
        }
    }

    fn named(name: &str) -> Option<Self> {
        Some(match name.split('-').collect::<Vec<_>>()[..] {
            ["in", token] => Self::Inputs(Token::from_bytes(u128::from_str_radix(token, 16).ok()?.to_be_bytes())),
            ["out", job, attempt] => Self::Outputs(JobId(job.parse().ok()?), attempt.parse().ok()?),
            _ => return None,
        })
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn digest(bytes: &[u8]) -> BlobId {
    BlobId(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().to_vec())
}

pub fn fault(error: io::Error) -> Refusal {
    let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    if is_full { RefusalKind::Limit } else { RefusalKind::Other }.because(format!("the controller's spool: {error}"))
}

pub struct Spool {
    root: PathBuf,
    /// What each user has, once that has been counted. Whoever changes a user's folder holds its lock.
    used: Mutex<BTreeMap<Uid, Arc<tokio::sync::Mutex<Option<u64>>>>>,
}

/// One user's part, for reading.
pub struct Shelf(PathBuf);

/// The same, for changing.
pub struct Store<'a> {
    pub shelf: Shelf,
    used: &'a mut u64,
}

/// Off the thread that the engine runs on.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await.map_err(|error| RefusalKind::Unavailable.because(error))?
}

impl Spool {
    pub fn new(state: &Path) -> Self {
        Self { root: state.join("spool"), used: Mutex::default() }
    }

    pub fn users(&self) -> io::Result<Vec<Uid>> {
        Ok(names(&self.root)?.iter().filter_map(|name| name.parse().ok().map(Uid)).collect())
    }

    pub fn shelf(&self, uid: Uid) -> Shelf {
        Shelf(self.root.join(uid.0.to_string()))
    }

    pub async fn change<T: Send + 'static>(
        &self,
        uid: Uid,
        work: impl FnOnce(&mut Store<'_>) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let lock = self.used.lock().unwrap_or_else(PoisonError::into_inner).entry(uid).or_default().clone();
        let (mut counted, shelf) = (lock.lock_owned().await, self.shelf(uid));
        aside(move || {
            let used = counted.map_or_else(|| shelf.count(), Ok).map_err(fault)?;
            work(&mut Store { shelf, used: counted.insert(used) })
        })
        .await
    }
}

/// A folder that is not there is empty.
fn names(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

fn blocks(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK)
}

impl Shelf {
    fn folder(&self, bundle: Bundle) -> PathBuf {
        self.0.join(bundle.name())
    }

    /// In order, each with how long it has been left alone.
    pub fn bundles(&self) -> io::Result<Vec<(Bundle, Duration)>> {
        let look = |name: &String| {
            let modified = fs::metadata(self.0.join(name)).ok()?.modified().ok()?;
            Some((Bundle::named(name)?, modified.elapsed().unwrap_or_default()))
        };
        let mut bundles: Vec<_> = names(&self.0)?.iter().filter_map(look).collect();
        bundles.sort();
        Ok(bundles)
    }

    fn count(&self) -> io::Result<u64> {
        let (mut seen, mut used) = (HashSet::new(), 0);
        for (bundle, _) in self.bundles()? {
            used += BLOCK;
            for entry in fs::read_dir(self.folder(bundle))? {
                let found = entry?.metadata()?;
                used += LINK + if seen.insert(found.ino()) { blocks(found.len()) } else { 0 };
            }
        }
        Ok(used)
    }

    pub fn get(&self, bundle: Bundle, id: &BlobId) -> Result<Vec<u8>, Refusal> {
        match fs::read(self.folder(bundle).join(hex(&id.0))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(RefusalKind::Other.because(
                "the controller's spool does not have the job's files. They stay with the controller that took them",
            )),
            read => read.map_err(fault),
        }
    }

    /// The job as it was when its outputs were whole.
    pub fn record(&self, bundle: Bundle) -> Option<Job> {
        Job::decode(&fs::read(self.folder(bundle).join(RECORD)).ok()?[..]).ok()
    }
}

impl Store<'_> {
    /// With no content, says whether the chunk was there to be had.
    pub fn put(
        &mut self,
        bundle: Bundle,
        id: &BlobId,
        content: Option<&[u8]>,
        quota: Option<Megabytes>,
    ) -> Result<bool, Refusal> {
        if content.is_some_and(|content| digest(content) != *id) {
            return Err(RefusalKind::Other.because("a chunk does not match its SHA-256"));
        }
        let folder = self.shelf.folder(bundle);
        let (own, pooled) = (folder.join(hex(&id.0)), self.shelf.0.join(POOL).join(hex(&id.0)));
        if own.exists() {
            return Ok(true);
        }
        let is_new = !folder.exists();
        self.admit(LINK + if is_new { BLOCK } else { 0 }, quota)?;
        if is_new {
            let mut builder = DirBuilder::new();
            builder.recursive(true).mode(0o700);
            builder.create(self.shelf.0.join(POOL)).and_then(|()| builder.create(&folder)).map_err(fault)?;
            *self.used += BLOCK;
        }
        // This also fails for a file that has as many links as it can, which then gets a fresh copy.
        if fs::hard_link(&pooled, &own).is_ok() {
            *self.used += LINK;
            return Ok(true);
        }
        let Some(content) = content else { return Ok(false) };
        self.admit(LINK + blocks(content.len() as u64), quota)?;
        let free = rustix::fs::statvfs(&folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if quota.is_some() && free < RESERVE.bytes() {
            return Err(RefusalKind::Limit.because(format!("the controller's disk has less than {RESERVE} free")));
        }
        self.write(&own, content).map_err(fault)?;
        // Without this link it is only stored again the next time.
        let _ = (fs::remove_file(&pooled), fs::hard_link(&own, &pooled));
        Ok(true)
    }

    fn admit(&self, bytes: u64, quota: Option<Megabytes>) -> Result<(), Refusal> {
        quota.filter(|quota| *self.used + bytes > quota.bytes()).map_or(Ok(()), |quota| {
            Err(RefusalKind::Limit.because(format!(
                "your files in the controller's spool would pass transfer.quota, which is {quota}. They are your \
                 recent jobs' inputs, and the outputs that `stokehold output` lists"
            )))
        })
    }

    /// A file that has its name is whole.
    fn write(&mut self, path: &Path, content: &[u8]) -> io::Result<()> {
        let draft = self.shelf.0.join("draft");
        let mut file = File::create(&draft)?;
        let written = file.write_all(content).and_then(|()| file.sync_data()).and_then(|()| fs::rename(&draft, path));
        written.inspect_err(|_| _ = fs::remove_file(&draft))?;
        *self.used += LINK + blocks(content.len() as u64);
        Ok(())
    }

    /// Makes the names as lasting as the chunks are.
    pub fn seal(&mut self, bundle: Bundle, record: Option<&Job>) -> io::Result<()> {
        let folder = self.shelf.folder(bundle);
        if let Some(record) = record.filter(|_| !folder.join(RECORD).exists()) {
            self.write(&folder.join(RECORD), &record.encode_to_vec())?;
        }
        folder.ancestors().take(4).try_for_each(|folder| File::open(folder)?.sync_all())
    }

    pub fn remove(&mut self, bundle: Bundle) -> io::Result<()> {
        let folder = self.shelf.folder(bundle);
        if !folder.exists() {
            return Ok(());
        }
        // The record first, so that what is half removed is never taken for outputs that were kept.
        let mut names = names(&folder)?;
        names.sort_by_key(|name| name != RECORD);
        for name in names {
            let (own, pooled) = (folder.join(&name), self.shelf.0.join(POOL).join(&name));
            let found = fs::metadata(&own)?;
            let is_pooled = fs::metadata(&pooled).is_ok_and(|pooled| pooled.ino() == found.ino());
            let is_last = found.nlink() == 1 + u64::from(is_pooled);
            // In this order a crash leaves nothing in the pool that no bundle has.
            (is_last && is_pooled).then(|| fs::remove_file(&pooled)).transpose()?;
            fs::remove_file(&own)?;
            *self.used = self.used.saturating_sub(LINK + if is_last { blocks(found.len()) } else { 0 });
        }
        fs::remove_dir(&folder)?;
        *self.used = self.used.saturating_sub(BLOCK);
        // These two go only with the user's last bundle.
        let _ = fs::remove_dir(self.shelf.0.join(POOL)).and_then(|()| fs::remove_dir(&self.shelf.0));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_is_stored_once_counts_against_the_quota_and_goes_with_its_last_bundle() {
        let (state, mut used) = (tempfile::tempdir().unwrap(), 0);
        let mut store = Store { shelf: Spool::new(state.path()).shelf(Uid(5)), used: &mut used };
        let (first, second, quota) = (Bundle::Inputs(Token(1, 2)), Bundle::Outputs(JobId(7), 1), Some(Megabytes(1)));
        let (chunk, other) = (vec![1; 600 << 10], vec![2; 600 << 10]);
        let id = digest(&chunk);
        assert!(!store.put(first, &id, None, quota).unwrap());
        assert!(store.put(first, &id, Some(&other), quota).is_err());
        assert!(store.put(first, &id, Some(&chunk), quota).unwrap());
        assert!(store.shelf.get(second, &id).is_err());
        assert!(store.put(second, &id, None, quota).unwrap());
        assert_eq!(store.put(second, &digest(&other), Some(&other), quota).unwrap_err().kind, RefusalKind::Limit);
        assert_eq!((*store.used, store.shelf.bundles().unwrap()[0].0), (store.shelf.count().unwrap(), first));
        store.remove(first).unwrap();
        assert!(store.shelf.get(second, &id).unwrap() == chunk && *store.used == store.shelf.count().unwrap());
        store.remove(second).unwrap();
        assert_eq!((used, names(&state.path().join("spool")).unwrap().len()), (0, 0));
    }
}
