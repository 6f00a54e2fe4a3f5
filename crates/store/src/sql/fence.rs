//! What keeps a former leader from writing: the epoch that each transaction checks, and the time when its lease ends.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::{Dialect, Row};
use crate::Error;

/// After this, the server ends a leader's transaction in which nothing happens.
pub const IDLE_TRANSACTION: Duration = Duration::from_secs(4);

/// The end of a lease that needs no renewal.
pub const FOREVER: u64 = u64::MAX;
const ENDED: u64 = 0;

/// Shared by a lease and the connections under it.
#[derive(Debug)]
pub struct Fence {
    pub name: &'static str,
    pub epoch: i64,
    /// By [`uptime_ms`].
    until: AtomicU64,
}

/// Unlike `Instant`, it goes on while the machine is suspended.
pub fn uptime_ms() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000).cast_unsigned()
}

impl Fence {
    pub fn new(name: &'static str, epoch: i64, until: u64) -> Self {
        Self { name, epoch, until: until.into() }
    }

    /// Once it has said no, no renewal that was under way can make it say yes.
    pub fn is_held(&self) -> bool {
        let now = uptime_ms();
        self.until.fetch_update(SeqCst, SeqCst, |until| (until <= now).then_some(ENDED)).is_err()
    }

    pub fn is_permanent(&self) -> bool {
        self.until.load(SeqCst) == FOREVER
    }

    /// Does nothing if it has ended.
    pub fn extend(&self, until: u64) {
        let _ = self.until.fetch_update(SeqCst, SeqCst, |old| (old != ENDED).then_some(until));
    }

    pub fn end(&self) {
        self.until.store(ENDED, SeqCst);
    }

    /// The query with which a transaction starts. It takes a lock that a takeover needs.
    pub fn query(&self, dialect: Dialect) -> String {
        let lock = if dialect == Dialect::MariaDb { "LOCK IN SHARE MODE" } else { "FOR SHARE" };
        format!("SELECT epoch FROM epochs WHERE name = '{}' {lock}", self.name)
    }

    /// With the answer to [`Fence::query`].
    pub fn check(&self, row: Option<Row>) -> Result<(), Error> {
        if row.map(|row| row.get(0)).transpose()? == Some(self.epoch) {
            return Ok(());
        }
        self.end();
        Err(Error::Deposed)
    }
}
