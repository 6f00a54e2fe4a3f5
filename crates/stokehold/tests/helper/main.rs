//! Drives the real helper over D-Bus, with a shell as the step program.
#![allow(clippy::unwrap_used)]

mod bus;
mod devices;
mod lifecycle;
mod privileges;
mod rig;
