//! The accounting daemon. It follows the journals of one or more clusters into tables, and answers questions from them.
//!
//! It decides nothing, and no controller waits for it: after an outage it goes on from its cursors. Of several that
//! share a server's database, only the one that has the lease dials a controller or writes.

mod access;
mod answer;
mod archive;
mod audit;
mod clusters;
mod cost;
mod daemon;
mod error;
mod expiry;
mod history;
mod options;
mod page;
mod search;
mod session;

pub use daemon::serve;
pub use error::Error;
pub use options::Options;
