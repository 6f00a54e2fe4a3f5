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
const TURN: Duration = Duration::from_secs(30);
/// A chunk that nobody has wanted for this long is removed.
const IDLE: Duration = Duration::from_secs(600);
/// Each may hold a chunk in memory.
const STEPS: usize = 512;
const BLOCK: u64 = 4096;

type Key = (Uid, BlobId);
/// What it takes up and when it was last wanted, once it is there.
type Slot = Arc<tokio::sync::Mutex<Option<(u64, Instant)>>>;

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
        fs::remove_dir_all(&folder)
            .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        fs::DirBuilder::new().mode(0o700).create(&folder)?;
        let (used, slots, steps) = (AtomicU64::new(0), Mutex::default(), Semaphore::new(STEPS));
        Ok(Arc::new(Self { folder, limit: limit.bytes(), used, slots, steps }))
    }

    fn slots(&self) -> MutexGuard<'_, BTreeMap<Key, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, (uid, id): &Key) -> PathBuf {
        let digest: String = id.0.iter().map(|byte| format!("{byte:02x}")).collect();
        self.folder.join(format!("{}-{digest}", uid.0))
    }

    /// One step's connection.
    pub async fn serve(self: Arc<Self>, mut stream: UnixStream, uid: Uid) {
        let Ok(_place) = self.steps.try_acquire() else { return };
        while let Ok(CacheRequest::Want(id)) = link::read(&mut stream, 64).await {
            let key = (uid, id);
            let answered = self.answer(&mut stream, &key).await;
            let is_empty =
                |slot: &Slot| Arc::strong_count(slot) == 1 && slot.try_lock().is_ok_and(|held| held.is_none());
            self.slots().extract_if(&key..=&key, |_, slot| is_empty(slot)).for_each(drop);
            if answered.is_err() {
                return;
            }
        }
    }

    async fn answer(&self, stream: &mut UnixStream, key: &Key) -> io::Result<()> {
        let slot = self.slots().entry(key.clone()).or_default().clone();
        let mut held = timeout(TURN, slot.lock()).await?;
        if let Some((_, wanted)) = &mut *held {
            *wanted = Instant::now();
            let file = File::open(self.path(key))?;
            drop(held);
            let (descriptors, socket) = ([file.as_raw_fd()], stream.as_raw_fd());
            let rights = [ControlMessage::ScmRights(&descriptors)];
            let send = || Ok(sendmsg::<()>(socket, &[IoSlice::new(&[1])], &rights, MsgFlags::MSG_NOSIGNAL, None)?);
            return stream.async_io(Interest::WRITABLE, send).await.map(drop);
        }
        timeout(TURN, stream.write_all(&[0])).await??;
        let given: CacheRequest = timeout(TURN, link::read(stream, CHUNK_BYTES + 16)).await??;
        let CacheRequest::Give(chunk) = given else { return Err(ErrorKind::InvalidData.into()) };
        let size = (chunk.len() as u64 + 1).next_multiple_of(BLOCK);
        // A full cache keeps what it has: making room would throw out the start of an input to let its end in.
        let has_room = self.used.fetch_add(size, Ordering::Relaxed) + size <= self.limit;
        let (path, id) = (self.path(key), key.1.clone());
        let store = move || {
            ring::digest::digest(&ring::digest::SHA256, &chunk).as_ref() == id.0
                && fs::write(&path, chunk).inspect_err(|_| _ = fs::remove_file(&path)).is_ok()
        };
        if has_room && tokio::task::spawn_blocking(store).await.unwrap_or(false) {
            *held = Some((size, Instant::now()));
            return Ok(());
        }
        self.used.fetch_sub(size, Ordering::Relaxed);
        // Taking turns is then of no use to this step.
        Err(ErrorKind::StorageFull.into())
    }

    pub async fn expire(self: Arc<Self>) {
        loop {
            tokio::time::sleep(IDLE / 10).await;
            let slots: Vec<(Key, Slot)> = self.slots().iter().map(|(key, slot)| (key.clone(), slot.clone())).collect();
            for (key, slot) in slots {
                let Ok(mut held) = slot.try_lock() else { continue };
                let Some((size, _)) = held.take_if(|(_, wanted)| wanted.elapsed() >= IDLE) else { continue };
                let _ = tokio::fs::remove_file(self.path(&key)).await;
                self.used.fetch_sub(size, Ordering::Relaxed);
            }
            self.slots()
                .retain(|_, slot| Arc::strong_count(slot) > 1 || !slot.try_lock().is_ok_and(|held| held.is_none()));
        }
    }
}
