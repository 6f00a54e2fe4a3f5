//! The daemon that identifies local users and relays for them.
