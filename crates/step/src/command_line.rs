//! The three ways in which this program is started.
//!
//! - `stokehold-step FOLDER [CGROUP]` runs a step, with its credentials on descriptor 3.
//! - `stokehold-step --trial FOLDER [CGROUP]` tests whether the node can launch jobs.
//! - `stokehold-step --pmix FOLDER` is a step's PMIx server.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::error::Error;
use crate::paths::StepPaths;
use crate::supervisor::Supervisor;
use crate::{accounting, launch_test, pmix, sys};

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
    let first = arguments.next().ok_or(Error::NotFromHelper)?;
    match arguments.next() {
        Some(folder) if first.as_os_str() == pmix::FLAG => pmix::server::main(&folder),
        Some(folder) if first.as_os_str() == launch_test::FLAG => {
            let paths = StepPaths { folder, cgroup: arguments.next(), executable: None };
            launch_test::main(&paths, sys::helper_pipe().ok_or(Error::NotFromHelper)?)
        }
        cgroup => run_step(StepPaths { folder: first, cgroup, executable: None }),
    }
}

fn run_step(paths: StepPaths) -> Result<(), Error> {
    let pipe = sys::helper_pipe().ok_or(Error::NotFromHelper)?;
    accounting::open_io_counts();
    let children = sys::become_supervisor()?;
    let credentials = proto::frame::read(pipe).map_err(|_| Error::NotFromHelper)?;
    Ok(Supervisor::new(paths, credentials, children).run()?)
}
