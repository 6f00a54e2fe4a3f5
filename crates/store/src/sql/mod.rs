//! One way to talk to SQLite, MariaDB or MySQL, and PostgreSQL.
//!
//! Statements are written once, in what the three share:
//!
//! - `?` marks each bound value, and appears nowhere else. A statement that has bound values stays prepared, so one
//!   that is made anew each time should have its numbers written into it.
//! - `"name"` quotes a name, such as `"user"` or `"partition"`, and `||` joins text.
//! - Integers have 64 bits, and `SUM` of them reads as one. `/` on integers differs: see [`Dialect::quotient`].
//! - Text compares byte by byte. A subquery in `FROM` needs a name.
//! - Every table has a primary key, which MySQL's replication needs.
//! - MariaDB does not use an index for `(a, b) > (1, 2)`.

mod connection;
mod driver;
pub(crate) mod fence;
mod insert;
pub(crate) mod location;
mod value;

pub use connection::{Connection, Transaction};
pub use insert::Insert;
pub use value::{FromValue, Kind, Row, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    /// MySQL 8 too: what is written for it must run on both.
    MariaDb,
    Postgres,
}

impl Dialect {
    /// Of two integers, rounded towards zero.
    pub fn quotient(self, dividend: &str, divisor: &str) -> String {
        match self {
            Self::Sqlite => format!("(({dividend}) / ({divisor}))"),
            Self::MariaDb => format!("(({dividend}) DIV ({divisor}))"),
            Self::Postgres => format!("CAST(DIV({dividend}, {divisor}) AS BIGINT)"),
        }
    }

    /// Milliseconds since 1970, on the database's clock.
    pub fn now(self) -> &'static str {
        match self {
            Self::Sqlite => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
            Self::MariaDb => "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
            Self::Postgres => "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)",
        }
    }
}
