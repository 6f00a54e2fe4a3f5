//! Which of the daemons that share a database leads. The database decides, by its own clock.
//!
//! Two things keep a former leader harmless. Each of its transactions reads the epoch under a lock that a takeover needs,
//! so it can write nothing, whatever the clocks do. And it counts its lease from before it asked, and ends it early, so
//! it has stopped answering by the time that another can begin.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::sql::{Connection, Dialect, Insert, Row};
use crate::{Error, Location, migrate, values};

/// How long after its last renewal a lease may be taken by another.
const TERM: Duration = Duration::from_secs(5);
/// How long after asking for a renewal its holder relies on it.
const TRUSTED: Duration = Duration::from_millis(4500);
const RENEWAL: Duration = Duration::from_millis(500);
/// How often a standby asks.
const POLL: Duration = Duration::from_millis(250);
/// How long the server may be silent before a new connection is tried.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);
const RESIGNING: Duration = Duration::from_secs(1);
/// After this, the server ends a leader's transaction in which nothing happens.
pub(crate) const IDLE_TRANSACTION: Duration = Duration::from_secs(4);

/// The epoch is in a table of its own too, so that a long transaction does not hold up renewals.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS leases (
        name VARCHAR(64) NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL, holder TEXT NOT NULL, seat TEXT NOT NULL,
        expires BIGINT NOT NULL);
    CREATE TABLE IF NOT EXISTS epochs (name VARCHAR(64) NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL)";
static EPOCH: Insert = Insert::adding("epochs", "name", "epoch");

/// It is renewed until it lapses, is ended, or its last clone is dropped. One that has lapsed is never held again.
#[derive(Clone, Debug)]
pub struct Lease(Arc<Held>);

#[derive(Debug)]
struct Held {
    name: &'static str,
    epoch: i64,
    /// By [`uptime`]. Zero once it has ended.
    until: AtomicU64,
}

/// In milliseconds. Unlike `Instant`, it goes on while the machine is suspended.
fn uptime() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000).cast_unsigned()
}

fn trusted_until() -> u64 {
    uptime() + TRUSTED.as_millis() as u64
}

impl Lease {
    /// Higher than that of any earlier lease of this database. With SQLite it is 0.
    pub fn epoch(&self) -> u64 {
        self.0.epoch.cast_unsigned()
    }

    /// While this is true, nobody else leads. It costs one look at the clock.
    pub fn is_held(&self) -> bool {
        let now = uptime();
        let lapse = |until| (until <= now).then_some(0);
        self.0.until.fetch_update(Ordering::SeqCst, Ordering::SeqCst, lapse).is_err()
    }

    /// Returns within a moment of the lease's end.
    pub async fn lapsed(&self) {
        if self.0.until.load(Ordering::SeqCst) == u64::MAX {
            return std::future::pending().await;
        }
        while self.is_held() {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Lets a standby take over without waiting for the term to run out.
    pub fn end(&self) {
        self.0.until.store(0, Ordering::SeqCst);
    }

    /// As [`Lease::end`], but waits until the server has been told, or has been tried.
    pub async fn resign(&self, location: &Location) {
        self.end();
        if location.dialect() != Dialect::Sqlite {
            let _ = tokio::time::timeout(RESIGNING, release(&mut patient(location), self.0.name, self.0.epoch)).await;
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

    /// The query with which a transaction starts.
    pub(crate) fn fence(&self, dialect: Dialect) -> String {
        let lock = if dialect == Dialect::MariaDb { "LOCK IN SHARE MODE" } else { "FOR SHARE" };
        format!("SELECT epoch FROM epochs WHERE name = '{}' {lock}", self.0.name)
    }

    /// With the answer to [`Lease::fence`].
    pub(crate) fn check(&self, row: Option<Row>) -> Result<(), Error> {
        if row.map(|row| row.get(0)).transpose()? == Some(self.0.epoch) {
            return Ok(());
        }
        self.end();
        Err(Error::Deposed)
    }

    pub(crate) async fn await_turn(location: &Location, name: &'static str, holder: &str, seat: &str) -> Self {
        let (mut connection, mut said) = (patient(location), String::new());
        loop {
            let (reason, is_fault) = match Self::try_take(&mut connection, name, holder, seat).await {
                Ok(Ok(lease)) => return lease,
                Ok(Err(leader)) => (format!("{leader} leads"), false),
                Err(error) => (error.to_string(), true),
            };
            match (reason == said, is_fault) {
                (true, _) => {}
                (false, true) => tracing::warn!("standing by: {reason}"),
                (false, false) => tracing::info!("standing by: {reason}"),
            }
            said = reason;
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) async fn try_take(
        connection: &mut Connection,
        name: &'static str,
        holder: &str,
        seat: &str,
    ) -> Result<Result<Self, String>, Error> {
        let held = |epoch, until: u64| Self(Arc::new(Held { name, epoch, until: until.into() }));
        if connection.dialect() == Dialect::Sqlite {
            return Ok(Ok(held(0, u64::MAX)));
        }
        let now = connection.dialect().now();
        let look = format!("SELECT epoch, holder, seat, expires - {now} FROM leases WHERE name = ?");
        let row = match connection.row(&look, &values![name]).await {
            Ok(Some(row)) => row,
            Ok(None) | Err(Error::Database(_)) => {
                // Of two that start together one may fail here, and then finds what the other has made.
                let made = prepare(connection, name).await;
                match connection.row(&look, &values![name]).await {
                    Ok(Some(row)) => row,
                    _ => return made.map(|()| Err("another".to_owned())),
                }
            }
            Err(error) => return Err(error),
        };
        let (last, leader): (i64, String) = (row.get(0)?, row.get(1)?);
        if row.get::<i64>(3)? > 0 && row.get::<&str>(2)? != seat {
            return Ok(Err(leader));
        }
        let take = format!(
            "UPDATE leases SET epoch = epoch + 1, holder = ?, seat = ?, expires = {now} + {} \
             WHERE name = ? AND epoch = ? AND (expires <= {now} OR seat = ?)",
            TERM.as_millis()
        );
        // No transaction spans these: a daemon that froze within one would keep the lease's row locked.
        let until = trusted_until();
        if connection.execute(&take, &values![holder, seat, name, last, seat]).await? == 0 {
            return Ok(Err("another".to_owned()));
        }
        let lease = held(last + 1, until);
        lease.keep(connection.location())?;
        // This waits for the last leader's transaction, if it has one, and keeps it from beginning another.
        let usual = connection.set_patience(IDLE_TRANSACTION + PATIENCE);
        let fence = "UPDATE epochs SET epoch = ? WHERE name = ? AND epoch <= ?";
        let fenced = connection.execute(fence, &values![last + 1, name, last]).await;
        connection.set_patience(usual);
        Ok(if fenced? == 1 { Ok(lease) } else { Err("another".to_owned()) })
    }

    /// Renews from a thread of its own, as the daemon's may be busy for seconds with a snapshot or a replay.
    fn keep(&self, location: &Location) -> Result<(), Error> {
        let (held, name, epoch, connection) = (Arc::downgrade(&self.0), self.0.name, self.0.epoch, patient(location));
        let started = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
            let thread = std::thread::Builder::new().name("lease".into());
            thread.spawn(move || runtime.block_on(renew(connection, held, name, epoch)))
        });
        started.map(drop).map_err(|error| Error::Unexpected(format!("cannot start the lease's thread: {error}")))
    }
}

fn patient(location: &Location) -> Connection {
    let mut connection = Connection::new(location.clone());
    connection.set_patience(PATIENCE);
    connection
}

async fn prepare(connection: &mut Connection, name: &str) -> Result<(), Error> {
    migrate::create(connection, TABLES).await?;
    // Adding nothing leaves alone a row that is there.
    EPOCH.run(connection, &values![name, 0]).await?;
    connection.execute("INSERT INTO leases VALUES (?, 0, '', '', 0)", &values![name]).await.map(drop)
}

async fn renew(mut connection: Connection, held: Weak<Held>, name: &str, epoch: i64) {
    let (now, term) = (connection.dialect().now(), TERM.as_millis());
    let sql = format!("UPDATE leases SET expires = {now} + {term} WHERE name = ? AND epoch = ? AND expires > 0");
    let lease = || held.upgrade().map(Lease).filter(Lease::is_held);
    let mut is_failing = false;
    loop {
        tokio::time::sleep(RENEWAL).await;
        if lease().is_none() {
            return release(&mut connection, name, epoch).await;
        }
        let until = trusted_until();
        let renewed = connection.execute(&sql, &values![name, epoch]).await;
        match (&renewed, lease()) {
            (Ok(0), Some(lease)) => lease.end(),
            (Ok(_), Some(lease)) => {
                let extend = |old| (old != 0).then_some(until);
                let _ = lease.0.until.fetch_update(Ordering::SeqCst, Ordering::SeqCst, extend);
            }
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
