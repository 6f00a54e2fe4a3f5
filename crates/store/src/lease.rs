//! Which of the daemons that share a database leads. The database decides, by its own clock.
//!
//! Two things keep a former leader harmless. Each of its transactions reads the epoch under a lock that a takeover
//! needs, so it can write nothing, whatever the clocks do. And it counts its lease from before it asked, and ends it
//! early, so it has stopped answering by the time that another can begin.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::sql::fence::{self, Fence, IDLE_TRANSACTION};

use crate::sql::{Connection, Dialect, Insert};
use crate::{Error, Location, migrate, values};

/// How long after its last renewal a lease may be taken by another.
const TERM: Duration = Duration::from_secs(5);
/// How long after asking for a renewal its holder relies on it.
const TRUSTED: Duration = Duration::from_millis(4500);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
/// How often a standby asks.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long the server may be silent before a new connection is tried.
const TIMEOUT: Duration = Duration::from_secs(3);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(1);
/// Stands for a leader whose name is not known.
const UNKNOWN_LEADER: &str = "another";

/// The epoch is in a table of its own too, so that a long transaction does not hold up renewals.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS leases (
        name VARCHAR(64) NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL, holder TEXT NOT NULL, seat TEXT NOT NULL,
        expires BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS epochs (name VARCHAR(64) NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL)";
static EPOCH: Insert = Insert::adding("epochs", "name", "epoch");

/// It is renewed until it lapses, is ended, or its last clone is dropped. One that has lapsed is never held again.
#[derive(Clone, Debug)]
pub struct Lease(Arc<Fence>);

fn trusted_until() -> u64 {
    fence::uptime_ms() + TRUSTED.as_millis() as u64
}

impl Lease {
    /// Higher than that of any earlier lease of this database. With SQLite it is 0.
    pub fn epoch(&self) -> u64 {
        self.0.epoch.cast_unsigned()
    }

    /// While this is true, nobody else leads. It costs one look at the clock.
    pub fn is_held(&self) -> bool {
        self.0.is_held()
    }

    /// Returns within a moment of the lease's end.
    pub async fn lapsed(&self) {
        if self.0.is_permanent() {
            return std::future::pending().await;
        }
        while self.is_held() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Lets a standby take over without waiting for the term to run out.
    pub fn end(&self) {
        self.0.end();
    }

    /// As [`Lease::end`], but waits until the server has been told, or has been tried.
    pub async fn resign(&self, location: &Location) {
        self.end();
        if location.dialect() != Dialect::Sqlite {
            let _ = tokio::time::timeout(
                RESIGN_TIMEOUT,
                release(&mut short_timeout_connection(location), self.0.name, self.0.epoch),
            )
            .await;
        }
    }

    /// As [`Lease::resign`], for a `Drop` at a daemon's last moment. It blocks the thread.
    pub fn resign_now(&self, location: &Location) {
        self.end();
        let tell = || {
            if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
                runtime.block_on(self.resign(location));
                runtime.shutdown_background();
            }
        };
        std::thread::scope(|scope| _ = std::thread::Builder::new().spawn_scoped(scope, tell));
    }

    /// One whose writes fail once another has taken over.
    pub(crate) fn connection(&self, location: &Location) -> Connection {
        Connection::fenced(location.clone(), self.0.clone())
    }

    pub(crate) async fn await_turn(location: &Location, name: &'static str, holder: &str, lock_id: &str) -> Self {
        let mut connection = short_timeout_connection(location);
        let mut logged = String::new();
        loop {
            let outcome = Self::try_take(&mut connection, name, holder, lock_id).await;
            let reason = match &outcome {
                Ok(Ok(lease)) => return lease.clone(),
                Ok(Err(leader)) => format!("{leader} leads"),
                Err(error) => error.to_string(),
            };
            if reason != logged {
                match outcome {
                    Ok(_) => tracing::info!("standing by: {reason}"),
                    Err(_) => tracing::warn!("standing by: {reason}"),
                }
                logged = reason;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// The inner error names who has the lease.
    pub(crate) async fn try_take(
        connection: &mut Connection,
        name: &'static str,
        holder: &str,
        lock_id: &str,
    ) -> Result<Result<Self, String>, Error> {
        if connection.dialect() == Dialect::Sqlite {
            return Ok(Ok(Self(Fence::new(name, 0, fence::FOREVER).into())));
        }
        let Some(last) = LeaseRow::read_or_create(connection, name).await? else {
            return Ok(Err(UNKNOWN_LEADER.to_owned()));
        };
        if last.remaining_ms > 0 && last.lock_id != lock_id {
            return Ok(Err(last.holder));
        }
        let now = connection.dialect().now();
        let take = format!(
            "UPDATE leases SET epoch = epoch + 1, holder = ?, seat = ?, expires = {now} + {} \
             WHERE name = ? AND epoch = ? AND (expires <= {now} OR seat = ?)",
            TERM.as_millis()
        );
        // No transaction spans these: a daemon that froze within one would keep the lease's row locked.
        let until = trusted_until();
        if connection.execute(&take, &values![holder, lock_id, name, last.epoch, lock_id]).await? == 0 {
            return Ok(Err(UNKNOWN_LEADER.to_owned()));
        }
        let lease = Self(Fence::new(name, last.epoch + 1, until).into());
        lease.start_renewing(connection.location()).map_err(Error::LeaseThread)?;
        if !lease.fence_out_last_leader(connection).await? {
            return Ok(Err(UNKNOWN_LEADER.to_owned()));
        }
        Ok(Ok(lease))
    }

    /// Waits for the last leader's transaction, if it has one, and keeps it from beginning another. False if a later
    /// leader has come first.
    async fn fence_out_last_leader(&self, connection: &mut Connection) -> Result<bool, Error> {
        let Fence { name, epoch, .. } = *self.0;
        let usual = connection.set_timeout(IDLE_TRANSACTION + TIMEOUT);
        let sql = "UPDATE epochs SET epoch = ? WHERE name = ? AND epoch < ?";
        let updated = connection.execute(sql, &values![epoch, name, epoch]).await;
        connection.set_timeout(usual);
        Ok(updated? == 1)
    }

    /// Renews from a thread of its own, as the daemon's may be busy for seconds with a snapshot or a replay.
    fn start_renewing(&self, location: &Location) -> std::io::Result<()> {
        let renewal = renew(short_timeout_connection(location), Arc::downgrade(&self.0), self.0.name, self.0.epoch);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::Builder::new().name("lease".into()).spawn(move || runtime.block_on(renewal))?;
        Ok(())
    }
}

/// The lease as the server has it.
struct LeaseRow {
    epoch: i64,
    holder: String,
    /// Of the lock that the holder has on its own host.
    lock_id: String,
    remaining_ms: i64,
}

impl LeaseRow {
    /// None if it has been made, but cannot be read yet.
    async fn read_or_create(connection: &mut Connection, name: &str) -> Result<Option<Self>, Error> {
        match Self::read(connection, name).await {
            Ok(None) | Err(Error::Database(_)) => {}
            found => return found,
        }
        // Of two that start together one may fail here, and then finds what the other has made.
        let made = create_rows(connection, name).await;
        match Self::read(connection, name).await {
            Ok(Some(row)) => Ok(Some(row)),
            _ => made.map(|()| None),
        }
    }

    async fn read(connection: &mut Connection, name: &str) -> Result<Option<Self>, Error> {
        let now = connection.dialect().now();
        let sql = format!("SELECT epoch, holder, seat, expires - {now} FROM leases WHERE name = ?");
        let Some(row) = connection.row(&sql, &values![name]).await? else { return Ok(None) };
        Ok(Some(Self { epoch: row.get(0)?, holder: row.get(1)?, lock_id: row.get(2)?, remaining_ms: row.get(3)? }))
    }
}

pub(crate) fn short_timeout_connection(location: &Location) -> Connection {
    let mut connection = Connection::new(location.clone());
    connection.set_timeout(TIMEOUT);
    connection
}

async fn create_rows(connection: &mut Connection, name: &str) -> Result<(), Error> {
    migrate::create(connection, TABLES).await?;
    // Adding nothing leaves alone a row that is there.
    EPOCH.run(connection, &values![name, 0]).await?;
    connection.execute("INSERT INTO leases VALUES (?, 0, '', '', 0)", &values![name]).await.map(drop)
}

async fn renew(mut connection: Connection, fence: Weak<Fence>, name: &str, epoch: i64) {
    let now = connection.dialect().now();
    let term = TERM.as_millis();
    let sql = format!("UPDATE leases SET expires = {now} + {term} WHERE name = ? AND epoch = ? AND expires > 0");
    let lease = || fence.upgrade().map(Lease).filter(Lease::is_held);
    let mut is_failing = false;
    loop {
        tokio::time::sleep(RENEWAL_INTERVAL).await;
        if lease().is_none() {
            return release(&mut connection, name, epoch).await;
        }
        let until = trusted_until();
        let renewed = connection.execute(&sql, &values![name, epoch]).await;
        match (&renewed, lease()) {
            (Ok(0), Some(lease)) => lease.end(),
            (Ok(_), Some(lease)) => lease.0.extend(until),
            (Err(error), _) if !is_failing => tracing::warn!("cannot renew the lease: {error}"),
            _ => {}
        }
        is_failing = renewed.is_err();
    }
}

/// If this fails, the lease runs out by itself.
async fn release(connection: &mut Connection, name: &str, epoch: i64) {
    let _ =
        connection.execute("UPDATE leases SET expires = 0 WHERE name = ? AND epoch = ?", &values![name, epoch]).await;
}
