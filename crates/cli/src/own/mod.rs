//! `stokehold` itself: our own commands, which Slurm does not have.

mod archive;
pub mod backup;
mod cost;
mod defunct;
mod doctor;
mod import;
mod members;
mod output;
mod prices;
mod settings;
mod simulate;
mod status;
mod top;
mod why;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{Error, command};

/// An HPC workload manager that speaks Slurm's commands.
///
/// Each of those is also a command of this one: `stokehold sbatch job.sh`.
#[derive(Parser)]
#[command(name = "stokehold", version)]
pub struct Stokehold {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Run a whole cluster on this machine, with no installation
    #[command(disable_help_flag = true)]
    Dev,
    /// Show roles, leader, nodes, queue and anything wrong; exit with 1 if something is
    Status,
    /// Watch the nodes, their use and the queue
    Top(top::Options),
    /// Print a slurm.conf as our settings, and list what does not carry over
    Import {
        /// The file, whose Include lines are followed
        #[arg(value_name = "SLURM.CONF")]
        file: PathBuf,
    },
    /// Say why a job waits, or how it ended
    Why {
        /// A job, an array or some of its tasks: 7, 7_3 or 7_[1-5]
        job: model::Selector,
    },
    /// List, fetch or discard output that could not be delivered
    Output(output::Options),
    /// Show what jobs cost, by job, user, account, partition or cluster
    Cost(cost::Options),
    /// Show, fetch or import the prices of nodes
    Prices(prices::Options),
    /// Replay a log of jobs through the scheduler, to see what a policy makes of it
    Simulate(simulate::Options),
    /// Write the manual pages and the shells' completions
    #[command(hide = true)]
    Manual {
        /// The folder for man1/ and completions/
        #[arg(long, value_name = "DIR")]
        into: PathBuf,
    },
    /// Print a token with which another host joins this cluster, or list or revoke tokens
    Token(members::Token),
    /// List or revoke the hosts that have joined
    #[command(subcommand)]
    Host(members::Host),
    /// Show each setting's value, and where it came from
    Config,
    /// Check this host's installation, and print the command that mends each fault
    Doctor,
    /// Move old jobs from the accounts to a file, and back
    #[command(subcommand)]
    Archive(archive::Verb),
    #[command(flatten)]
    Backup(backup::Verb),
}

pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let result = match arguments.split_first() {
        Some((name, _)) if (name == "dev" || command::named(name).is_some()) && is_confined() => Err(Error::failed(
            "this copy is confined, and cannot reach your files. The snap stokehold-helper puts the commands in \
             /usr/local/bin; run `stokehold doctor`",
        )),
        Some((name, rest)) if let Some(command) = command::named(name) => return command.run(rest.to_vec()),
        // Handed over untouched: clap would take the `--` out.
        Some((name, _)) if name == "dev" => Err(daemon(&arguments)),
        _ => match Stokehold::parse_from(std::iter::once("stokehold".into()).chain(arguments.clone())).verb {
            Verb::Dev => Err(daemon(&arguments)),
            Verb::Status => status::main(),
            Verb::Top(options) => top::main(&options),
            Verb::Import { file } => import::main(&file),
            Verb::Why { job } => why::main(&job),
            Verb::Output(options) => output::main(options),
            Verb::Cost(options) => cost::main(options),
            Verb::Prices(options) => prices::main(options),
            Verb::Manual { into } => crate::manual::write_into(&into).map(|()| 0),
            Verb::Token(token) => members::token(token),
            Verb::Host(verb) => members::host(verb),
            Verb::Simulate(options) => simulate::main(&options),
            Verb::Config => settings::main(),
            Verb::Doctor => doctor::main(),
            Verb::Backup(verb) => backup::main(&verb),
            Verb::Archive(verb) => archive::main(verb),
        },
    };
    ExitCode::from(result.unwrap_or_else(|error: Error| error.report("stokehold")))
}

/// Whether this is the strict snap's copy, started through `snap run`.
fn is_confined() -> bool {
    std::env::var_os("SNAP").is_some_and(|snap| std::env::current_exe().is_ok_and(|path| path.starts_with(snap)))
}

/// Becomes the daemons' executable, which lies beside this one and carries what this one does without.
fn daemon(arguments: &[OsString]) -> Error {
    let path = match std::env::current_exe() {
        Ok(path) => path.with_file_name("stokehold-daemon"),
        Err(error) => return error.into(),
    };
    let error = std::process::Command::new(&path).args(arguments).exec();
    Error::failed(format!("cannot run {}: {error}", path.display()))
}
