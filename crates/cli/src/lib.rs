//! The commands: Slurm's, and our own under `stokehold`. One executable answers to all of their names.
//!
//! They run on the host as the user, once per call, so they resolve names themselves and carry no async runtime, SQL
//! or TLS. All that they know of the cluster comes through the gateway's socket.

mod admin;
mod ask;
mod associations;
mod audit_log;
mod broadcast;
mod command;
mod commands;
mod condor;
mod dispatch;
mod encoding;
mod error;
mod getopt;
mod json_stream;
pub mod manual;
mod names;
mod node_state;
mod own_job;
mod repeats;
mod signals;
mod slurm;
mod submit;
mod sys;
mod table;
mod terminal;
#[cfg(test)]
mod testing;
mod times;
mod usage;
mod wildcards;
mod x11;

pub use admin::backup;
pub use commands::COMMANDS;
pub use dispatch::main;
pub use error::{Error, Failure, UsageError};
