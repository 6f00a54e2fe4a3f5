//! The scheduler, as pure functions.
