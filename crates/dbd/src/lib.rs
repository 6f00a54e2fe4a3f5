//! The accounting daemon.
