//! The GPU watcher: finds the host's GPUs and measures them for compute, which loads no vendor's library itself.
//!
//! The helper starts it as a trial, and so as `nobody`, with a socket for descriptor 3. It reads one [`GpuWatch`]
//! there, and then writes a [`GpuReport`] at once and after each interval, until compute hangs up.

mod host;
mod listing;
mod nvidia;

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ipc::watch::Watch;
use launch::{GpuReport, GpuWatch};

use crate::error::Error;
use host::Host;
pub use listing::{FLAG, print};

/// Drivers tell how busy a GPU is just now, so a reading is the mean of one look a second.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub fn serve(compute: &UnixStream) -> Result<(), Error> {
    let order: GpuWatch = proto::frame::read(compute)?;
    let root = order.root.as_deref().map(|root| made_up_root(compute, root)).transpose()?;
    let mut host = order.detects.then(|| Host::new(root));
    loop {
        let report = host.as_mut().map(Host::report).unwrap_or_default();
        let missing_files = order.files.iter().filter(|file| is_missing(file)).cloned().collect();
        proto::frame::write(compute, &GpuReport { missing_files, ..report })?;
        for _ in 0..order.interval_seconds.max(1) {
            if hangs_up_within(compute, LOOK_INTERVAL)? {
                return Ok(());
            }
            if let Some(host) = &mut host {
                host.look();
            }
        }
    }
}

/// A library is loaded from it. Compute may not choose code for an account that it has no other way to act as.
fn made_up_root(compute: &UnixStream, root: &str) -> Result<PathBuf, Error> {
    let caller = rustix::net::sockopt::socket_peercred(compute).map_err(std::io::Error::from)?;
    if caller.uid == rustix::process::getuid() { Ok(root.into()) } else { Err(Error::MadeUpMachine) }
}

/// One in a folder that this account cannot enter may well be there.
fn is_missing(file: &str) -> bool {
    matches!(Path::new(file).try_exists(), Ok(false))
}

fn hangs_up_within(compute: &UnixStream, time: Duration) -> Result<bool, Error> {
    let mut watch = Watch::default();
    watch.read(compute);
    watch.until(Instant::now() + time);
    Ok(watch.wait()?.has(compute))
}
