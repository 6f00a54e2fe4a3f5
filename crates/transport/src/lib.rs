//! What daemons need to reach each other: certificates, mutual TLS, and links that notice when the other end falls
//! silent.
//! It also has what every daemon has besides: a clock, pauses between retries, and an endpoint for metrics.

mod anchor;
mod authority;
mod backoff;
mod clock;
mod dial;
mod encoding;
pub mod enrol;
mod epoch;
mod error;
mod faults;
pub mod file;
mod identity;
pub mod link;
mod membership;
mod messages;
pub mod metrics;
mod notice;
mod peer;
mod watermark;

pub use authority::Authority;
pub use backoff::Backoff;
pub use clock::now;
pub use dial::{Session, dial_controller, reach_controller};
pub use error::Error;
pub use faults::Faults;
pub use identity::{Identity, Stream};
pub use membership::{JoinStatus, Membership};
pub use messages::*;
pub use peer::{Peer, Role};
pub use watermark::WatermarkFile;
