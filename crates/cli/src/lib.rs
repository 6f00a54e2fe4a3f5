//! The commands: Slurm's, and our own under `stokehold`. One executable answers to all of their names.
//!
//! They run on the host as the user, once per call, so they resolve names themselves and carry no async runtime, SQL
//! or TLS. All that they know of the cluster comes through the gateway's socket.

mod ask;
mod columns;
pub mod command;
mod condor;
mod encoding;
mod error;
mod getopt;
mod help;
mod hosts;
mod job_files;
mod job_times;
mod json;
pub mod manual;
mod names;
mod node_state;
mod own;
mod partitions;
mod repeats;
mod report;
mod reservations;
mod sacct;
mod sacctmgr;
mod salloc;
mod sattach;
mod sbatch;
mod scancel;
mod scontrol;
mod sdiag;
mod shield;
mod sinfo;
mod sprio;
mod squeue;
mod sreport;
mod srun;
mod sshare;
mod sstat;
mod streams;
mod submit;
mod sys;
mod times;
mod transfer;
mod tres;
mod usage;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

pub use error::Error;
pub use own::backup;

/// Runs the command that the executable was called as.
pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let called = arguments.next().unwrap_or_default();
    let name = Path::new(&called).file_name().unwrap_or_default();
    let arguments: Vec<OsString> = arguments.collect();
    match command::named(name) {
        Some(command) => command.run(arguments),
        None => own::main(arguments),
    }
}
