//! What one user may have of the gateway at a time, so that a flood from one does not starve the others.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use model::Uid;
use model::limits::FRAME_BYTES;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Each `srun` takes two or three, and one more for each of its nodes.
pub const MAX_CONNECTIONS: usize = 16_384;
/// The least that a call counts for, which lets a user have 16 small ones in flight. Others wait behind those.
const MIN_CALL_BYTES: usize = USER_BYTES / 16;
const USER_BYTES: usize = 2 * FRAME_BYTES;

/// Shared by a user's connections, and gone with the last of them.
pub struct Quota(Semaphore);

#[derive(Default)]
pub struct Quotas(Mutex<HashMap<Uid, Weak<Quota>>>);

impl Quotas {
    /// Nothing if the user has [`MAX_CONNECTIONS`] already.
    pub fn connect(&self, uid: Uid) -> Option<Arc<Quota>> {
        let mut quotas = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(quota) = quotas.get(&uid).and_then(Weak::upgrade) {
            return (Arc::strong_count(&quota) <= MAX_CONNECTIONS).then_some(quota);
        }
        let quota = Arc::new(Quota(Semaphore::new(USER_BYTES)));
        quotas.insert(uid, Arc::downgrade(&quota));
        Some(quota)
    }
}

impl Quota {
    /// Waits until the user's other calls leave room for one of this size.
    pub async fn admit(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        self.0.acquire_many(bytes.clamp(MIN_CALL_BYTES, USER_BYTES) as u32).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_at_the_limit_of_connections_keeps_out_nobody_else() {
        let quotas = Quotas::default();
        let mut connections: Vec<_> = (0..MAX_CONNECTIONS).map(|_| quotas.connect(Uid(1)).unwrap()).collect();
        assert!(quotas.connect(Uid(1)).is_none());
        assert!(quotas.connect(Uid(2)).is_some());
        connections.pop();
        assert!(quotas.connect(Uid(1)).is_some());
    }

    #[tokio::test]
    async fn two_of_the_largest_calls_fill_a_quota_until_one_is_answered() {
        let quota = Quotas::default().connect(Uid(1)).unwrap();
        let first = quota.admit(FRAME_BYTES).await;
        let _second = quota.admit(FRAME_BYTES).await;
        assert_eq!(quota.0.available_permits(), 0);
        drop(first);
        let _small = quota.admit(1).await;
        assert_eq!(quota.0.available_permits(), FRAME_BYTES - MIN_CALL_BYTES);
    }
}
