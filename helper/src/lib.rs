//! The privileged helper: it puts a child in a cgroup, drops to the user, and execs one fixed program.
//!
//! It has no network, database or scheduling, parses nothing that a user wrote, and uses no other crate of the
//! workspace. `README.md` gives the threat model and the interface.

mod account;
mod caller;
mod cgroup;
mod error;
mod folder;
mod interface;
mod key;
mod process;
mod record;
mod scope;
mod steps;
#[allow(unsafe_code)]
mod sys;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode};

use caps::{CapSet, Capability::*};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use account::Accounts;
use cgroup::Cgroups;
use error::{Context, Result};
use record::Records;
use steps::Steps;

/// Starts Stokehold's job steps as their users, and lists, measures, kills and releases them.
#[derive(Parser)]
#[command(name = "stokehold-helper", version)]
struct Options {
    /// The one program that it runs
    #[arg(long, value_name = "PATH", required_unless_present = "release_all")]
    step: Option<PathBuf>,
    /// Where it keeps its records
    #[arg(long, value_name = "DIR")]
    run: PathBuf,
    /// Where it makes a folder for each step
    #[arg(long, value_name = "DIR")]
    work: PathBuf,
    /// Serve peer to peer on this socket instead of on the system bus
    #[arg(long, value_name = "SOCKET")]
    listen: Option<PathBuf>,
    /// Run steps of root, of system users and of nobody too
    #[arg(long)]
    allow_system_users: bool,
    /// The lowest uid that is not a system user's
    #[arg(long, value_name = "N", default_value_t = 1000)]
    min_uid: u32,
    /// Kill and release every recorded step, remove the cgroup folder and the incarnation, and exit
    #[arg(long, conflicts_with_all = ["step", "listen", "allow_system_users", "min_uid"])]
    release_all: bool,
}

pub fn main() -> ExitCode {
    let options = Options::parse();
    let level = std::env::var("STOKEHOLD_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt().with_max_level(level.unwrap_or(tracing::Level::INFO)).with_writer(std::io::stderr).init();
    let outcome = shed_privileges().and_then(|()| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")?;
        let outcome = runtime.block_on(run(options));
        // A look-up that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Capabilities belong to a thread, so this runs before there is a second one. The bounding set stays whole,
/// because jobs inherit it and may run setuid programs.
fn shed_privileges() -> Result<()> {
    let mut kept = caps::read(None, CapSet::Permitted).doing("read the capabilities")?;
    kept.retain(|cap| [CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID, CAP_SETPCAP, CAP_SETUID].contains(cap));
    caps::clear(None, CapSet::Inheritable).doing("clear the inheritable capabilities")?;
    for set in [CapSet::Effective, CapSet::Permitted] {
        caps::set(None, set, &kept).doing("drop capabilities")?;
    }
    if nix::unistd::geteuid().is_root() {
        nix::unistd::setgroups(&[]).doing("leave root's groups")?;
    }
    // Users must be able to enter the cgroup folders, and not to write in them.
    rustix::process::umask(0o022.into());
    Ok(())
}

async fn run(options: Options) -> Result<()> {
    let records = Records::open(&folder::claim(&options.run, 0o700)?)?;
    let work = folder::claim(&options.work, 0o711)?;
    let accounts = Accounts::new((!options.allow_system_users).then_some(options.min_uid));
    let Some(step) = options.step else {
        let cgroups = records.cgroup().and_then(|base| Cgroups::open(base).ok());
        return Steps::recover(records, work, cgroups, accounts).await?.release_all().await;
    };
    let program = sys::Program::new(&step, options.listen.is_none() && caller::helper_is_labelled())?;
    let mut terminate = signal(SignalKind::terminate()).doing("watch for SIGTERM")?;
    let serve = async {
        let bus = match options.listen {
            Some(_) => None,
            None => Some(zbus::Connection::system().await.doing("connect to the system bus")?),
        };
        let cgroups = find_cgroups(&records, bus.as_ref()).await;
        let cgroups = cgroups.inspect_err(|error| tracing::info!("steps get no cgroup: {error}")).ok();
        let steps = Steps::recover(records, work, cgroups, accounts).await?;
        match bus {
            Some(bus) => interface::serve_bus(steps, program, bus).await,
            None => interface::serve_socket(steps, program, &options.listen.unwrap_or_default()).await,
        }
    };
    tokio::select! {
        outcome = serve => outcome,
        _ = terminate.recv() => Ok(()),
    }
}

/// The folder that the last helper used, or else a new one.
async fn find_cgroups(records: &Records, bus: Option<&zbus::Connection>) -> Result<Cgroups> {
    if let Some(base) = records.cgroup() {
        return Cgroups::open(base);
    }
    let base = match bus {
        Some(bus) => scope::start(bus).await?,
        None => cgroup::of_process("self")?.join(format!("stokehold-{}", records.id())),
    };
    records.set_cgroup(&base)?;
    Cgroups::open(base)
}
