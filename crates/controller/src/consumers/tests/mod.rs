//! The consumers, driven by the real scheduler's facts on a virtual clock, with no daemon and no database.

mod mail;
mod nodes;
mod power;
mod rig;
mod transfer;
mod waiters;
