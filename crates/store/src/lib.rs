//! What is kept in SQL: the controller's journal and spool, and dbd's accounts. Nothing here schedules or talks to
//! another daemon.
//!
//! A daemon makes a [`Database`] from a [`Location`], waits in [`Database::lead`] for the [`Lease`], and gets from
//! [`Database::open`] a [`sql::Connection`] whose tables are up to date and whose writes fail once another has taken
//! over. With SQLite the lease is had at once, and for good.

pub mod accounts;
pub mod backup;
mod checksum;
mod database;
mod error;
pub mod journal;
mod lease;

mod migrate;
mod schema;
pub mod spool;
pub mod sql;

pub use database::Database;
pub use error::{Corruption, Error};
pub use lease::Lease;
pub use migrate::Contents;
pub use schema::Schema;
pub use sql::location::Location;
