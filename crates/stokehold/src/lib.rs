//! The daemons' executable. It reads the settings and starts a daemon, or in dev mode a whole cluster of them.
//! The strict snap's hooks are links to it.
//!
//! Nothing here schedules, stores or relays: that belongs to the daemons' own crates.

mod backup;
mod daemon;
mod dev;
mod error;
mod service;
#[allow(unsafe_code)]
mod sys;

use std::process::ExitCode;

use self::error::Doing;
use clap::Parser;

/// Runs one of Stokehold's daemons. The snap and `stokehold dev` do this for you.
#[derive(Parser)]
#[command(name = "stokehold-daemon", version)]
enum Verb {
    #[command(flatten)]
    Daemon(daemon::Daemon),
    /// Run a daemon as a service of the snap
    Service {
        #[arg(value_parser = service::named)]
        name: config::Service,
    },
    /// Run a whole cluster on this machine, with no installation
    #[command(override_usage = "stokehold dev [OPTIONS] [-- COMMAND...]")]
    Dev(dev::Options),
    #[command(flatten)]
    Backup(cli::backup::Verb),
    /// Make and check one backup, for `backup.every`
    #[command(hide = true)]
    ScheduledBackup(backup::scheduled::Options),
    /// Run the site's rules, for the controller
    #[command(hide = true, name = rules::VERB)]
    JobRules,
}

pub fn main() -> ExitCode {
    let called = hooks::called_as();
    if let Some(outcome) = hooks::strict::hook(&called) {
        return ExitCode::from(outcome.map_or_else(|error| error::Error::from(error).report(&called), |()| 0));
    }
    let (name, outcome) = match Verb::parse() {
        Verb::Daemon(daemon) => (daemon.service().name(), daemon.run().map(|()| 0)),
        Verb::Service { name } => (name.name(), service::run(name).map(|()| 0)),
        Verb::Backup(verb) => (verb.name(), backup::run(&verb).map(|()| 0)),
        Verb::ScheduledBackup(options) => ("backup", backup::run_scheduled(&options).map(|()| 0)),
        Verb::JobRules => (rules::VERB, rules::serve().doing("run the site's rules").map(|()| 0)),
        Verb::Dev(options) => ("dev", dev::run(&options)),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| error.report(name)))
}
