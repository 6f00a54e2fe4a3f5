//! Notices a journal that has lost commits, by what this host and the other daemons have seen of it.
//!
//! A restore takes the journal past every position that any journal can have reached by then. So positions alone are
//! compared, and an empty journal in the place of a lost one is behind as well.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use model::JobId;
use tokio::sync::{Notify, watch};
use transport::{Authority, Watermark, WatermarkFile};

use crate::durable_state::DurableState;
use crate::error::Error;

/// More positions than a commit that is under way can take.
const UNDER_WAY: u64 = 4096;

pub struct Watermarks {
    authority: watch::Receiver<Arc<Authority>>,
    own: WatermarkFile,
    term: u64,
    /// Where the journal ended when this term began. No earlier term can have gone further.
    opened_at: u64,
    /// The furthest that a dbd can have followed.
    fed_to_accounts: AtomicU64,
    pub latest: LatestWatermark,
    loss: Mutex<Option<Error>>,
    loss_found: Notify,
}

/// That of the last commit. It goes with whatever is sent to another daemon.
#[derive(Clone, Default)]
pub struct LatestWatermark(Arc<Mutex<Watermark>>);

impl LatestWatermark {
    pub fn get(&self) -> Option<Watermark> {
        Some(lock(&self.0).clone()).filter(|latest| latest.position > 0)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watermarks {
    /// Fails if this host has seen more of the journal than it holds.
    pub fn open(
        folder: &Path,
        durable: &DurableState,
        authority: watch::Receiver<Arc<Authority>>,
    ) -> Result<Self, Error> {
        let opened_at = durable.position();
        if furthest_seen(folder, &authority.borrow()).is_some_and(|seen| seen.position > opened_at) {
            return Err(Error::Behind { has: opened_at, by: "this host".into() });
        }
        let watermarks = Self {
            authority,
            own: WatermarkFile::of_leader(folder),
            term: u64::from_ne_bytes(ipc::random::bytes().map_err(Error::Runtime)?),
            opened_at,
            fed_to_accounts: opened_at.into(),
            latest: LatestWatermark::default(),
            loss: Mutex::default(),
            loss_found: Notify::new(),
        };
        watermarks.raise(durable);
        Ok(watermarks)
    }

    /// After each commit, and before anything is said of it.
    pub fn raise(&self, durable: &DurableState) {
        let mut latest = lock(&self.latest.0);
        if latest.position < durable.position() {
            *latest = self.authority.borrow().watermark(durable.position(), durable.state().next_job(), self.term);
            self.own.save(Some(latest.clone()));
        }
    }

    /// Whether the journal has all that this host has seen. If not, the term ends.
    pub fn agrees_with(&self, host: &str, seen: Option<Watermark>) -> bool {
        let is_ahead = |seen: &Watermark| seen.term != self.term && seen.position > self.opened_at;
        let Some(seen) = seen.filter(|seen| is_ahead(seen) && self.authority.borrow().has_sealed(seen)) else {
            return true;
        };
        self.report_loss(host, seen);
        false
    }

    pub fn note_fed_to_accounts(&self, position: u64) {
        self.fed_to_accounts.fetch_max(position, Ordering::Relaxed);
    }

    /// As [`Watermarks::agrees_with`], for dbd's cursor.
    pub fn agrees_with_accounts(&self, host: &str, cursor: u64) -> bool {
        let agrees = cursor <= self.fed_to_accounts.load(Ordering::Relaxed);
        if !agrees {
            self.report_loss(&format!("dbd on {host}"), self.authority.borrow().watermark(cursor, JobId(0), self.term));
        }
        agrees
    }

    fn report_loss(&self, by: &str, seen: Watermark) {
        *lock(&self.loss) = Some(Error::Behind { has: self.opened_at, by: by.to_owned() });
        // This term may have committed as far again, and the next start must refuse all the same.
        let latest = lock(&self.latest.0).clone();
        let position = seen.position.max(latest.position + UNDER_WAY);
        self.own.save(Some(self.authority.borrow().watermark(position, seen.next_job.max(latest.next_job), self.term)));
        self.loss_found.notify_one();
    }

    /// Returns once another daemon has shown that commits are lost.
    pub async fn loss(&self) -> Error {
        loop {
            self.loss_found.notified().await;
            if let Some(loss) = lock(&self.loss).take() {
                return loss;
            }
        }
    }
}

/// By the controller with this state folder, as the leader or as a standby.
pub fn furthest_seen(folder: &Path, authority: &Authority) -> Option<Watermark> {
    let kept =
        [WatermarkFile::of_leader(folder), WatermarkFile::new(folder)].into_iter().filter_map(|file| file.last());
    kept.filter(|seen| authority.has_sealed(seen)).max_by_key(|seen| seen.position)
}
