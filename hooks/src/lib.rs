//! The snaps' hooks.
