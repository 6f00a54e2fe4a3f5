//! From the name that the executable was called by, and its first argument, to the command that is meant.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use model::{Simulator, Text};

use crate::admin::confinement::is_confined;
use crate::admin::{
    archive, audit, authority, backup, config, cost, doctor, import, members, output, prices, simulate, ssh, status,
    top, why,
};
use crate::commands::{self, Stokehold, Verb};
use crate::{Error, Failure};

/// Why a command could not be started.
#[derive(Debug, thiserror::Error)]
pub enum DispatchError {
    #[error(
        "this copy is confined, and cannot reach your files. The snap stokehold-helper puts the commands in \
             /usr/local/bin; run `stokehold doctor`"
    )]
    Confined,
    #[error("cannot run {path}: {cause}")]
    DaemonNotRun { path: Text, cause: io::Error },
}

impl Failure for DispatchError {}

/// Runs the command that the executable was called as.
///
/// The executable brings the `simulator`, as no front end depends on the scheduler.
pub fn main(simulator: Simulator) -> ExitCode {
    let mut arguments = std::env::args_os();
    let called = arguments.next().unwrap_or_default();
    let name = Path::new(&called).file_name().unwrap_or_default();
    let arguments: Vec<OsString> = arguments.collect();
    match commands::named(name) {
        Some(command) => command.run(arguments),
        None => stokehold(arguments, simulator),
    }
}

fn stokehold(arguments: Vec<OsString>, simulator: Simulator) -> ExitCode {
    let result = match arguments.split_first() {
        Some((name, _)) if (name == "dev" || commands::named(name).is_some()) && is_confined() => {
            Err(DispatchError::Confined.into())
        }
        Some((name, rest)) if let Some(command) = commands::named(name) => return command.run(rest.to_vec()),
        // Handed over untouched: clap would take the `--` out.
        Some((name, _)) if name == "dev" => Err(daemon(&arguments)),
        _ => match Stokehold::parse_from(std::iter::once("stokehold".into()).chain(arguments.clone())).verb {
            Verb::Dev => Err(daemon(&arguments)),
            Verb::Status { all } => status::main(all),
            Verb::Top(options) => top::main(&options),
            Verb::Import { file } => import::main(&file),
            Verb::Why { job } => why::main(job.as_ref()),
            Verb::Logs(options) => crate::admin::logs::main(&options),
            Verb::Output(options) => output::main(options),
            Verb::Cost(options) => cost::main(options),
            Verb::Prices(options) => prices::main(options),
            Verb::Manual { into } => crate::manual::write_into(&into).map(|()| 0),
            Verb::Token(token) => members::token(token),
            Verb::Host(verb) => members::host(verb),
            Verb::Simulate(options) => simulate::main(&options, simulator),
            Verb::SshLogin(options) => ssh::login(&options),
            Verb::SshCheck(options) => Ok(ssh::check(&options)),
            Verb::Ca(verb) => authority::main(&verb),
            Verb::Config(options) => config::main(options),
            Verb::Audit(options) => audit::main(options),
            Verb::Doctor => doctor::main(),
            Verb::Backup(verb) => backup::main(&verb),
            Verb::Archive(verb) => archive::main(verb),
        },
    };
    ExitCode::from(result.unwrap_or_else(|error: Error| error.report("stokehold")))
}

/// Becomes the daemons' executable, which lies beside this one and carries what this one does without.
fn daemon(arguments: &[OsString]) -> Error {
    let path = match std::env::current_exe() {
        Ok(path) => path.with_file_name("stokehold-daemon"),
        Err(error) => return error.into(),
    };
    let error = std::process::Command::new(&path).args(arguments).exec();
    Error::from(DispatchError::DaemonNotRun { path: path.into(), cause: error })
}
