//! The scheduler on a virtual clock. Every test audits the invariants after every decision.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod admission;
mod dependencies;
mod lifecycle;
mod placement;
mod properties;
mod site;
mod steps;
