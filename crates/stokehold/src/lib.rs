//! The daemons' executable. It reads the settings and starts a daemon, or in dev mode a whole cluster of them.
//!
//! Nothing here schedules, stores or relays: that belongs to the daemons' own crates.

mod daemon;
mod dev;
mod error;
#[allow(unsafe_code)]
mod sys;

use std::process::ExitCode;

use clap::Parser;

/// Runs one of Stokehold's daemons. The snap and `stokehold dev` do this for you.
#[derive(Parser)]
#[command(name = "stokehold-daemon", version)]
enum Verb {
    #[command(flatten)]
    Daemon(daemon::Daemon),
    /// Run a whole cluster on this machine, with no installation
    #[command(bin_name = "stokehold dev")]
    Dev(dev::Options),
}

pub fn main() -> ExitCode {
    let (name, outcome) = match Verb::parse() {
        Verb::Daemon(daemon) => (daemon.service().name(), daemon.run().map(|()| 0)),
        Verb::Dev(options) => ("dev", dev::run(&options)),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| error.report(name)))
}
