//! What daemons need to reach each other: certificates, mutual TLS, and links that notice when the other end falls silent.

mod authority;
mod dial;
mod encoding;
pub mod enrol;
mod epoch;
mod error;
pub mod file;
mod identity;
pub mod link;
mod membership;
mod messages;
pub mod metrics;
mod notice;
mod witness;

pub use authority::Authority;
pub use dial::{Backoff, Session, dial_controller, reach_controller};
pub use error::Error;
pub use identity::{Identity, Peer, Role, Stream};
pub use membership::{Membership, Standing};
pub use messages::*;
pub use witness::Witness;
