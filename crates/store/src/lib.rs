//! What is kept in SQL: the controller's journal and spool, and dbd's accounts. Nothing here schedules or talks to another daemon.
//!
//! A daemon makes a [`Database`] from a [`Location`], waits in [`Database::lead`] for the [`Lease`], and gets from
//! [`Database::open`] a [`sql::Connection`] whose tables are up to date and whose writes fail once another has taken
//! over. With SQLite the lease is had at once, and for good.

pub mod accounts;
pub mod backup;
mod database;
mod error;
pub mod journal;
mod lease;
mod location;
mod migrate;
pub mod spool;
pub mod sql;

pub use database::{Database, Schema};
pub use error::Error;
pub use lease::Lease;
pub use location::Location;
pub use migrate::Contents;
