//! A connection that is made when it is needed, and again after it is lost.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::postgres::{PgDatabaseError, PgSeverity};

use super::driver::{Driver, with_timeout};
use super::fence::{Fence, IDLE_TRANSACTION};
use super::{Dialect, Row, Value};
use crate::{Error, Location};

/// How long a server may be silent over a statement, unless [`Connection::set_timeout`] says otherwise.
const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The most statements that are sent as one. Each combination stays prepared.
const MAX_JOINED_STATEMENTS: usize = 4;

type RowSink<'a> = &'a mut (dyn FnMut(Row) -> bool + Send);

/// Any of its futures may be dropped half way. Outside a transaction, a read that finds the connection lost is tried
/// once more on a new one, and a write never is.
pub struct Connection {
    location: Location,
    driver: Option<Driver>,
    timeout: Duration,
    /// Of the lease that it is under. SQLite needs none.
    fence: Option<Arc<Fence>>,
    phase: Phase,
    /// The most that the server takes in one statement. It would hang up on more.
    packet_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    InTransaction,
    /// A statement of the transaction failed, and so must the rest.
    Failed,
    /// SQLite may have a transaction open that nobody wants.
    Abandoned,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeat {
    Never,
    IfConnectionWasLost,
}

/// Dropped before its commit, it is rolled back.
pub struct Transaction<'c>(&'c mut Connection);

impl Connection {
    /// It is under no lease, and nothing has checked the tables. See [`crate::Database::open`] for one that writes.
    pub fn new(location: Location) -> Self {
        Self { location, driver: None, timeout: TIMEOUT, fence: None, phase: Phase::Idle, packet_bytes: usize::MAX }
    }

    pub(crate) fn fenced(location: Location, fence: Arc<Fence>) -> Self {
        let fence = (location.dialect() != Dialect::Sqlite).then_some(fence);
        Self { fence, ..Self::new(location) }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn dialect(&self) -> Dialect {
        self.location.dialect()
    }

    /// Returns what it was. SQLite is always waited for.
    pub fn set_timeout(&mut self, timeout: Duration) -> Duration {
        std::mem::replace(&mut self.timeout, timeout)
    }

    /// Returns how many rows it matched. Without values, `sql` may be several statements.
    pub async fn execute(&mut self, sql: &str, values: &[Value<'_>]) -> Result<u64, Error> {
        if self.is_in_transaction() {
            self.run_once(sql, values).await
        } else if self.fence.is_some() {
            let transaction = self.begin().await?;
            let written = transaction.0.run_once(sql, values).await?;
            transaction.commit().await?;
            Ok(written)
        } else {
            self.connect().await?;
            self.run_once(sql, values).await.map_err(uncertain)
        }
    }

    /// As one transaction. A short one takes a single trip to SQLite's thread, which costs more than a statement does.
    pub async fn execute_together(&mut self, statements: &[(&str, &[Value<'_>])]) -> Result<(), Error> {
        if self.dialect() != Dialect::Sqlite || statements.len() > MAX_JOINED_STATEMENTS || self.is_in_transaction() {
            let transaction = self.begin().await?;
            for (sql, values) in statements {
                transaction.0.run_once(sql, values).await?;
            }
            return transaction.commit().await;
        }
        let (sql, values): (Vec<&str>, Vec<&[Value<'_>]>) = statements.iter().copied().unzip();
        let sql = format!("BEGIN IMMEDIATE; {}; COMMIT", sql.join("; "));
        let transaction = Transaction(self);
        transaction.0.run_once(&sql, &values.concat()).await?;
        std::mem::forget(transaction);
        Ok(())
    }

    pub async fn rows(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Vec<Row>, Error> {
        let mut rows = Vec::new();
        let mut take = |row| {
            rows.push(row);
            true
        };
        self.run(sql, values, Repeat::IfConnectionWasLost, &mut take).await?;
        Ok(rows)
    }

    /// For a query that gives at most one.
    pub async fn row(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Option<Row>, Error> {
        Ok(self.rows(sql, values).await?.into_iter().next())
    }

    /// The first column of the first row, unless there is none or it is NULL.
    pub async fn integer(&mut self, sql: &str, values: &[Value<'_>]) -> Result<Option<i64>, Error> {
        match self.row(sql, values).await? {
            Some(row) => row.get(0),
            None => Ok(None),
        }
    }

    /// Gives rows to `take` for as long as it returns true. A server sends the rest all the same, so have a LIMIT too.
    pub async fn each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        take: &mut (dyn FnMut(Row) -> Result<bool, Error> + Send),
    ) -> Result<(), Error> {
        let mut last = Ok(true);
        let mut take = |row| {
            last = take(row);
            matches!(last, Ok(true))
        };
        self.run(sql, values, Repeat::IfConnectionWasLost, &mut take).await?;
        last.map(drop)
    }

    /// Under a lease, this checks the epoch, and nobody can take over until the transaction has ended. The server ends
    /// one that is left idle for a few seconds, so that a frozen daemon cannot hold up its standby.
    pub async fn begin(&mut self) -> Result<Transaction<'_>, Error> {
        let Some(fence) = self.fence.clone() else {
            let sql = if self.dialect() == Dialect::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" };
            return Ok(self.start(sql).await?.0);
        };
        if !fence.is_held() {
            return Err(Error::Deposed);
        }
        let query = fence.query(self.dialect());
        let sql = if self.dialect() == Dialect::MariaDb {
            // MySQL has no limit for idle transactions, so the one for idle connections is lowered until the commit.
            format!("SET wait_timeout = {}; BEGIN; {query}", IDLE_TRANSACTION.as_secs())
        } else {
            format!("BEGIN; {query}")
        };
        let (transaction, epoch) = self.start(&sql).await?;
        fence.check(epoch)?;
        Ok(transaction)
    }

    /// A transaction whose reads all see the database as it was at the first of them.
    pub async fn begin_reading(&mut self) -> Result<Transaction<'_>, Error> {
        let sql = match self.dialect() {
            Dialect::Sqlite => "BEGIN",
            Dialect::MariaDb => "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION READ ONLY",
            Dialect::Postgres => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        };
        Ok(self.start(sql).await?.0)
    }

    async fn start(&mut self, sql: &str) -> Result<(Transaction<'_>, Option<Row>), Error> {
        if self.is_in_transaction() {
            return Err(Error::NestedTransaction);
        }
        let transaction = Transaction(self);
        transaction.0.connect().await?;
        // Should this future be dropped, the transaction may be open all the same.
        let row = transaction.0.row(sql, &[]).await?;
        transaction.0.phase = Phase::InTransaction;
        Ok((transaction, row))
    }

    /// Waits until SQLite has let go of the file.
    pub async fn close(mut self) {
        if let Some(Driver::Sqlite(connection)) = self.driver.take() {
            let _ = sqlx::Connection::close(connection).await;
        }
    }

    fn is_in_transaction(&self) -> bool {
        matches!(self.phase, Phase::InTransaction | Phase::Failed)
    }

    async fn run_once(&mut self, sql: &str, values: &[Value<'_>]) -> Result<u64, Error> {
        self.run(sql, values, Repeat::Never, &mut |_| true).await
    }

    /// Boxed, so that the drivers are compiled once, and here.
    fn run<'a>(
        &'a mut self,
        sql: &'a str,
        values: &'a [Value<'a>],
        repeat: Repeat,
        take: RowSink<'a>,
    ) -> BoxFuture<'a, Result<u64, Error>> {
        Box::pin(async move {
            let mut may_repeat =
                repeat == Repeat::IfConnectionWasLost && self.driver.is_some() && !self.is_in_transaction();
            loop {
                self.connect().await?;
                let bytes = sql.len() + values.iter().map(Value::size).sum::<usize>() + 1024;
                if bytes > self.packet_bytes {
                    if self.is_in_transaction() {
                        self.phase = Phase::Failed;
                    }
                    return Err(Error::TooLarge { bytes, limit: self.packet_bytes });
                }
                let mut take = |row| {
                    may_repeat = false;
                    take(row)
                };
                match self.attempt(sql, values, &mut take).await {
                    Err(error) if may_repeat && is_connection_lost(&error) && !is_timeout(&error) => may_repeat = false,
                    result => return result.map_err(|error| self.classify(error)),
                }
            }
        })
    }

    async fn attempt(&mut self, sql: &str, values: &[Value<'_>], take: RowSink<'_>) -> Result<u64, sqlx::Error> {
        let phase = self.phase;
        if phase == Phase::InTransaction {
            self.phase = Phase::Failed;
        }
        let written = if let Some(driver @ Driver::Sqlite(_)) = &mut self.driver {
            driver.run(sql, values, None, take).await?
        } else {
            // It is put back only if all goes well: otherwise there is no telling where in the protocol it stands.
            let mut driver = self.driver.take().ok_or(sqlx::Error::PoolClosed)?;
            let written = driver.run(sql, values, Some(self.timeout), take).await?;
            self.driver = Some(driver);
            written
        };
        self.phase = phase;
        Ok(written)
    }

    fn connect(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            match (&mut self.driver, self.phase) {
                (_, Phase::Failed) => return Err(Error::FailedTransaction),
                // SQLite has rolled back by itself if the disk was full. A new connection might find no room.
                (Some(driver), Phase::Abandoned) => _ = driver.run("ROLLBACK", &[], None, &mut |_| true).await,
                (Some(_), _) => return Ok(()),
                (None, _) => self.driver = Some(self.dial().await?),
            }
            self.phase = Phase::Idle;
            Ok(())
        })
    }

    async fn dial(&mut self) -> Result<Driver, Error> {
        if self.dialect() == Dialect::Sqlite {
            return self.location.connect().await.map_err(|error| self.classify(error));
        }
        let location = &self.location;
        let settings = session_settings(self.dialect(), self.fence.is_some());
        let mut answer = None;
        let dialled = with_timeout(Some(CONNECT_TIMEOUT.min(self.timeout)), async {
            let mut driver = location.connect().await?;
            driver.run(&settings, &[], None, &mut |row| answer.replace(row).is_none()).await?;
            Ok(driver)
        });
        let driver = dialled.await.map_err(|error| self.unreachable(&error))?;
        if let Some(answer) = answer {
            self.check_server(&answer)?;
        }
        Ok(driver)
    }

    /// With the answer to [`session_settings`].
    fn check_server(&mut self, answer: &Row) -> Result<(), Error> {
        if self.dialect() == Dialect::MariaDb && is_old_mysql(answer.get(2)?) {
            return Err(Error::OldServer { location: self.location.to_string(), version: answer.get(2)? });
        }
        self.packet_bytes = answer.get::<i64>(0)?.try_into().unwrap_or(usize::MAX);
        if self.fence.is_some() && !answer.get::<bool>(1)? {
            static WARNED: Once = Once::new();
            let setting = if self.dialect() == Dialect::MariaDb {
                "innodb_flush_log_at_trx_commit or sync_binlog"
            } else {
                "fsync"
            };
            WARNED.call_once(|| tracing::warn!("with the server's {setting} as it is, a power cut may lose commits"));
        }
        Ok(())
    }

    fn classify(&self, error: sqlx::Error) -> Error {
        let code = error.as_database_error().and_then(|error| error.code());
        match (self.dialect(), code.as_deref()) {
            // SQLITE_FULL, and SQLITE_IOERR_SHMSIZE, which is what growing the log's index gives.
            (Dialect::Sqlite, Some("13" | "4874")) | (Dialect::Postgres, Some("53100")) => Error::Full,
            (Dialect::MariaDb | Dialect::Postgres, _) if is_connection_lost(&error) => self.unreachable(&error),
            _ => Error::Database(error),
        }
    }

    fn unreachable(&self, error: &sqlx::Error) -> Error {
        let cause = match error {
            sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => "it hung up".to_owned(),
            sqlx::Error::Io(error) => error.to_string(),
            sqlx::Error::Database(error) => error.message().to_owned(),
            error => error.to_string(),
        };
        Error::Unreachable { location: self.location.to_string(), cause }
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Connection({})", self.location)
    }
}

/// What makes a server behave as SQLite does, whatever its own defaults are. The one row of the answer says how large a
/// statement may be, whether commits are durable, and for MariaDB and MySQL the version.
fn session_settings(dialect: Dialect, is_leased: bool) -> String {
    let idle = IDLE_TRANSACTION.as_secs();
    if dialect == Dialect::MariaDb {
        let limits = format!(", net_read_timeout = {idle}, net_write_timeout = {idle}");
        format!(
            "SET sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1{}; \
             SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; \
             SELECT CAST(@@max_allowed_packet AS SIGNED), \
             @@innodb_flush_log_at_trx_commit IN (1, 3) AND (@@log_bin = 0 OR @@sync_binlog = 1), VERSION()",
            if is_leased { &limits } else { "" }
        )
    } else {
        format!(
            "SET client_min_messages = error; SET default_transaction_isolation = 'read committed'; \
             SET idle_in_transaction_session_timeout = '{0}s'; SET tcp_user_timeout = '{0}s'; \
             SELECT 1 << 30, current_setting('fsync') = 'on', set_config('synchronous_commit', \
             replace(current_setting('synchronous_commit'), 'off', 'on'), false)",
            if is_leased { idle } else { 0 }
        )
    }
}

/// Before 8.0.17, MySQL has no collation that compares byte by byte. MariaDB's versions start at 10.
fn is_old_mysql(version: &str) -> bool {
    let numbers = version.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    numbers.take(3).lt([8, 0, 17])
}

/// Whether the connection failed, rather than the statement.
fn is_connection_lost(error: &sqlx::Error) -> bool {
    let sqlx::Error::Database(error) = error else {
        return matches!(error, sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_));
    };
    // The server is shutting down, has killed the query or the connection, or gave up on the network or on us.
    let mariadb = |error: &MySqlDatabaseError| matches!(error.number(), 1053 | 1152 | 1154..=1161 | 1317 | 1927 | 4031);
    let postgres = |error: &PgDatabaseError| matches!(error.severity(), PgSeverity::Fatal | PgSeverity::Panic);
    error.try_downcast_ref().is_some_and(mariadb) || error.try_downcast_ref().is_some_and(postgres)
}

fn is_timeout(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::TimedOut)
}

fn uncertain(error: Error) -> Error {
    match error {
        Error::Unreachable { location, cause } => Error::Uncertain { location, cause },
        error => error,
    }
}

impl Transaction<'_> {
    /// [`Error::Uncertain`] if the server was lost before it answered.
    pub async fn commit(self) -> Result<(), Error> {
        let restores_timeout = self.0.dialect() == Dialect::MariaDb && self.0.fence.is_some();
        let sql = if restores_timeout { "COMMIT; SET wait_timeout = DEFAULT" } else { "COMMIT" };
        self.0.run_once(sql, &[]).await.map_err(uncertain)?;
        self.0.phase = Phase::Idle;
        // It has ended, so there is nothing for `drop` to roll back.
        std::mem::forget(self);
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // A server rolls back when its client hangs up.
        self.0.driver.take_if(|driver| !matches!(driver, Driver::Sqlite(_)));
        self.0.phase = Phase::Abandoned;
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::is_old_mysql;

    #[test]
    fn mysql_is_taken_from_the_first_version_with_a_bytewise_collation() {
        for version in ["5.7.44-log", "8.0.16"] {
            assert!(is_old_mysql(version), "{version}");
        }
        for version in ["8.0.17", "8.0.39-0ubuntu0.22.04.1", "8.4.2", "10.11.6-MariaDB-0+deb12u1"] {
            assert!(!is_old_mysql(version), "{version}");
        }
    }
}
