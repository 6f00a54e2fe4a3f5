//! The chunks of inputs that this node's steps have fetched lately, so that an input shared by many tasks comes once.
//!
//! The first step to want a chunk fetches it from the controller and hands it in, while the others wait. They get a
//! descriptor that can only be read, from which the kernel copies. Users share nothing. A step that is turned away
//! fetches for itself, so none of this need last: it is not synced, and is emptied at each start.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use data_encoding::HEXLOWER;
use launch::CacheRequest;
use model::limits::CHUNK_BYTES;
use model::{BlobId, Megabytes, Uid};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use transport::link;

/// How long a step has to fetch a chunk that others may be waiting for.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// A chunk that nobody has wanted for this long is removed.
const IDLE: Duration = Duration::from_secs(600);
/// Each may hold a chunk in memory.
const MOST_STEPS: usize = 512;
const BLOCK: u64 = 4096;

type Key = (Uid, BlobId);
/// Empty until the chunk is there. The step that is fetching it holds the lock.
type Slot = Arc<tokio::sync::Mutex<Option<Stored>>>;

struct Stored {
    disk_bytes: u64,
    last_wanted: Instant,
}

pub struct Cache {
    folder: PathBuf,
    limit: u64,
    used: AtomicU64,
    slots: Mutex<BTreeMap<Key, Slot>>,
    steps: Semaphore,
}

impl Cache {
    pub fn open(state: &Path, limit: Megabytes) -> io::Result<Arc<Self>> {
        let folder = state.join("cache");
        if let Err(error) = fs::remove_dir_all(&folder)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(error);
        }
        fs::DirBuilder::new().mode(0o700).create(&folder)?;
        Ok(Arc::new(Self {
            folder,
            limit: limit.bytes(),
            used: AtomicU64::new(0),
            slots: Mutex::default(),
            steps: Semaphore::new(MOST_STEPS),
        }))
    }

    fn slots(&self) -> MutexGuard<'_, BTreeMap<Key, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, (uid, id): &Key) -> PathBuf {
        self.folder.join(format!("{}-{}", uid.0, HEXLOWER.encode(&id.0)))
    }

    /// One step's connection.
    pub async fn serve(self: Arc<Self>, mut stream: UnixStream, uid: Uid) {
        let Ok(_permit) = self.steps.try_acquire() else { return };
        while let Ok(CacheRequest::Want(id)) = link::read(&mut stream, 64).await {
            let key = (uid, id);
            let answered = self.answer(&mut stream, &key).await;
            self.remove_if_unused(&key);
            if answered.is_err() {
                return;
            }
        }
    }

    fn remove_if_unused(&self, key: &Key) {
        let mut slots = self.slots();
        if slots.get(key).is_some_and(is_unused) {
            slots.remove(key);
        }
    }

    async fn answer(&self, stream: &mut UnixStream, key: &Key) -> io::Result<()> {
        let slot = self.slots().entry(key.clone()).or_default().clone();
        let mut slot = timeout(FETCH_TIMEOUT, slot.lock()).await?;
        if let Some(stored) = &mut *slot {
            stored.last_wanted = Instant::now();
            let file = File::open(self.path(key))?;
            drop(slot);
            return send_descriptor(stream, &file).await;
        }
        timeout(FETCH_TIMEOUT, stream.write_all(&[0])).await??;
        let given: CacheRequest = timeout(FETCH_TIMEOUT, link::read(stream, CHUNK_BYTES + 16)).await??;
        let CacheRequest::Give(chunk) = given else { return Err(ErrorKind::InvalidData.into()) };
        *slot = Some(self.store(key, chunk).await?);
        Ok(())
    }

    /// An error ends the connection, as taking turns is then of no use to the step.
    async fn store(&self, key: &Key, chunk: Vec<u8>) -> io::Result<Stored> {
        let disk_bytes = (chunk.len() as u64 + 1).next_multiple_of(BLOCK);
        // A full cache keeps what it has: making room would throw out the start of an input to let its end in.
        let has_room = self.used.fetch_add(disk_bytes, Ordering::Relaxed) + disk_bytes <= self.limit;
        let path = self.path(key);
        let id = key.1.clone();
        if has_room && tokio::task::spawn_blocking(move || write_checked(&path, &id, &chunk)).await.unwrap_or(false) {
            return Ok(Stored { disk_bytes, last_wanted: Instant::now() });
        }
        self.used.fetch_sub(disk_bytes, Ordering::Relaxed);
        Err(ErrorKind::StorageFull.into())
    }

    pub async fn expire(self: Arc<Self>) {
        loop {
            tokio::time::sleep(IDLE / 10).await;
            let slots: Vec<(Key, Slot)> = self.slots().iter().map(|(key, slot)| (key.clone(), slot.clone())).collect();
            for (key, slot) in slots {
                let Ok(mut slot) = slot.try_lock() else { continue };
                let Some(idle) = slot.take_if(|stored| stored.last_wanted.elapsed() >= IDLE) else { continue };
                let _ = tokio::fs::remove_file(self.path(&key)).await;
                self.used.fetch_sub(idle.disk_bytes, Ordering::Relaxed);
            }
            self.slots().retain(|_, slot| !is_unused(slot));
        }
    }
}

/// It has no chunk, and no step waits for one.
fn is_unused(slot: &Slot) -> bool {
    Arc::strong_count(slot) == 1 && slot.try_lock().is_ok_and(|stored| stored.is_none())
}

async fn send_descriptor(stream: &UnixStream, file: &File) -> io::Result<()> {
    let descriptors = [file.as_raw_fd()];
    let rights = [ControlMessage::ScmRights(&descriptors)];
    let send = || Ok(sendmsg::<()>(stream.as_raw_fd(), &[IoSlice::new(&[1])], &rights, MsgFlags::MSG_NOSIGNAL, None)?);
    stream.async_io(Interest::WRITABLE, send).await?;
    Ok(())
}

/// False if the chunk does not match its id, or could not be written whole.
fn write_checked(path: &Path, id: &BlobId, chunk: &[u8]) -> bool {
    if ring::digest::digest(&ring::digest::SHA256, chunk).as_ref() != id.0 {
        return false;
    }
    let is_written = fs::write(path, chunk).is_ok();
    if !is_written {
        let _ = fs::remove_file(path);
    }
    is_written
}
