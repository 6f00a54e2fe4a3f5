//! The hooks of both snaps, and what their services do before they start.
//!
//! [`strict`] runs confined. [`classic`] runs as root on the host, where it touches only its own files under
//! `/usr/local`. Neither reads anything that a user wrote.

pub mod classic;
mod environment;
mod error;
mod file;
mod installed;
pub mod leaving;
mod snapctl;
pub mod strict;

pub use self::snapctl::is_connected;
pub use environment::called_as;
pub use error::Error;
