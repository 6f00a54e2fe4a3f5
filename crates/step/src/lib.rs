//! One step on one node, as the user: opens the files, starts the tasks, relays streams and signals, and serves PMI.
//!
//! It outlives the daemons, and is trusted by none of them. It starts once per job, so it is one thread around `poll`,
//! and a short job that succeeds costs it no name look-up, time zone, scan of `/proc` or sleep.

mod binding;
mod errand;
mod error;
mod family;
mod files;
mod link;
mod login;
mod memory;
mod pmi;
mod pmix;
mod program;
mod relay;
mod running;
mod supervisor;
mod sys;
mod tally;
mod tasks;
mod transfer;
mod trial;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use error::Error;

/// What the helper has made ready for this step.
#[derive(Clone, Debug)]
struct Site {
    /// The user's own, for the script and scratch files.
    folder: PathBuf,
    cgroup: Option<PathBuf>,
    /// Runs in place of a batch job's script.
    executable: Option<PathBuf>,
}

/// `stokehold-step FOLDER [CGROUP]`, with a framed invitation on descriptor 3.
pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "stokehold-step: error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Error> {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let site = match (arguments.next().ok_or(Error::NotInvited)?, arguments.next()) {
        (flag, Some(folder)) if flag.as_os_str() == pmix::FLAG => return pmix::server::main(&folder),
        (flag, Some(folder)) if flag.as_os_str() == trial::FLAG => {
            let site = Site { folder, cgroup: arguments.next(), executable: None };
            return trial::main(&site, sys::invitation().ok_or(Error::NotInvited)?);
        }
        (folder, cgroup) => Site { folder, cgroup, executable: None },
    };
    let pipe = sys::invitation().ok_or(Error::NotInvited)?;
    tally::prepare();
    let children = sys::seclude()?;
    let invitation = proto::frame::read(pipe).map_err(|_| Error::NotInvited)?;
    Ok(supervisor::Supervisor::new(site, invitation, children).run()?)
}
