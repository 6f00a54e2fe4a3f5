//! The consumers, driven by the real scheduler's facts on a virtual clock, with no daemon and no database.

mod harness;
mod mail;
mod nodes;
mod power;
mod transfer;
mod waiters;
