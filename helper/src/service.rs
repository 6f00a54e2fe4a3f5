//! The helper's life: it sheds privileges, finds its steps again, and serves. A signal may end it at any instant.

use crate::cgroup::{self, Cgroups};
use crate::error::{Context, Result, failure};
use crate::{folder, interface, options::Options, record::Records, scope, steps::Steps, sys};
use caps::{CapSet, Capability::*};
use rustix::process::{Resource, Rlimit, setrlimit};
use std::{io::ErrorKind, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

pub fn main() -> ExitCode {
    let options = <Options as clap::Parser>::parse();
    let level = std::env::var("STOKEHOLD_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt().with_max_level(level.unwrap_or(tracing::Level::INFO)).with_writer(std::io::stderr).init();
    start(&options).inspect_err(|error| tracing::error!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn start(options: &Options) -> Result<()> {
    // RDMA pins its buffers, and steps inherit this limit. Without CAP_SYS_RESOURCE, `step` takes what it can get.
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
    shed_privileges()?;
    sys::leave_no_zombies();
    // With no thread left for blocking work, tokio would panic on a host that has run out of processes.
    let for_ever = Duration::from_secs(u32::MAX.into());
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_keep_alive(for_ever).build().doing("start the runtime")?;
    runtime.spawn_blocking(|| ());
    let outcome = runtime.block_on(run(options));
    runtime.shutdown_background(); // A look-up that hangs must not hold up the exit.
    outcome
}

/// Capabilities belong to a thread, so this runs before there is a second one. Jobs need the bounding set whole.
fn shed_privileges() -> Result<()> {
    let mut kept = caps::read(None, CapSet::Permitted).doing("read the capabilities")?;
    let needed = [CAP_BPF, CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL, CAP_NET_ADMIN, CAP_SETGID, CAP_SETPCAP, CAP_SETUID];
    kept.retain(|cap| needed.contains(cap));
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
        // Beneath the helper's own cgroup, under a name that no other dev cluster has.
        let name = format!("stokehold-{}", records.incarnation.rsplit(':').next().unwrap_or_default());
        let cgroups = find_cgroups(&records, async { Ok(cgroup::of_process(std::process::id())?.join(name)) }).await;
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
        while steps.table.lock().await.is_empty() || !is_removed() {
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
