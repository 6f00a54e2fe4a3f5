//! The daemon that tells who a local user is, and relays. It has no state, and reads nothing of what it passes on.
//!
//! The kernel vouches for the caller of its socket, and its certificate vouches for it to the controller.

mod credentials;
mod daemon;
mod quota;
mod session;
mod uplink;

pub use daemon::{Error, Options, run};
