//! What one user may have of the gateway at a time, so that a flood from one does not starve the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use model::Uid;
use model::limits::FRAME_BYTES;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Each `srun` takes two or three, and one more for each of its nodes.
pub const CONNECTIONS: usize = 16_384;
/// The least that a call counts for, which lets a user have 16 small ones in flight. Others wait behind those.
const CALL_BYTES: usize = BYTES / 16;
const BYTES: usize = 2 * FRAME_BYTES;

/// Shared by a user's connections, and gone with the last of them.
pub struct Quota(Semaphore);

#[derive(Default)]
pub struct Quotas(Mutex<HashMap<Uid, Weak<Quota>>>);

impl Quotas {
    /// Nothing if the user has [`CONNECTIONS`] already.
    pub fn connect(&self, uid: Uid) -> Option<Arc<Quota>> {
        let mut quotas = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(quota) = quotas.get(&uid).and_then(Weak::upgrade) {
            return (Arc::strong_count(&quota) <= CONNECTIONS).then_some(quota);
        }
        let quota = Arc::new(Quota(Semaphore::new(BYTES)));
        quotas.insert(uid, Arc::downgrade(&quota));
        Some(quota)
    }
}

impl Quota {
    /// Waits until the user's other calls leave room for one of this size.
    pub async fn admit(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        self.0.acquire_many(bytes.clamp(CALL_BYTES, BYTES) as u32).await.ok()
    }
}
