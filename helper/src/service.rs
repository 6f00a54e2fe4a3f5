//! The helper's life: it sheds privileges, finds its steps again, and serves until it is stopped.

use crate::cgroup::{self, Cgroups};
use crate::error::{Context, Result, failure};
use crate::{folder, interface, options::Options, process, record::Records, scope, steps::Steps};
use caps::{CapSet, Capability::*};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{io::ErrorKind, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

pub fn main() -> ExitCode {
    let options = <Options as clap::Parser>::parse();
    let level = std::env::var("STOKEHOLD_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt().with_max_level(level.unwrap_or(tracing::Level::INFO)).with_writer(std::io::stderr).init();
    if let Err(error) = run_until_sigterm(&options) {
        tracing::error!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run_until_sigterm(options: &Options) -> Result<()> {
    lift_memory_lock_limit();
    shed_privileges()?;
    // With no thread left for blocking work, tokio would panic on a host that has run out of processes.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_keep_alive(FOR_EVER).build().doing("start the runtime")?;
    runtime.spawn_blocking(|| ());
    let outcome = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).doing("watch for SIGTERM")?;
        tokio::spawn(process::reap_on(signal(SignalKind::child()).doing("watch for SIGCHLD")?));
        tokio::select! { outcome = run(options) => outcome, _ = terminate.recv() => Ok(()) }
    });
    runtime.shutdown_background(); // A look-up that hangs must not hold up the exit.
    outcome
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
    if nix::unistd::geteuid().is_root() {
        nix::unistd::setgroups(&[]).doing("leave root's groups")?;
    }
    Ok(())
}

async fn run(options: &Options) -> Result<()> {
    let records = Records::open(&folder::claim(&options.run, 0o700)?)?;
    if options.release_all {
        let cgroups = records.cgroup().and_then(|base| Cgroups::open(base).ok());
        return Steps::recover(options, records, cgroups).await?.release_all().await;
    }
    if let Some(socket) = &options.listen {
        let cgroups = find_cgroups(&records, async { cgroup::of_dev_mode(&records.incarnation) }).await;
        let steps = Arc::new(Steps::recover(options, records, cgroups).await?);
        return until_uninstalled(options, &steps, interface::serve_socket(steps.clone(), socket)).await;
    }
    let bus = zbus::Connection::system().await.doing("connect to the system bus")?;
    let cgroups = find_cgroups(&records, scope::start(&bus)).await;
    let steps = Arc::new(Steps::recover(options, records, cgroups).await?);
    until_uninstalled(options, &steps, interface::serve_bus(steps.clone(), bus)).await
}

/// Once the daemons have been removed, nothing would enforce a time limit or end a job. This then kills the steps and
/// fails, so that the next helper has a new incarnation: daemons that are restored learn from it that the jobs are lost.
async fn until_uninstalled(options: &Options, steps: &Steps, serving: impl Future<Output = Result<()>>) -> Result<()> {
    let Some(daemons) = &options.daemons else { return serving.await };
    let is_removed = || daemons.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    let removed_under_steps = async {
        while steps.is_empty().await || !is_removed() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        outcome = serving => return outcome,
        () = removed_under_steps => {}
    }
    steps.release_all().await?;
    failure("go on", format_args!("{} has been removed, so every step was killed", daemons.display()))
}

/// The folder that the last helper used, or else a new one.
async fn find_cgroups(records: &Records, new: impl Future<Output = Result<PathBuf>>) -> Option<Cgroups> {
    let open = async {
        let base = if let Some(base) = records.cgroup() { base } else { new.await? };
        records.set_cgroup(&base)?;
        Cgroups::open(base)
    };
    open.await.inspect_err(|error| tracing::info!("steps get no cgroup: {error}")).ok()
}
