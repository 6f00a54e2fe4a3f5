//! The privileged helper: it puts a child in a cgroup, drops to the user, and execs one fixed program. It has no
//! network, database or scheduling, and parses nothing that a user wrote. `README.md` gives the threat model.

mod account;
mod caller;
mod cgroup;
mod devices;
mod error;
mod folder;
mod interface;
mod key;
mod options;
mod process;
mod record;
mod scope;
mod service;
mod steps;
#[allow(unsafe_code)]
mod sys;
#[cfg(test)]
mod tests;

pub use service::main;
