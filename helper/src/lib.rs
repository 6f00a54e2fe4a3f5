//! The privileged helper: it puts a child in a cgroup, drops to the user, and execs one fixed program. It has no
//! network, database or scheduling, and parses nothing that a user wrote. `README.md` gives the threat model.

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

use crate::{cgroup::Cgroups, error::Context, error::Result, record::Records, steps::Steps};
use caps::{CapSet, Capability::*};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io::ErrorKind, path::Path, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

/// Starts Stokehold's job steps as their users, and lists, measures, kills and releases them.
#[derive(clap::Parser)]
#[command(name = "stokehold-helper", version)]
struct Options {
    #[arg(long, value_name = "PATH", required_unless_present = "release_all", help = "The one program that it runs")]
    step: Option<PathBuf>,
    #[arg(long, value_name = "DIR", help = "Where it keeps its records")]
    run: PathBuf,
    #[arg(long, value_name = "DIR", help = "Where it makes a folder for each step")]
    work: PathBuf,
    #[arg(long, value_name = "SOCKET", help = "Serve peer to peer here instead of on the system bus")]
    listen: Option<PathBuf>,
    #[arg(long, help = "Run steps of root, of system users and of nobody too")]
    allow_system_users: bool,
    #[arg(long, value_name = "N", default_value_t = 1000, help = "The lowest uid that is not a system user's")]
    min_uid: u32,
    #[arg(long, value_name = "PATH", help = "The daemons' folder: once it is gone, every step is killed")]
    daemons: Option<PathBuf>,
    #[arg(long, conflicts_with_all = ["step", "listen"], help = "Kill and release every recorded step, and exit")]
    release_all: bool,
}

pub fn main() -> ExitCode {
    let options = <Options as clap::Parser>::parse();
    let level = std::env::var("STOKEHOLD_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt().with_max_level(level.unwrap_or(tracing::Level::INFO)).with_writer(std::io::stderr).init();
    lift_memory_lock_limit();
    let outcome = shed_privileges().and_then(|()| {
        // With no thread left for blocking work, tokio would panic on a host that has run out of processes.
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_keep_alive(FOR_EVER).build().doing("start the runtime")?;
        runtime.spawn_blocking(|| ());
        let outcome = runtime.block_on(async {
            let mut terminate = signal(SignalKind::terminate()).doing("watch for SIGTERM")?;
            tokio::spawn(process::reap(signal(SignalKind::child()).doing("watch for SIGCHLD")?));
            tokio::select! { outcome = run(options) => outcome, _ = terminate.recv() => Ok(()) }
        });
        runtime.shutdown_background(); // A look-up that hangs must not hold up the exit.
        outcome
    });
    outcome.inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// RDMA pins its buffers, and steps inherit this limit. Without CAP_SYS_RESOURCE, the hard limit is the most to be had.
fn lift_memory_lock_limit() {
    if setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None }).is_err() {
        let maximum = getrlimit(Resource::Memlock).maximum;
        let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    }
}

/// Capabilities belong to a thread, so this runs before there is a second one. Jobs need the bounding set whole.
fn shed_privileges() -> Result<()> {
    let mut kept = caps::read(None, CapSet::Permitted).doing("read the capabilities")?;
    kept.retain(|cap| [CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID, CAP_SETPCAP, CAP_SETUID].contains(cap));
    caps::clear(None, CapSet::Inheritable).doing("clear the inheritable capabilities")?;
    caps::set(None, CapSet::Effective, &kept).doing("drop effective capabilities")?;
    caps::set(None, CapSet::Permitted, &kept).doing("drop permitted capabilities")?;
    rustix::process::umask(0o022.into()); // Users must be able to enter the cgroups, and not to write in them.
    if nix::unistd::geteuid().is_root() { nix::unistd::setgroups(&[]).doing("leave root's groups") } else { Ok(()) }
}

async fn run(options: Options) -> Result<()> {
    let records = Records::open(&folder::claim(&options.run, 0o700)?)?;
    if options.release_all {
        let cgroups = records.cgroup().and_then(|base| Cgroups::open(base).ok());
        return Steps::recover(&options, records, cgroups).await?.release_all().await;
    }
    if let Some(socket) = &options.listen {
        let cgroups = find_cgroups(&records, async { cgroup::of_dev_mode(&records.incarnation) }).await;
        let steps = Arc::new(Steps::recover(&options, records, cgroups).await?);
        return until_abandoned(&options, &steps, interface::serve_socket(steps.clone(), socket)).await;
    }
    let bus = zbus::Connection::system().await.doing("connect to the system bus")?;
    let cgroups = find_cgroups(&records, scope::start(&bus)).await;
    let steps = Arc::new(Steps::recover(&options, records, cgroups).await?);
    until_abandoned(&options, &steps, interface::serve_bus(steps.clone(), bus)).await
}

/// Once the daemons have been removed, nothing would enforce a time limit or end a job. This then kills the steps and
/// fails, so that the next helper has a new incarnation: daemons that are restored learn from it that the jobs are lost.
async fn until_abandoned(options: &Options, steps: &Steps, serving: impl Future<Output = Result<()>>) -> Result<()> {
    let Some(daemons) = &options.daemons else { return serving.await };
    let is_gone = |path: &Path| path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    let abandoned = async {
        while steps.is_empty().await || !is_gone(daemons) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        outcome = serving => return outcome,
        () = abandoned => {}
    }
    steps.release_all().await?;
    error::failure("go on", format_args!("{} has been removed, so every step was killed", daemons.display()))
}

/// The folder that the last helper used, or else a new one.
async fn find_cgroups(records: &Records, new: impl Future<Output = Result<PathBuf>>) -> Option<Cgroups> {
    let base = if let Some(base) = records.cgroup() { Ok(base) } else { new.await };
    let cgroups = base.and_then(|base| records.set_cgroup(&base).and_then(|()| Cgroups::open(base)));
    cgroups.inspect_err(|error| tracing::info!("steps get no cgroup: {error}")).ok()
}
