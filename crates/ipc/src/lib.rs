//! What processes on one host need to talk to each other: Unix sockets, `poll` and random tokens.
//!
//! The commands and `step` start once per job, so there is no async runtime here.

pub mod connection;
pub mod random;
pub mod socket;
pub mod watch;
