//! Dev mode: the real daemons and the real helper, as separate processes on loopback.
//!
//! It is two processes, so that either can clear up when the other is killed. The front has the terminal, and runs
//! COMMAND. The supervisor has a session of its own, and keeps the daemons running until the front hangs up.

pub mod folder;
mod front;
mod node_settings;
pub mod plan;
mod ready;
mod signals;
mod supervisor;

use std::ffi::OsString;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use crate::error::{Doing, Error};
use crate::sys;
use folder::Folder;
use front::Front;
use plan::Plan;
use signals::Signals;

#[derive(clap::Args)]
pub struct Options {
    /// Keep the cluster's state here, for the next start [default: a temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// How many nodes, named node1, node2...
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    nodes: u16,
    /// Each node's CPUs, which may exceed this machine's [default: this machine's]
    #[arg(long, value_name = "N")]
    cpus: Option<String>,
    /// Each node's memory, in megabytes or with a unit [default: this machine's]
    #[arg(long, value_name = "MB")]
    memory: Option<String>,
    /// A YAML file of settings, over those in DIR/config.d/*.yaml
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// A setting, over those in the files
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A setting of some nodes only, such as 'node[1-2]:compute.switches=top/s0'
    #[arg(long, value_name = "NODES:KEY=VALUE")]
    set_node: Vec<String>,
    /// Run this against the cluster, then stop and return its status [default: serve until interrupted]
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> Result<u8, Error> {
    // Settings first, so that a mistake leaves no folder behind.
    let plan = Plan::new(options)?;
    let signals = Signals::catch()?;
    let mut folder = Folder::claim(options.dir.as_deref())?;
    let started = plan.install(&folder).and_then(|()| {
        let sockets = UnixStream::pair().doing("make a socket pair")?;
        Ok((sockets, sys::fork().doing("start the supervisor")?))
    });
    match started.inspect_err(|_| folder.remove_if_temporary())? {
        ((control, other), Some(supervisor)) => {
            drop(other);
            Front::new(&plan, &folder, &signals, supervisor, control).run(&options.command)
        }
        ((other, control), None) => {
            drop(other);
            folder.leave_claim_to_front();
            supervisor::run(&plan, &folder, &signals, control).map(|()| 0)
        }
    }
}
