//! What is kept in SQL: the controller's journal and dbd's accounts. Nothing here schedules or touches a socket.

pub mod accounts;
mod database;
mod error;
pub mod journal;

pub use error::Error;
