//! The commit loop's part in file transfer. It never waits for the spool's disk: the links read and write that.
//!
//! Only the stage of each job's outputs and of its log is in the journal. The rest is found again from the jobs after a
//! restart.

mod access;
mod delivery;
mod progress;

pub use access::{BundleUse, Requester, SpoolAccess};
pub use delivery::Deliveries;
pub use progress::Transfers;
